"""`forewarn export ocel` and `forewarn export community`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from forewarn_common.config.settings import Config
from forewarn_common.files import replacing
from forewarn_common.problems import InputError, Problem, describe_error
from forewarn_common.progress import warn
from forewarn_common.text import counted
from forewarn_insights.exports.community import MIN_USERS, export_key, write_community
from forewarn_insights.exports.event_log import read_log
from forewarn_insights.exports.ocel import write_json, write_sqlite

_OCEL_WRITERS = {".json": write_json, ".jsonocel": write_json, ".sqlite": write_sqlite}


def write_export(what: str, store: Path, config: Config, since: float, out: Path) -> None:
    suffix, suffixes = out.suffix.lower(), list(_OCEL_WRITERS) if what == "ocel" else [".json"]
    if suffix not in suffixes:
        fix = f"end the name in {' or '.join(suffixes)}"
        raise InputError(Problem(str(out), None, f"is not a format of `export {what}`", fix))
    if what == "ocel":
        with _replacing(out) as partial:
            _OCEL_WRITERS[suffix](read_log(store, since), partial)
        return
    key = export_key(config)
    with _replacing(out) as partial:
        kept, total = write_community(store, since, config.alerter.job_risk.failure_states, key, partial)
    rule = f"For anonymity, a job has one only if {MIN_USERS} or more users made a like request."
    warn(f"{kept:,} of {counted(total, 'ended job')} have a fingerprint. {rule}")


@contextmanager
def _replacing(out: Path) -> Iterator[Path]:
    """Yield a file to fill, which takes the place of `out` only once it is whole."""
    if out.exists() and not out.is_file():
        raise InputError(Problem(str(out), None, "is not a plain file", "name a file to write"))
    try:
        with replacing(out.resolve()) as partial:
            yield partial
    except OSError as error:
        fix = "name a file in a folder that you may write, on a disk with room"
        raise InputError(Problem(str(out), None, f"cannot be written: {describe_error(error)}", fix)) from None
