"""The `hint` command."""

import os
import pwd
import sys
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import SplitResult

from forewarn_alerting.hint.client import NoHintError, ask, parse_server
from forewarn_alerting.hint.messages import encode_estimate
from forewarn_alerting.hint.printing import describe
from forewarn_alerting.hint.request import read_request
from forewarn_common.problems import BadValueError, InputError, Problem
from forewarn_common.text import printable

DEFAULT_URL = "http://127.0.0.1:10191"


def hint(sbatch: Sequence[str], url: str | None, config: Path | None, user: str | None, output: str) -> int:
    cluster, job = read_request(sbatch, os.environ, user or _calling_user())
    try:
        estimate = ask(find_alerter(url, config), cluster, job)
    except NoHintError as error:
        print(printable(f"forewarn: {error}"), file=sys.stderr)
    else:
        print(encode_estimate(estimate) if output == "jsonl" else "\n".join(describe(job, estimate)))
    return 0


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
