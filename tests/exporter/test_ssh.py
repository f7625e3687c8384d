"""`forewarn collect` against a real sshd."""

import getpass
import os
import socket
import subprocess

import pytest

from forewarn_common.config.settings import load_config
from forewarn_exporter.poller import Poller
from tests.support.collectors import node_record
from tests.support.exposition import Scrape
from tests.support.processes import forewarn, free_port, program, running, wait_for
from tests.support.sshd import make_key, sshd


@pytest.fixture
def server(tmp_path):
    with sshd(tmp_path / "ssh") as server:
        yield server


@pytest.fixture
def poll(write):
    def poll(nodes, ssh, **settings):
        config = write("c.yml", {"exporter": {"slurm": "none", "nodes": nodes, "ssh": ssh, **settings}})
        done = forewarn("collect", "--config", config)
        assert done.returncode == 0, done.stderr
        return Scrape(done.stdout).by("hpc_node_up", "node"), done.stderr

    return poll


def test_a_dead_and_a_silent_node_cost_only_themselves(server, poll):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        dead, silent = f"127.0.0.1:{free_port()}", f"127.0.0.1:{listener.getsockname()[1]}"
        up, log = poll([dead, silent, server.host], server.settings, timeout="10s")
    assert up == {dead: 0, silent: 0, server.host: 1}
    assert f"Node {dead}: unreachable: cannot connect over SSH: connection refused" in log
    assert f"Node {silent}: unreachable: no answer to SSH within 10s" in log


@pytest.mark.parametrize("fault", ["changed", "empty file", "no file", "switched off in ssh_config"])
def test_a_host_key_that_is_not_known_is_refused(server, poll, fault, tmp_path, own_home):
    settings = server.settings
    other_key = f"[127.0.0.1]:{server.port} {make_key(tmp_path / 'other')}"
    server.known_hosts.write_text(other_key if fault == "changed" else "")
    if fault in ("no file", "switched off in ssh_config"):
        del settings["known_hosts"]
    if fault == "switched off in ssh_config":
        (own_home / ".ssh").mkdir()
        (own_home / ".ssh/config").write_text("StrictHostKeyChecking no\nUserKnownHostsFile none\n")
    up, log = poll([server.host], settings)
    assert up == {server.host: 0}
    assert "its host key is unknown or has changed" in log
    assert server.logins() == 0


def test_a_key_that_is_not_authorised_is_explained(server, poll, tmp_path):
    make_key(tmp_path / "other")
    up, log = poll([server.host], server.settings | {"key_file": str(tmp_path / "other")})
    assert up == {server.host: 0}
    assert "SSH login refused" in log


def test_nodes_share_one_connection_to_the_jump_host(server, poll, tmp_path):
    with sshd(tmp_path / "jump") as jump:
        (tmp_path / "jump/authorized_keys").write_text(make_key(server.key_file))
        trusted = server.known_hosts.read_text()
        server.known_hosts.write_text(
            trusted + trusted.replace("127.0.0.1", "localhost") + jump.known_hosts.read_text()
        )
        nodes = [server.host, f"localhost:{server.port}"]
        assert poll(nodes, server.settings | {"jump": jump.host})[0] == dict.fromkeys(nodes, 1)
        assert (jump.logins(), server.logins()) == (1, 2)

        server.known_hosts.write_text(trusted)
        up, log = poll([server.host], server.settings | {"jump": jump.host})
    assert up == {server.host: 0}
    assert f"jump host {jump.host}: its host key is unknown" in log


def test_a_jump_host_that_will_not_forward_is_told_from_one_that_cannot(server, poll, tmp_path):
    closed = f"127.0.0.1:{free_port()}"
    with sshd(tmp_path / "jump", options=[f"PermitOpen={closed}"]) as jump:
        _, log = poll([server.host, closed], jump.settings | {"jump": jump.host})
    assert f"{server.host}: unreachable: the jump host refuses to forward to it" in log
    assert f"{closed}: unreachable: the jump host cannot reach it: Connection refused" in log


def test_ssh_config_supplies_what_the_config_leaves_out(server, poll, own_home):
    (own_home / ".ssh").mkdir()
    (own_home / ".ssh/config").write_text(
        f"Host n01 n02\n ProxyJump gate\nHost *\n HostName 127.0.0.1\n Port {server.port}\n"
        f" IdentityFile {server.key_file}\n UserKnownHostsFile {server.known_hosts}\n"
    )
    assert poll(["n[01-02]"], {})[0] == {"n01": 1, "n02": 1}
    assert server.logins() == 3


