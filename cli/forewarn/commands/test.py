"""`forewarn test`: run rule tests."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from forewarn.output import CHECK_FAILED
from forewarn_alerting.offline.rule_tests.runner import run_suite
from forewarn_alerting.offline.rule_tests.suite import load_suites
from forewarn_common.config.settings import load_config


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help="test files")


async def run(arguments: Namespace) -> int:
    status = 0
    for suite in load_suites(arguments.files, load_config(arguments.config)):
        for warning in suite.warnings:
            print(warning, file=sys.stderr)
        outcome = await run_suite(suite)
        print(outcome, flush=True)
        if outcome.failures:
            status = CHECK_FAILED
    return status
