"""Parsing the command line and running a command. `hint` must start fast, so nothing slow is imported up here."""

import argparse
import gc
import io
import keyword
import os
import signal
import sys
from collections.abc import Container, Coroutine, Sequence
from importlib import import_module
from pathlib import Path
from typing import NoReturn

from forewarn.commands import COMMANDS
from forewarn.output import BAD_INPUT, guard_errors, guard_output
from forewarn.reaper import continue_in_child
from forewarn_common import version
from forewarn_common.problems import InputError

_SERVICES = ("run", "exporter", "alerter")


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv`, by default this process's arguments, and return its exit status."""
    guard_errors()
    try:
        try:
            return _run(list(sys.argv[1:] if argv is None else argv))
        finally:
            print(end="", flush=True)
    except InputError as error:
        from forewarn_common.progress import warn

        warn(error)
        return BAD_INPUT
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


def parse_arguments(words: list[str]) -> argparse.Namespace:
    parser = build_parser(words[:1])
    if words[:1] != ["hint"]:
        return parser.parse_args(words)
    # Options that `hint` does not know are sbatch's. So is everything after `--`, since both have an --output.
    end = words.index("--") if "--" in words else len(words)
    arguments, unknown = parser.parse_known_args(words[:end])
    arguments.sbatch = unknown + words[end + 1 :]
    return arguments


def build_parser(loaded: Container[str] = COMMANDS) -> argparse.ArgumentParser:
    """List every command, but import only those in `loaded` and add only their arguments."""
    description = "A Prometheus exporter and alerting sidecar that warns before a Slurm cluster goes wrong."
    parser = argparse.ArgumentParser(prog="forewarn", description=description, allow_abbrev=False)
    parser.add_argument("--version", action=_PrintVersion, nargs=0, help="show the version and exit")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if name in loaded:
            module = import_module(f"forewarn.commands.{name}{'_' if keyword.iskeyword(name) else ''}")
            if name != "init":
                subparser.add_argument("--config", type=Path, metavar="FILE", help="the YAML config file")
            if hasattr(module, "add_arguments"):
                module.add_arguments(subparser)
            subparser.set_defaults(run=module.run)
    return parser


def _run(words: list[str]) -> int:
    _set_up_process(words[0] if words else "")
    arguments = parse_arguments(words)
    result = arguments.run(arguments)
    if isinstance(result, Coroutine):
        import asyncio

        result = asyncio.run(result)
    return int(result or 0)


def _set_up_process(command: str) -> None:
    # A reload sent while the process is still starting must not end it.
    if command in _SERVICES:
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        if os.getpid() == 1:
            continue_in_child()
    # A service keeps running without its terminal.
    if command not in (*_SERVICES, "demo"):
        guard_output()
    if isinstance(sys.stdout, io.TextIOWrapper):  # A label can hold a character that the locale lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    # Scrapes and queries make many tuples. At Python's default, seeking cycles among them takes a fifth of the CPU.
    gc.set_threshold(100_000)
    if command != "hint":
        from forewarn_common.logs import set_up_logging

        set_up_logging()  # Before the command is imported, since it silences warnings that libraries give as they load.


class _PrintVersion(argparse.Action):
    """Looks the version up only when asked. argparse's own action needs it at every start, which is slow."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> NoReturn:
        print(f"forewarn {version()}")
        parser.exit()
