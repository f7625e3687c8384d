import pytest

from forewarn_alerting.rules.state import Absence, Breach, step

READINGS = {
    "1": Breach((), 1, {}),
    "w": Breach((), 1, {}, can_start=False),
    "0": Absence.CLEAR,
    "?": Absence.UNKNOWN,
}


def run(readings, hold=120, keep=0, settle=0):
    alert, history = None, []
    for minute, reading in enumerate(readings):
        alert = step(alert, READINGS[reading], minute * 60, hold=hold, keep=keep, settle=settle)
        history.append(alert)
    return history


def spell(history):
    return "".join("." if a is None else {"pending": "p", "firing": "F", "resolved": "r"}[a.state] for a in history)


@pytest.mark.parametrize(
    ("readings", "keep", "expected"),
    [
        pytest.param("1110", 0, "ppFr", id="fires once the hold has passed, then resolves"),
        pytest.param("11011", 0, "pp.pp", id="a good reading restarts the hold"),
        pytest.param("111011", 0, "ppFrpp", id="a new breach waits out the hold again"),
        pytest.param("111000", 120, "ppFFFr", id="keep_firing_for delays recovery"),
        pytest.param("111001000", 120, "ppFFFFFFr", id="keep_firing_for restarts"),
        pytest.param("111???00", 0, "ppFFFFFr", id="missing data holds, and one evaluation more"),
        pytest.param("1???11", 0, "pppppF", id="time without data does not count towards the hold"),
        pytest.param("1?1?1", 0, "ppppF", id="data that comes and goes still adds up"),
        pytest.param("111" + "?" * 5000, 0, "ppF" + "F" * 5000, id="time alone ends nothing"),
        pytest.param("111?0?0", 0, "ppFFFFr", id="good readings between gaps end it"),
        pytest.param("1110????000", 180, "ppFFFFFFFFr", id="time without data does not count towards the keep"),
        pytest.param("ww1www0w", 0, "..ppFFrr", id="a weak finding sustains but never starts"),
        pytest.param("111" + "0" * 16, 0, "ppF" + "r" * 15 + ".", id="a resolved alert is kept 15 minutes"),
    ],
)
def test_step(readings, keep, expected):
    assert spell(run(readings, keep=keep)) == expected


def test_the_start_is_when_it_fired_and_never_moves():
    last = run("111?110")[-1]
    assert (last.active_at, last.fired_at, last.resolved_at) == (0, 120, 360)


@pytest.mark.parametrize(
    ("readings", "expected"),
    [
        pytest.param("1110", "ppFr", id="with no outage there is no wait"),
        pytest.param("111?000", "ppFFFFr", id="it waits no longer than the outage"),
        pytest.param("111?????????000000", "ppFFFFFFFFFFFFFFFr", id="nor longer than the range"),
    ],
)
def test_a_rate_is_believed_once_its_range_has_filled(readings, expected):
    assert spell(run(readings, settle=300)) == expected
