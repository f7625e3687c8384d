"""`exporter.checks`: a site's own commands, which are judged by their exit status."""

import re
from typing import Annotated

from pydantic import AfterValidator

from forewarn_common.config.node_sets import Nodes, NodeSet
from forewarn_common.config.schema import PositiveDuration, Section
from forewarn_common.problems import BadValueError
from forewarn_common.text import shorten

MAX_CHECKS = 100
MAX_COMMAND_LENGTH = 16_000


def _name(name: str) -> str:
    if not (name.strip() and name.isprintable() and len(name) <= 64):
        raise BadValueError(f"`{shorten(name)}` cannot name a check", "write up to 64 characters, such as `scratch`")
    return name


def _command(command: str) -> str:
    if not command.strip() or re.search(r"[\0\ud800-\udfff]", command):
        raise BadValueError("this is no command", 'write one for `sh`, such as `"test -w /scratch"`')
    if len(command) > MAX_COMMAND_LENGTH:
        raise BadValueError(f"it is longer than {MAX_COMMAND_LENGTH:,} characters", "put it in a script on the nodes")
    return command


def _some(nodes: NodeSet) -> NodeSet:
    if nodes == NodeSet():
        raise BadValueError("the list is empty, so the check would run nowhere", "leave it out to check every node")
    return nodes


class Check(Section):
    name: Annotated[str, AfterValidator(_name)]
    command: Annotated[str, AfterValidator(_command)]
    nodes: Annotated[Nodes, AfterValidator(_some)] | None = None
    interval: PositiveDuration | None = None
    timeout: PositiveDuration | None = None

    def runs_on(self, node: str, *, is_local: bool) -> bool:
        return self.nodes is None or self.nodes.has(node, is_local=is_local)


def _distinct(checks: tuple[Check, ...]) -> tuple[Check, ...]:
    if len(checks) > MAX_CHECKS:
        raise BadValueError(f"there are more than {MAX_CHECKS} checks", "let one script do the work of several")
    names = [check.name for check in checks]
    if twice := [name for name in names if names.count(name) > 1]:
        raise BadValueError(f"two checks are named `{twice[0]}`", "give each a name of its own")
    return checks


Checks = Annotated[tuple[Check, ...], AfterValidator(_distinct)]
