"""`exporter.mining`: what a site adds to the evidence of crypto-mining, and what it allows."""

from typing import Annotated

from pydantic import AfterValidator, Field

from forewarn_common.problems import BadValueError
from forewarn_common.regexes import compile_regex
from forewarn_common.schema import OneOrMore, Section
from forewarn_common.text import shorten


def _pattern(text: str) -> str:
    if compile_regex(text).search(""):
        raise BadValueError(f"`{shorten(text)}` needs no text to match", "write some text that must be there")
    return text


Patterns = OneOrMore[Annotated[str, AfterValidator(_pattern)]]
Ports = OneOrMore[Annotated[int, Field(ge=1, le=65535)]]


class MiningConfig(Section):
    patterns: Patterns = ()
    ports: Ports = ()
    allowed_users: OneOrMore[str] = ()
    allowed_programs: OneOrMore[str] = ()
    allowed_ports: Ports = ()
