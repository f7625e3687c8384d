"""The quiet drills prove something only if much happens in them."""

from collections import Counter

from drills.drill import all_drills, load_drill
from drills.timeline import build, follow
from tests.support.processes import REPOSITORY


def test_the_benchmark_lasts_a_week_and_expects_silence():
    drill = load_drill(REPOSITORY / "benchmarks/quiet_week.yml")
    assert (drill.lasts // 86400, drill.told) == (7, ())


def test_the_quiet_day_has_power_saving_reboots_and_many_jobs():
    drill, begun, before = load_drill(all_drills()["quiet-day"]), Counter(), set()
    cluster = build(drill.cluster)
    for _ in follow(drill, cluster):
        flags = {(node.name, flag) for node in cluster.nodes.values() for flag in node.flags}
        begun.update(flag for _, flag in flags - before)
        before = flags
    endings = Counter(run.ending for run in cluster.runs.values())
    assert min(begun["powering_down"], begun["powered_down"], begun["powering_up"]) >= 20, begun
    assert begun["reboot_issued"] >= 3, begun
    assert endings["COMPLETED"] >= 80, endings
    assert endings["FAILED"] >= 3, endings
