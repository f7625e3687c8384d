"""The commands that read the store for people."""

import time
from argparse import Namespace
from pathlib import Path

from forewarn_alerting.store.database import store_path
from forewarn_common.config.settings import load_config
from forewarn_common.output_files import check_writable
from forewarn_common.text import printable


async def explain(arguments: Namespace) -> int:
    from forewarn_insights.efficiency.commands import explain

    explain(arguments.job, arguments.db, load_config(arguments.config), arguments.cluster, arguments.output)
    return 0


async def trajectory(arguments: Namespace) -> int:
    from forewarn_insights.efficiency.commands import trajectory

    config = load_config(arguments.config)
    trajectory(arguments.user, store_path(arguments.db, config), config, _start(arguments), arguments.output)
    return 0


async def report(arguments: Namespace) -> int:
    from forewarn_insights.efficiency.commands import Whom, report

    config, whom = load_config(arguments.config), Whom(arguments.account, arguments.group, arguments.users)
    report(whom, store_path(arguments.db, config), config, _start(arguments), arguments.output)
    return 0


async def factors(arguments: Namespace) -> int:
    from forewarn_insights.factors.command import write_factors

    config = load_config(arguments.config)
    check_writable(arguments.out, store := store_path(arguments.db, config))
    write_factors(store, config, _start(arguments), arguments.out)
    _say_written(arguments.out)
    return 0


async def export(arguments: Namespace) -> int:
    from forewarn_insights.exports.command import write_export

    config = load_config(arguments.config)
    check_writable(arguments.out, store := store_path(arguments.db, config))
    write_export(arguments.what, store, config, _start(arguments), arguments.out)
    _say_written(arguments.out)
    return 0


def _start(arguments: Namespace) -> float:
    return float(time.time() - arguments.since) if arguments.since else 0.0


def _say_written(path: Path) -> None:
    if path.is_file():  # It may be /dev/stdout.
        print(printable(f"Wrote {path}"))
