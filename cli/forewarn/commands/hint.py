"""`forewarn hint`: ask the alerter about a batch script. It runs before every submission, so it loads nothing slow."""

import os
import pwd
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from urllib.parse import SplitResult

from forewarn import options
from forewarn_alerting.hint.client import NoHintError, ask, encode_hint, parse_server
from forewarn_alerting.hint.request import read_request
from forewarn_alerting.models.job_risk.estimate import Estimate, Hint, chance_text, similar_text
from forewarn_common.durations import format_rounded
from forewarn_common.problems import BadValueError, InputError, Problem
from forewarn_common.slurm.jobs import Job
from forewarn_common.text import printable, shorten

DEFAULT_URL = "http://127.0.0.1:10191"

_MAX_REASONS = 3
_MAX_LINES = 5
_NOTABLE_CHANCE = 0.1


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [OPTIONS] [--] [SBATCH_OPTIONS] SCRIPT"
    parser.add_argument("--url", help=f"the alerter; by default the config's, $FOREWARN_URL or {DEFAULT_URL}")
    parser.add_argument("--user", type=options.name, metavar="NAME", help="who would submit it; by default you")
    options.add_output(parser)


def run(arguments: Namespace) -> None:
    request = read_request(arguments.sbatch, os.environ, arguments.user or _calling_user())
    try:
        hint = ask(find_alerter(arguments.url, arguments.config), request)
    except NoHintError as error:
        print(printable(f"forewarn: {error}"), file=sys.stderr)
    else:
        print(encode_hint(hint) if arguments.output == "jsonl" else "\n".join(describe(request.job, hint)))


def find_alerter(url: str | None, config: Path | None) -> SplitResult:
    if url is not None:
        source = "--url"
    elif config:
        source, url = str(config), _configured_url(config)
    else:
        source, url = "FOREWARN_URL", os.environ.get("FOREWARN_URL") or DEFAULT_URL
    try:
        return parse_server(url)
    except BadValueError as error:
        raise InputError(Problem(source, None, error.cause, error.fix)) from None


def _configured_url(path: Path) -> str:
    from forewarn_common.config.addresses import Address
    from forewarn_common.config.schema import validate
    from forewarn_common.config.settings import load_config
    from forewarn_common.config.web_config import WebConfigSpec
    from forewarn_common.config.yamlfile import read_yaml

    alerter = load_config(path).alerter
    # Not load_web_config, which opens the server's private key.
    has_tls = alerter.web_config and validate(read_yaml(alerter.web_config), WebConfigSpec).tls_server_config
    host = alerter.listen.reachable.host if alerter.listen.host else "localhost"
    return f"{'https' if has_tls else 'http'}://{Address(host, alerter.listen.port)}"


def _calling_user() -> str:
    """Go by the user id, as Slurm does: after `su`, $USER may name someone else."""
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return os.environ.get("USER") or str(os.getuid())


def describe(job: Job, hint: Hint) -> list[str]:
    estimate, sizing = hint
    if estimate.continues_chain:
        lines = [f"{shorten(job.name)}: goes on from a chain of checkpoints, so reaching its time limit is no failure"]
    else:
        lines = _outlook(shorten(job.name), estimate)
    if sizing.used:
        lines.append(f"  {shorten(sizing.used, 200)}")
    if sizing.warning:
        lines += [f"  warning: {warning}" for warning in shorten(sizing.warning, 400).split("; ")]
    if sizing.lines:
        lines.append("  use these lines:" if sizing.warning else "  these lines would fit them better:")
        # Not indented, since sbatch would take a line that was pasted with its indent for a comment.
        lines += map(shorten, sizing.lines[:_MAX_LINES])
    return [printable(line) for line in lines]


def _outlook(name: str, estimate: Estimate) -> list[str]:
    outcome = shorten(estimate.outcome).lower().replace("_", " ").replace("node fail", "node failure")
    lines = [f"{name}: {chance_text(estimate.risk)} risk of failing; likeliest end: {outcome}"]
    similar = similar_text(estimate.similar, estimate.similar_failed)
    reasons = [reason for reason in estimate.reasons if reason != similar]
    lines += [f"  because {shorten(reason, 200)}" for reason in reasons[:_MAX_REASONS]]
    if estimate.similar:
        lines.append(f"  {similar}")
    short, usual, long = map(format_rounded, estimate.run_time)
    span = f"between {short} and {long}" if estimate.run_time[0] else f"up to {long}"
    lines.append(f"  likely run time: {usual}" + ("" if short == long else f" ({span})"))
    if estimate.at_limit >= _NOTABLE_CHANCE:
        lines[-1] += f"; {chance_text(estimate.at_limit)} chance of reaching its time limit"
    return lines
