from pathlib import Path

import pytest

from forewarn_exporter.collectors import NODE_COLLECTORS, SLURM_COLLECTORS
from forewarn_exporter.collectors.base import Context
from forewarn_exporter.exposition import assemble
from forewarn_exporter.inventory import Inventory
from forewarn_exporter.target import POLL_DURATION, SlurmTarget, Target
from tests.support.exposition import Scrape
from tests.support.generated import assert_current
from tests.support.monitoring import promtool

FIXTURES = Path(__file__).with_name("fixtures")


@pytest.mark.parametrize("kind", ["local", "ssh"])
async def test_the_fixture_tree_gives_the_golden_exposition(open_transport, kind):
    transport, inventory = open_transport(kind, FIXTURES / "tree", FIXTURES / "bin"), Inventory()
    targets = [
        SlurmTarget(transport, [kind(Context("", inventory)) for kind in SLURM_COLLECTORS], "lab", required=True),
        Target("n1", transport, [kind(Context("n1", inventory)) for kind in NODE_COLLECTORS], "lab"),
    ]
    polls = [(await target.poll()).chunks for target in targets]
    text = assemble(
        {key: lines for key, lines in poll.items() if key[0] is not POLL_DURATION} for poll in polls
    ).decode()
    assert_current(FIXTURES / "golden.txt", text)


def test_promtool_finds_nothing_in_it():
    text = (FIXTURES / "golden.txt").read_text()
    assert promtool("check", "metrics", stdin=text) == ""
    assert {sample.labels["cluster"] for sample in Scrape(text).samples} == {"lab"}


def test_it_has_each_disk_once_and_no_user_mount():
    scrape = Scrape((FIXTURES / "golden.txt").read_text())
    assert scrape.by("hpc_filesystem_readonly", "mountpoint") == {"/": 0, "/local scratch": 0, "/home": 0, "/apps": 1}
    assert scrape.by("hpc_filesystem_shared_info", "source") == {"files:/export/home": 1, "10.0.0.1@o2ib:/apps": 1}
    assert scrape.value("hpc_filesystem_available_bytes", mountpoint="/home", fstype="nfs4") == 4096 * 250_000
