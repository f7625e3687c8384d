"""A copy of the last round's scores, so that a restart on a large cluster need not wait for a new round."""

from contextlib import suppress
from typing import NamedTuple

from pydantic import ConfigDict, TypeAdapter

from forewarn_alerting.models.job_risk.scoring import Outlooks, TrackRecord


class LastRound(NamedTuple):
    time: float
    rest: float
    """The seconds from then to the next round."""
    settings: str
    """All that it depended on in the config."""
    outlooks: Outlooks
    records: list[TrackRecord]
    trained_until: dict[str, float]


_FORMAT = TypeAdapter(LastRound, config=ConfigDict(ser_json_inf_nan="constants", defer_build=True))


def encoded(last: LastRound) -> bytes:
    return _FORMAT.dump_json(last, warnings=False)


def restore(state: bytes, settings: str, now: float) -> LastRound | None:
    """Return the last round, unless it is lost, was made with other settings, or is long overdue."""
    with suppress(ValueError):
        last = _FORMAT.validate_json(state)
        return last if last.settings == settings and 0 <= now - last.time < 2 * last.rest else None
    return None
