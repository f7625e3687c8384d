"""A node's sshd fails in every way, under an alert that must outlast it all."""

import signal
import socket
from contextlib import ExitStack, contextmanager
from pathlib import Path

from forewarn_exporter.collectors.registry import BUILT_IN
from tests.support.outages import WITH_SHORT_LIMITS, expecting_log, frozen
from tests.support.processes import fetch, wait_for
from tests.support.sshd import FAULTY_LOGIN, make_key, sshd


def test_no_fault_of_a_node_resolves_its_alert(site, tmp_path, write):
    def start():
        return servers.enter_context(sshd(tmp_path / "ssh", port=server.port, options=options))

    def stop():
        server.process.send(signal.SIGSTOP)  # So that nobody logs in while its sessions end.
        servers.close()

    def wait_until_down(cause):
        wait_for(lambda: f"unreachable: {cause}" in process.output.rpartition("answers again")[2], cause)
        wait_for(lambda: site.scrape().value("hpc_node_up") == 0, "the node to be down")
        assert site.scrape().value("hpc_node_load1") is None
        site.wait_for_evaluations(3)
        assert site.alerts()["Loaded"]["activeAt"] == began

    @contextmanager
    def coming_back():
        with expecting_log(process, f"Node {server.host}: answers again"):
            yield
        wait_for(lambda: site.scrape().value("hpc_node_load1") is not None, "the node's series")

    fault, options = write("ssh/fault", ""), [f"ForceCommand=exec sh {write('login', FAULTY_LOGIN)}"]
    with ExitStack() as servers:
        server = servers.enter_context(sshd(tmp_path / "ssh", options=options))
        known_hosts = write("known_hosts", server.known_hosts.read_text())
        site.exporter |= {"nodes": [server.host], "timeout": "1500ms"}
        site.exporter["ssh"] = server.settings | {"known_hosts": str(known_hosts)}
        site.exporter["collectors"] = {kind.name: kind.name == "load" for kind in BUILT_IN}
        process = site.start("run", WITH_SHORT_LIMITS)
        began = wait_for(site.alerts, "the alert")["Loaded"]["activeAt"]

        with coming_back(), frozen(server.process):
            # A poll that was slow just before leaves no connection to freeze.
            wait_until_down("no ")

        with coming_back():
            stop()
            wait_until_down("cannot connect over SSH: connection refused")
            with socket.create_server(("127.0.0.1", server.port)):
                wait_until_down("no answer to SSH within 1.5s")
            server = start()

        with coming_back():
            stop()
            (tmp_path / "ssh/host").unlink()
            server = start()
            wait_until_down("its host key is unknown or has changed")
            assert "Accepted publickey" not in server.process.output.rpartition("Server listening")[2]
            known_hosts.write_text(server.known_hosts.read_text())

        with coming_back():
            fault.write_text("cut")
            server.drop_connections()
            wait_until_down("the reply was cut short")
            fault.write_text("endless")
            wait_until_down("the reply is larger than the limit of 4 MiB")
            fault.write_text("")

        site.wait_for_evaluations(3)
        assert site.alerts()["Loaded"]["activeAt"] == began
        assert process.stop(signal.SIGTERM) == 0
    assert (process.output.count("FIRING"), process.output.count("RESOLVED")) == (1, 0)
    assert "Traceback" not in process.output


def test_a_reload_closes_the_old_jump_connection_and_back_fill_shell(site, tmp_path, write):
    def sessions():
        pids = (each.process.popen.pid for each in (jump, login))
        return [set(Path(f"/proc/{pid}/task/{pid}/children").read_text().split()) for pid in pids]

    def back_fill():
        return wait_for(lambda: fetch(f"{site.exporter_url}/api/v1/events?since=1&until=2"), "a back-fill")

    write("bin/sacct", "#!/bin/sh\n").chmod(0o755)
    with sshd(tmp_path / "login") as login, sshd(tmp_path / "jump") as jump:
        (tmp_path / "jump/authorized_keys").write_text(make_key(login.key_file))
        login.known_hosts.write_text(login.known_hosts.read_text() + jump.known_hosts.read_text())
        site.exporter |= {"slurm": f"ssh://{login.host}", "nodes": [], "ssh": login.settings | {"jump": jump.host}}
        site.exporter["environment"] = {"PATH": f"{tmp_path}/bin:/usr/bin:/bin"}
        site.exporter["collectors"] = {kind.name: kind.scope == "accounting" for kind in BUILT_IN}
        process = site.start("exporter")
        back_fill()
        old_jumps, old_logins = sessions()
        assert old_jumps
        assert old_logins

        site.exporter["timeout"] = "21s"
        site.save()
        with expecting_log(process, "Reloaded"):
            process.send(signal.SIGHUP)
        wait_for(lambda: (old_jumps | old_logins).isdisjoint(set().union(*sessions())), "the old connections to end")
        back_fill()
        wait_for(lambda: list(map(len, sessions())) == [1, 1], "one connection to each host")
