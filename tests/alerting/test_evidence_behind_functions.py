"""An alert is held too when its rule renames its subject, matches metrics by pattern, or has a subquery."""

import pytest

from tests.alerting.test_evidence import BUSY, DOWN, HOT, LOADED, LOCAL, NO_SPACE, SLURM_DOWN, failing, gpus, scrape
from tests.support.alerting import Bench, rule_file


def renamed(expr, label="node"):
    return f'label_replace({expr}, "{label}", "$1.example", "{label}", "(.*)")'


LOAD = "hpc_node_load1"
DEAD = scrape(down=["n1"])
HOT_GPU, LOST_GPU = scrape(n1=gpus(99)), scrape(n1=gpus(0))
HELD = {
    "a renamed node dies": (f"{renamed(LOAD)} > 5", BUSY, DEAD),
    "a node that is renamed twice dies": (renamed(renamed(LOADED)), BUSY, DEAD),
    "a node with a joined name dies": (f'label_join({LOADED}, "node", "/", "cluster", "node")', BUSY, DEAD),
    "a renamed node's collector fails": (renamed(LOADED), BUSY, scrape(n1=failing("load"))),
    "the renamed node behind a count dies": (f"count({renamed(LOAD)} > 5)", BUSY, DEAD),
    "the node behind a renamed count dies": (renamed(f"count({LOAD} > 5)"), BUSY, DEAD),
    "Slurm is down, in a renamed cluster": (renamed(DOWN, "cluster"), scrape(more=SLURM_DOWN), scrape(slurm=0)),
    "a renamed mount hangs": (renamed(LOCAL, "mountpoint"), NO_SPACE, scrape(hung=["n1"])),
    "a renamed node's renamed GPU is lost": (renamed(renamed(HOT), "gpu"), HOT_GPU, LOST_GPU),
    "the node behind a second pattern dies": ('{__name__=~"hpc_slurm_node_l.*|hpc_node_load.*"} > 5', BUSY, DEAD),
    "the GPU behind a listed name is lost": (
        '{__name__=~"hpc_(node|gpu)_temperature_celsius"} > 85',
        HOT_GPU,
        LOST_GPU,
    ),
}


@pytest.fixture
def bench(write):
    return lambda expr, *before: Bench(write("r.yml", rule_file(*before, {"alert": "A", "expr": expr})))


@pytest.mark.parametrize(("expr", "fault", "silence"), HELD.values(), ids=HELD)
async def test_it_is_held_until_its_data_is_back(bench, expr, fault, silence):
    assert await bench(expr).states([fault, *[silence] * 3, scrape(), scrape()]) == "FFFFF."


async def test_a_node_that_a_recording_rule_renames_holds_its_alert(bench):
    running = bench("node:load > 5", {"record": "node:load", "expr": renamed(LOAD)})
    assert await running.states([BUSY, *[DEAD] * 3, scrape(), scrape()]) == "FFFFF."


@pytest.mark.parametrize("expr", [f"{renamed(LOAD)} > 5", renamed(f"count({LOAD} > 5)"), f"count({renamed(LOAD)} > 5)"])
async def test_another_node_does_not_hold_it(bench, expr):
    assert await bench(expr).states([BUSY, BUSY, scrape(down=["n2"])]) == "FF."


@pytest.mark.parametrize("outage", range(5, 15))
async def test_a_subquery_that_has_yet_to_see_a_node_come_back_is_no_recovery(bench, outage):
    running = bench(f"avg_over_time({LOAD}[10m:5m]) > 5")
    await running.states([BUSY] * 6)
    assert set(await running.states([*[DEAD] * outage, *[BUSY] * 7])) == {"F"}


async def test_a_subquery_with_a_long_step_resolves_at_the_first_step_that_is_low(bench):
    running = bench(f"last_over_time({LOAD}[20m:20m]) > 5")
    assert (await running.states([BUSY] * 21))[-1] == "F"
    assert (await running.states([scrape()] * 20))[-1] == "."


@pytest.mark.parametrize("past", [f"{LOAD} offset 10m", f"max_over_time({LOAD}[2m] offset 10m)"])
@pytest.mark.parametrize("outage", [3, 15])
async def test_the_gap_that_an_offset_reads_later_is_no_recovery(bench, past, outage):
    running = bench(f"{LOAD} + {past} > 10")
    assert (await running.states([BUSY] * 12))[-1] == "F"
    assert set(await running.states([*[DEAD] * outage, *[BUSY] * 14])) == {"F"}
    assert (await running.states([scrape()] * 12))[-1] == "."
