"""Starting a command, and exit statuses. `hint` runs before every submission, so nothing slow is imported up here."""

import gc
import io
import signal
import sys
from argparse import Namespace
from importlib import import_module

from forewarn.arguments import parse_arguments
from forewarn.output import guard_errors, guard_output
from forewarn.statuses import BAD_INPUT
from forewarn_common.problems import InputError

_SERVICES = ("run", "exporter", "alerter")
_MODULES = dict.fromkeys(("train", "evaluate", "score"), "modelling") | {"init": "setting_up", "demo": "demo"}
_MODULES |= dict.fromkeys(("explain", "trajectory", "report", "factors"), "insights")
_MODULES |= dict.fromkeys(("collect", "check"), "checking")


def main() -> int:
    guard_errors()
    try:
        try:
            return _start(sys.argv[1:])
        finally:
            print(end="", flush=True)
    except InputError as error:
        print(error, file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


def _start(words: list[str]) -> int:
    command = words[0] if words else ""
    # A reload sent while the process is still starting must not end it.
    if command in _SERVICES:
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
    # A service goes on without its terminal.
    if command not in (*_SERVICES, "demo"):
        guard_output()
    if isinstance(sys.stdout, io.TextIOWrapper):  # A label can hold a letter that the locale has not.
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = parse_arguments(words)
    # Scrapes and queries make many tuples. At Python's default, seeking cycles among them takes a fifth of the CPU.
    gc.set_threshold(100_000)
    return _hint(arguments) if command == "hint" else _run(arguments)


def _hint(arguments: Namespace) -> int:
    from forewarn_alerting.hint.command import hint

    return hint(arguments.sbatch, arguments.url, arguments.config, arguments.user, arguments.output)


def _run(arguments: Namespace) -> int:
    from forewarn.logs import set_up_logging

    set_up_logging()  # First, since it silences warnings that libraries give as they load.

    import asyncio

    commands = import_module(f"forewarn.{_MODULES.get(arguments.command, 'commands')}")
    status: int = asyncio.run(getattr(commands, arguments.command.replace("import", "import_jobs"))(arguments))
    return status