def test_a_noisy_login_through_csh_changes_nothing(poll, tmp_path, write):
    write("ssh/.cshrc", "echo 'cpu 1 2 3'\nprintf 'no newline'\n")
    banner = write("banner", "Authorised use only")
    options = [f"Banner={banner}", f'ForceCommand=exec {program("tcsh")} -c "$SSH_ORIGINAL_COMMAND"']
    with sshd(tmp_path / "ssh", options=options) as server:
        up, log = poll([server.host], server.settings)
    assert up == {server.host: 1}
    assert "collecting cpu, load, memory" in log


def test_a_key_held_by_the_agent_is_used(server, poll, tmp_path, monkeypatch):
    monkeypatch.setenv("SSH_AUTH_SOCK", str(tmp_path / "agent"))
    with running([program("ssh-agent"), "-D", "-a", tmp_path / "agent"], tmp_path / "agent.log"):
        wait_for(lambda: subprocess.run(["ssh-add", "-q", server.key_file]).returncode == 0, "the agent")
        assert poll([server.host], {"known_hosts": str(server.known_hosts)})[0] == {server.host: 1}


def test_certificates_stand_in_for_both_known_keys(poll, tmp_path):
    authority, folder = make_key(tmp_path / "ca"), tmp_path / "ssh"
    folder.mkdir()
    for key, *options in (("id", "-n", getpass.getuser()), ("host", "-h", "-n", "127.0.0.1")):
        make_key(folder / key)
        subprocess.run(
            ["ssh-keygen", "-q", "-s", tmp_path / "ca", "-I", key, *options, folder / f"{key}.pub"], check=True
        )
    with sshd(
        folder, options=[f"TrustedUserCAKeys={tmp_path}/ca.pub", f"HostCertificate={folder}/host-cert.pub"]
    ) as server:
        (folder / "authorized_keys").write_text("")
        server.known_hosts.write_text(f"@cert-authority * {authority}")
        assert poll([server.host], server.settings)[0] == {server.host: 1}


def test_many_nodes_do_not_overrun_an_sshd_with_default_limits(server, poll, own_home):
    (own_home / ".ssh").mkdir()
    (own_home / ".ssh/config").write_text(f"Host n*\n HostName 127.0.0.1\n Port {server.port}\n")
    assert list(poll(["n[1-40]"], server.settings, timeout="2m")[0].values()) == [1] * 40
    assert "MaxStartups" not in server.process.output


@pytest.mark.parametrize("has_jump", [False, True])
async def test_a_name_that_leads_nowhere_is_reached_at_its_nodeaddr(write, tmp_path, own_home, monkeypatch, has_jump):
    def resolve(host, *rest, real=socket.getaddrinfo, **options):
        if host != "127.0.0.1":
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return real(host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    addresses = {"trusted": "127.0.0.1", "impostor": "127.0.0.1", "nowhere": "nowhere"}
    write("nodes", "".join(node_record(name, gres=f"NodeAddr={address}") for name, address in addresses.items()))
    write("bin/scontrol", f"#!/bin/sh\ncat {tmp_path}/nodes\n").chmod(0o755)
    for name in ("squeue", "sdiag", "sacct", "sshare"):
        write(f"bin/{name}", "#!/bin/sh\n").chmod(0o755)
    with (
        sshd(tmp_path / "ssh", names=["trusted"]) as node,
        sshd(tmp_path / "jump", options=[f"PermitOpen={node.host}"]) as jump,
    ):
        (tmp_path / "jump/authorized_keys").write_text(make_key(node.key_file))
        node.known_hosts.write_text(node.known_hosts.read_text() + jump.known_hosts.read_text())
        (own_home / ".ssh").mkdir()
        (own_home / ".ssh/config").write_text(f"Host {' '.join(addresses)}\n Port {node.port}\n")
        settings = {"nodes": "slurm", "environment": {"PATH": f"{tmp_path}/bin:{os.defpath}"}}
        settings["ssh"] = node.settings | ({"jump": jump.host} if has_jump else {})
        poller = Poller(load_config(write("c.yml", {"exporter": settings})))
        await poller.poll_once()
        assert (node.logins(), jump.logins()) == (1, has_jump)
    errors = {target.node: target.last.error for target in poller.targets.values() if target.node}
    assert errors["trusted"] is None
    assert errors["impostor"].startswith("its host key is unknown"), "a key is trusted for a name, wherever that leads"
    assert errors["nowhere"].startswith("the jump host refuses" if has_jump else "cannot connect over SSH")
