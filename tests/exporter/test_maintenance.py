"""Which nodes a MAINT reservation covers, what is remembered while Slurm is away, and tasks that fail on one node."""

import time

import pytest

from forewarn_common.config.settings import load_config
from forewarn_common.slurm.jobs import Job
from forewarn_common.transport import CommandResult, Reply
from forewarn_exporter.collectors.slurm_events import failed_alone
from forewarn_exporter.collectors.slurm_reservations import LAST_KNOWN, UNDER_MAINTENANCE, add_maintenance
from forewarn_exporter.metrics import Samples
from forewarn_exporter.poller import Poller
from forewarn_exporter.rendering import assemble
from tests.support.collectors import NOW, Host, node_record

HOUR = 3600


def host_with(start, end, flags="MAINT,SPEC_NODES", nodes="n[1-2]", state="IDLE"):
    host = Host()
    tail = f"   Reason=Planned [root@{NOW}]"
    host.collect("slurm_nodes", output="".join(node_record(name, state, tail=tail) for name in ("n1", "n2", "n3")))
    host.cluster.nodes_read_at = NOW
    record = (
        f"ReservationName=work StartTime={NOW + start} EndTime={NOW + end} Duration=01:00:00\n"
        f"   Nodes={nodes} NodeCnt=2 CoreCnt=16 Features=(null) PartitionName=(null) Flags={flags}\n"
        f"   Users=root State={'ACTIVE' if start <= 0 else 'INACTIVE'}\n"
    )
    host.collect("slurm_reservations", output=record)
    return host


def served(host, metric, later=0, *, is_slurm_down=False):
    samples = Samples()
    add_maintenance(host.cluster, samples, NOW + later, is_slurm_down=is_slurm_down)
    return {node: rest for node, *rest in samples.series.get((metric, None), ())}


@pytest.mark.parametrize(
    ("reservation", "expected"),
    [
        ({"start": -60, "end": HOUR}, ["n1", "n2"]),
        ({"start": HOUR, "end": 2 * HOUR}, ["n1", "n2"]),
        ({"start": HOUR + 1, "end": 2 * HOUR}, []),
        ({"start": -HOUR, "end": 0}, []),
        ({"start": 0, "end": HOUR, "flags": "SPEC_NODES"}, []),
        ({"start": 60, "end": HOUR, "flags": "MAINT,TIME_FLOAT"}, []),
        ({"start": 0, "end": HOUR, "nodes": "(null)"}, []),
    ],
)
def test_a_reservation_covers_its_own_nodes_from_an_hour_before(reservation, expected):
    assert list(served(host_with(**reservation), UNDER_MAINTENANCE)) == expected


async def test_a_single_poll_names_the_nodes_of_a_coming_maintenance(write):
    start = int(time.time()) + HOUR // 2
    record = (
        f"ReservationName=work StartTime={start} EndTime={start + HOUR} Duration=01:00:00\n"
        "   Nodes=n1 NodeCnt=1 Flags=MAINT,SPEC_NODES\n   Users=root State=INACTIVE\n"
    )

    class Controller:
        async def fetch(self, request):
            answers = {
                each: CommandResult(0, record if "reservations" in each.argv else "") for each in request.commands
            }
            return Reply(commands=answers)

        async def close(self):
            pass

    poller = Poller(load_config(write("c.yml", {"exporter": {"nodes": []}})), hosts=lambda _: Controller())
    await poller.poll_once()
    assert b'hpc_slurm_node_maintenance_info{node="n1"} 1' in assemble(poller.results())


def test_a_deleted_reservation_is_forgotten():
    host = host_with(0, HOUR)
    host.collect("slurm_reservations", output="No reservations in the system\n")
    assert served(host, UNDER_MAINTENANCE, is_slurm_down=True) == {}


def test_while_slurm_is_away_a_maintenance_lasts_to_its_end_and_one_with_no_end_for_a_day():
    host = host_with(0, 72 * HOUR, state="IDLE+DRAIN+MAINTENANCE")
    assert served(host, LAST_KNOWN) == {}
    assert served(host, LAST_KNOWN, is_slurm_down=True)["n3"] == ["idle", "drain,maintenance", "Planned"]
    covered = [list(served(host, UNDER_MAINTENANCE, hours * HOUR, is_slurm_down=True)) for hours in (23, 71, 72)]
    assert covered == [["n1", "n2", "n3"], ["n1", "n2"], []]


def test_a_planned_reason_does_not_outlast_the_node_s_reservation_while_slurm_is_away():
    known = served(host_with(0, HOUR), LAST_KNOWN, HOUR, is_slurm_down=True)
    assert {node: reason for node, (*_, reason) in known.items()} == {"n1": "", "n2": "", "n3": "Planned"}


def task(node, state, array=1, started=100, ran=10):
    end = None if state == "RUNNING" else NOW - started + ran
    return Job(9, 0, state, array_job_id=array, nodes=node, node_count=1, start=NOW - started, end=end)


@pytest.mark.parametrize(
    ("others", "expected"),
    [
        ([task("n2", "COMPLETED")], {"n1": 2}),
        ([task("n2", "RUNNING")], {"n1": 2}),
        ([task("n2", "RUNNING", started=30)], {}),
        ([task("n2", "COMPLETED", array=2)], {}),
        ([task("n2", "COMPLETED"), task("n1", "COMPLETED")], {}),
        ([task("n2", "FAILED")], {}),
    ],
)
def test_tasks_fail_alone_only_if_their_own_array_works_elsewhere(others, expected):
    assert failed_alone([task("n1", "FAILED"), task("n1", "FAILED"), *others], NOW) == expected
