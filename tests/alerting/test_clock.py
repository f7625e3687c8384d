"""What a step of the clock does to stored samples, to pruning and to firing alerts."""

import time

import pytest

from forewarn_alerting import clock as module
from forewarn_alerting.clock import GRACE_PERIOD, Clock


class Machine:
    """It takes a sample every 10 s."""

    def __init__(self, monkeypatch):
        self.steady, self.offset, self.samples = 0, 1_000_000, []
        monkeypatch.setattr(module, "_monotonic", lambda: self.steady)
        monkeypatch.setattr(time, "time", lambda: self.steady + self.offset)
        self.clock = Clock()

    def sample(self, step=0, after=10):
        self.steady, self.offset = self.steady + after, self.offset + step
        now, seen = self.clock.read()
        self.samples = [*(map(seen.moved, self.samples) if seen else self.samples), now]

    def ages(self):
        return [time.time() - at for at in self.samples]


@pytest.fixture
def machine(monkeypatch):
    return Machine(monkeypatch)


@pytest.mark.parametrize(
    ("steps", "ages", "lead"),
    [
        pytest.param([0, 0, 0], [20, 10, 0], 0, id="none"),
        pytest.param([0, -500, 0], [20, 10, 0], 0, id="back"),
        pytest.param([0, 500, 0], [520, 10, 0], 500, id="forward leaves a gap"),
        pytest.param([0, 500, 0, -500], [30, 20, 10, 0], 0, id="forward, and put right"),
        pytest.param([0, -500, 0, 500], [30, 20, 10, 0], 0, id="back, and put right"),
        pytest.param([0, 500, 0, -200], [330, 20, 10, 0], 300, id="forward, and partly back"),
        pytest.param([0, 500, 0, -700], [30, 20, 10, 0], 0, id="forward, and further back"),
        pytest.param([0, 500, 500, -1000], [30, 20, 10, 0], 0, id="forward twice, and put right"),
    ],
)
def test_samples_keep_their_ages(machine, steps, ages, lead):
    for step in steps:
        machine.sample(step)
    assert (machine.ages(), machine.clock.lead) == (ages, lead)
    assert (machine.clock.is_unsettled, machine.clock.may_prune()) == (sum(steps) != 0, sum(steps) == 0)


def test_alerts_are_held_for_as_long_as_the_step_and_nothing_is_pruned_for_an_hour(machine):
    seen = []
    for step, after in ((500, 10), (0, 490), (0, 20), (0, GRACE_PERIOD)):
        machine.sample(step, after)
        seen.append((machine.clock.is_unsettled, machine.clock.may_prune(), machine.clock.lead))
    assert seen == [(True, False, 500), (True, False, 500), (False, False, 500), (False, True, 0)]


def test_a_step_counts_for_pruning_before_it_is_read(machine):
    machine.offset += 500
    assert not machine.clock.may_prune()


@pytest.mark.parametrize(("stop", "lead"), [(3600, 0), (900_000, 900_000)])
def test_a_start_long_after_the_last_record_prunes_nothing_and_holds_nothing(machine, stop, lead):
    machine.clock.resume(0, time.time() - stop)
    machine.sample()
    assert (machine.clock.lead, machine.clock.may_prune(), machine.clock.is_unsettled) == (lead, not lead, False)
    machine.sample(6)
    machine.sample()
    assert not machine.clock.is_unsettled


def test_a_start_before_the_last_evaluation_is_a_step_back(machine):
    machine.samples = [time.time() + 500]
    machine.clock.resume(machine.samples[0], 0)
    machine.sample(after=0)
    assert (machine.ages(), machine.clock.last_step) == ([1, 0], -501)
