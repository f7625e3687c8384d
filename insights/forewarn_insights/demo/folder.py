"""The demo's own folder and config, which keep it apart from a real forewarn."""

import fcntl
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

import yaml

from forewarn_common.config.addresses import Address
from forewarn_common.config.settings import Config
from forewarn_common.problems import InputError, describe_error
from forewarn_insights.demo.cluster import NAME

MARK = "demo.lock"
"""Only a folder that has this file is ever emptied."""
INTERVAL = "15s"


@contextmanager
def fresh_folder(given: Config) -> Iterator[Path]:
    """Empty `demo` in the data folder, and keep other demos out of it. Raises InputError."""
    folder = given.alerter.data_dir.absolute() / "demo"

    def refusal(cause: str, fix: str) -> InputError:
        return InputError(
            given.problem(("alerter", "data_dir"), cause, f"{fix}set `alerter.data_dir` to another folder")
        )

    with ExitStack() as stack:
        try:
            for each in (folder.parent, folder):  # A real store may later be made in the first, and must be private.
                each.mkdir(mode=0o700, parents=True, exist_ok=True)
            if any(folder.iterdir()) and not (folder / MARK).exists():
                raise refusal(f"{folder} holds files that no demo made", "move it away, or ")
            fcntl.flock(stack.enter_context((folder / MARK).open("a")), fcntl.LOCK_EX | fcntl.LOCK_NB)
            for path in set(folder.iterdir()) - {folder / MARK}:
                if path.is_dir() and not path.is_symlink():
                    shutil.rmtree(path)
                else:
                    path.unlink()
        except BlockingIOError:
            raise refusal(f"another demo is using {folder}", "stop it, or ") from None
        except OSError as error:
            raise refusal(f"cannot write to {folder}: {describe_error(error)}", "") from None
        yield folder


def write_config(folder: Path, listen: Mapping[str, Address]) -> Path:
    """It is a file so that a reload finds the same again. `listen` is by section."""
    exporter = {"slurm": "local", "nodes": ["slurm"], "allow_anonymous_jobs": True}
    never = {"retrain_interval": "0s"}
    alerter = {"data_dir": str(folder), "allow_anonymous_jobs": True, "job_risk": never, "node_anomaly": dict(never)}
    sections = {
        name: {"listen": str(listen[name]), "interval": INTERVAL, **settings}
        for name, settings in (("exporter", exporter), ("alerter", alerter))
    }
    path = folder / "forewarn.yml"
    path.write_text(yaml.safe_dump({"cluster": NAME, **sections}, sort_keys=False), encoding="utf-8")
    return path
