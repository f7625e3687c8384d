"""From `forewarn init` to a poll of every node, on real Slurm and with the keys' options of docs/ssh.md."""

import re
import shutil

import asyncssh
import pytest

from forewarn_common.config.settings import load_config
from tests.support.exposition import Scrape
from tests.support.processes import FOREWARN, REPOSITORY, forewarn, program
from tests.support.slurm import slurm_lab
from tests.support.sshd import make_key, sshd
from tests.support.units import filtered


def authorize(folder, public_key, *, jump=False, source="127.0.0.0/8", port=22):
    lines = re.findall(r"(?m)^(restrict\S+) ssh-ed25519", (REPOSITORY / "docs/ssh.md").read_text())
    options = lines[jump].replace("10.0.0.5", source).replace(":22", f":{port}")
    (folder / "authorized_keys").write_text(f"{options} {public_key}")


def test_the_config_for_the_lab_polls_every_node_under_the_units_filters(tmp_path):
    promtool = program("promtool")
    program("systemd-analyze")
    with (
        slurm_lab(cgroups=False) as lab,
        sshd(lab.folder / "ssh", port=22, names=("n1", "n2", "g1"), prefix=lab.inside) as server,
    ):
        authorize(lab.folder / "ssh", make_key(tmp_path / "id_ed25519"))
        shutil.copy(server.known_hosts, tmp_path)
        said, path = lab.run(FOREWARN, "init", tmp_path), tmp_path / "forewarn.yml"
        assert "cluster lab, 3 nodes" in said
        assert "2 in Slurm" in said
        assert load_config(path).exporter.environment["SLURM_CONF"] == f"{lab.folder}/slurm.conf"
        lab.run(FOREWARN, "check", "--config", path)
        lab.run(promtool, "check", "config", tmp_path / "prometheus-scrape.yml")

        path.write_text(path.read_text().replace("user: monitor", "user: carol"))
        as_a_service = ["env", "-u", "SLURM_CONF", *filtered(tmp_path / "forewarn-exporter.service")]
        scrape = Scrape(lab.run(*as_a_service, FOREWARN, "collect", "--config", path))
    assert scrape.value("hpc_slurm_up", cluster="lab") == 1
    assert scrape.by("hpc_node_up", "node") == {"lab": 1, "n1": 1, "n2": 1, "g1": 1}
    assert [sample.labels for sample in scrape.select("forewarn_collector_up") if not sample.value] == []


def test_the_key_works_through_a_jump_host_and_only_from_its_address(tmp_path, write):
    with sshd(tmp_path / "node") as node, sshd(tmp_path / "jump") as jump:
        public_key = make_key(tmp_path / "id")
        write("known_hosts", node.known_hosts.read_text() + jump.known_hosts.read_text())
        ssh = {"key_file": "id", "known_hosts": "known_hosts", "jump": jump.host}
        config = write("c.yml", {"exporter": {"slurm": "none", "nodes": [node.host], "ssh": ssh}})
        authorize(tmp_path / "jump", public_key, jump=True, port=node.port)
        for source, up in (("127.0.0.1", 1), ("10.0.0.5", 0)):
            authorize(tmp_path / "node", public_key, source=source)
            assert Scrape(forewarn("collect", "--config", config).stdout).value("hpc_node_up") == up


@pytest.mark.parametrize("jump", [False, True])
async def test_the_key_gets_no_terminal_and_no_tunnel_to_another_port(tmp_path, jump):
    with sshd(tmp_path / "ssh") as server:
        authorize(tmp_path / "ssh", make_key(server.key_file), jump=jump)
        files = {"client_keys": [server.key_file], "known_hosts": str(server.known_hosts)}
        async with asyncssh.connect("127.0.0.1", server.port, **files) as connection:
            assert (await connection.run("echo in")).stdout == "in\n"
            with pytest.raises(asyncssh.ChannelOpenError):
                await connection.open_connection("127.0.0.1", server.port)
            with pytest.raises(asyncssh.ChannelOpenError, match="PTY"):
                await connection.run("true", term_type="xterm")
