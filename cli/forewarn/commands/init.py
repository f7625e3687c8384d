"""`forewarn init`: write a first config, systemd units and a scrape config."""

import os
import shlex
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from pathlib import Path

from forewarn_common.accounts import uid_of
from forewarn_common.config.settings import Config, load_config
from forewarn_common.problems import InputError, Problem, describe_error
from forewarn_common.text import counted, printable
from forewarn_exporter.init.survey import Machine, Slurm, survey
from forewarn_exporter.init.texts import (
    ACCOUNT,
    DATA_DIR,
    SSH_USER,
    forewarn_config,
    obstacles,
    own_command,
    scrape_config,
    units,
)

CONFIG, SCRAPE_CONFIG = "forewarn.yml", "prometheus-scrape.yml"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", type=Path, default=Path(), metavar="FOLDER", help="by default this one")


async def run(arguments: Namespace) -> None:
    async for line in set_up(arguments.folder):
        print(printable(line))


async def set_up(folder: Path, root: Path = Path("/")) -> AsyncIterator[str]:
    """Yield lines for the user as the work goes on. `root` is where /etc is looked for."""
    folder, command = _made(folder), own_command()
    found = await survey(folder, root)
    for line in _describe(found):
        yield line
    yield ""
    yield _create(folder / CONFIG, forewarn_config(found))
    config = load_config(folder / CONFIG)  # It may be an earlier one, which the rest must match.
    for name, text in ({SCRAPE_CONFIG: scrape_config(config)} | units(command, folder / CONFIG)).items():
        yield _create(folder / name, text)
    for obstacle in obstacles(*map(Path, dict.fromkeys((command[0], sys.executable))), folder / CONFIG):
        yield f"Note: {obstacle}"
    for line in _next_steps(folder, config, command):
        yield line


def _made(folder: Path) -> Path:
    with _writing(folder):
        folder = Path(os.path.abspath(folder))  # noqa: PTH100
        if not str(folder).isprintable():
            raise InputError(Problem(str(folder), None, "has a character that no unit can hold", "name another folder"))
        if folder.is_file():
            raise InputError(Problem(str(folder), None, "is a file", "name the folder to write into"))
        folder.mkdir(parents=True, exist_ok=True)
    return folder


def _create(path: Path, text: str) -> str:
    with _writing(path):
        try:
            file = path.open("x", encoding="utf-8")
        except FileExistsError:
            return f"Kept  {path}, which was there already"
        try:
            with file:
                file.write(text)
        except OSError:
            path.unlink()  # The next run would keep half a file.
            raise
    return f"Wrote {path}"


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = f"cannot be written: {describe_error(error)}"
        raise InputError(Problem(str(path), None, cause, "name a folder that you may write, or use sudo")) from None


def _describe(found: Machine) -> Iterator[str]:
    gpus = f"{found.gpus or 'none'} here"
    if isinstance(found.slurm, Slurm):
        yield f"Slurm:        cluster {found.slurm.cluster}, {counted(len(found.slurm.nodes), 'node')}"
        gpus += f", {sum(sum(node.gpus.total.values()) for node in found.slurm.nodes) or 'none'} in Slurm"
    else:
        yield f"Slurm:        not found: {found.slurm}"
    yield f"GPUs:         {gpus}"
    personal = f"only your own, {found.personal_key}, which is not used" if found.personal_key else "not found"
    yield f"SSH key:      {found.key or personal}"
    yield f"Prometheus:   {found.prometheus or 'not found'}"
    yield f"Alertmanager: {', '.join(found.alertmanagers) or 'not found'}"
    if found.prometheus or found.alertmanagers:
        yield "              (by their settings on this machine; `check --connect` tells whether they run)"


def _next_steps(folder: Path, config: Config, command: list[str]) -> Iterator[str]:
    path, key, alerter = str(folder / CONFIG), config.exporter.ssh.key_file, config.alerter
    steps = [[f"Read {path}."]]
    if config.exporter.nodes == ("local",):
        steps.append([f"To watch other nodes, give them the account {SSH_USER} (docs/ssh.md); set `nodes` and `ssh`."])
    if alerter.prometheus:
        steps.append([f"Add the jobs in {folder / SCRAPE_CONFIG} to Prometheus' config, and reload Prometheus."])
    if not (alerter.alertmanagers or alerter.notify):
        steps.append(["Set `alertmanagers` or `notify`. Until then, alerts only go to the log."])
    account = [
        "As root, make the service's account, and try the config as that account:",
        f"useradd --system --user-group --home-dir {DATA_DIR} --shell /usr/sbin/nologin {ACCOUNT}",
    ]
    if uid_of(ACCOUNT) is not None:
        account = ["As root, try the config as the service's account:"]
    steps.append(
        [
            *account,
            *([shlex.join(["chown", ACCOUNT, str(key)])] if key and key.parent == folder else []),
            shlex.join(["runuser", "-u", ACCOUNT, "--", *command, "check", "--connect", "--config", path]),
        ]
    )
    steps.append(
        [
            "Start it. For two processes, enable forewarn-exporter and forewarn-alerter instead.",
            f"cp {shlex.quote(str(folder))}/forewarn*.service /etc/systemd/system/",
            "systemctl daemon-reload && systemctl enable --now forewarn",
        ]
    )
    yield from ("", "Next:")
    for number, (step, *commands) in enumerate(steps, start=1):
        yield f"{number}. {step}"
        yield from (f"     {line}" for line in commands)
