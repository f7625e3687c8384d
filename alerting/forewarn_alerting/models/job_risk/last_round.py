"""A copy of the last round's scores, so that a restart on a large cluster need not wait for a new round."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pydantic import ConfigDict, TypeAdapter

from forewarn_alerting.models.job_risk.scoring import Outlooks, TrackRecord
from forewarn_common.files import replacing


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


def save(path: Path, last: LastRound) -> None:
    with suppress(OSError):
        path.parent.mkdir(exist_ok=True)
        with replacing(path) as partial:
            partial.chmod(0o600)  # It names users.
            partial.write_bytes(_FORMAT.dump_json(last, warnings=False))


def restore(path: Path, settings: str, now: float) -> LastRound | None:
    """Return the last round, unless it is lost, was made with other settings, or is long overdue."""
    with suppress(OSError, ValueError):
        last = _FORMAT.validate_json(path.read_bytes())
        return last if last.settings == settings and 0 <= now - last.time < 2 * last.rest else None
    return None
