"""`exporter.quotas`: where quotas are read from."""

import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, PlainValidator

from forewarn_common.config.addresses import Address, parse_ssh_hosts
from forewarn_common.config.schema import OneOrMore, PositiveDuration, RelativePath, Section, text_of
from forewarn_common.problems import BadValueError
from forewarn_common.text import shorten

MAX_PATH_LENGTH = 250
"""A path becomes a label, and labels are cut short."""


def _folder(path: Path) -> Path:
    path = path.absolute()
    if not str(path).isprintable() or len(str(path)) > MAX_PATH_LENGTH:
        fix = f"write it on one line, in at most {MAX_PATH_LENGTH} characters"
        raise BadValueError(f"{shorten(str(path))!r} cannot be used as a path", fix)
    return path


def _report(path: Path) -> Path:
    if re.search(r"[*?]", str(path)):
        raise BadValueError(f"`{shorten(str(path))}` has a wildcard", "list each report, so that a lost one is noticed")
    return _folder(path)


def _hosts(value: object) -> str | tuple[Address, ...]:
    text = text_of(value)
    if text.lower() == "slurm":
        raise BadValueError(
            "`slurm` names no host here", "name some hosts, or leave `nodes` out to use any polled node"
        )
    return "local" if text.lower() == "local" else tuple(parse_ssh_hosts(text))


class QuotasConfig(Section):
    folders: OneOrMore[Annotated[RelativePath, AfterValidator(_folder)]] = ()
    reports: OneOrMore[Annotated[RelativePath, AfterValidator(_report)]] = ()
    nodes: OneOrMore[Annotated[Literal["local"] | tuple[Address, ...], PlainValidator(_hosts)]] = ()
    max_age: PositiveDuration = 26 * 3600.0
