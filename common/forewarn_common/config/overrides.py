"""The config's changes to rules, under `alerter.overrides`."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field, FiniteFloat, PlainValidator, TypeAdapter

from forewarn_common.config.regexes import compile_regex
from forewarn_common.config.schema import Duration, LabelName, PositiveDuration, Section, Texts, text_of
from forewarn_common.problems import BadValueError
from forewarn_common.text import shorten

_WILDCARD = re.compile(r"^\*|(?<=[\w/-])(?<!\\.)\*(?=$|\|)")


def _pattern(text: str) -> str:
    if not text:
        raise BadValueError("the pattern is empty, and would match nothing", 'write a regular expression, as in "g1.*"')
    # `gpu*` is a valid regular expression, but matches `gp` and not `gpu1`.
    if _WILDCARD.search(text):
        fix = f"write `.*` for any text, as in `{shorten(_WILDCARD.sub('.*', text))}`"
        raise BadValueError(f"`{shorten(text)}` has a shell's wildcard, but must be a regular expression", fix)
    compile_regex(text)
    return text


def _one_text(value: object) -> str:
    if isinstance(value, list):
        raise BadValueError("expected one regular expression, not a list", 'join the choices with |, as in "a|b"')
    return text_of("" if value is None else value)


def _no_hostlist(match: dict[str, str]) -> dict[str, str]:
    """`n[01-16]` and `n1,n2` are valid regular expressions, but not for the nodes that were meant."""
    if re.search(r"\[[\d,-]*(\d\d-\d|\d-\d\d|\d,\d)|,[A-Za-z]", match.get("node", "")):
        raise BadValueError("`node` takes a regular expression, not a hostlist", 'write n[01-16] as "n(0[1-9]|1[0-6])"')
    return match


Pattern = Annotated[str, PlainValidator(_one_text), AfterValidator(_pattern)]


class RuleOverride(Section):
    enabled: bool = True
    match: Annotated[dict[LabelName, Pattern], AfterValidator(_no_hostlist)] = Field(default_factory=dict)
    threshold: FiniteFloat | None = None
    within: PositiveDuration | None = None
    hold: Duration | None = Field(None, alias="for")
    labels: Texts = Field(default_factory=dict)
    annotations: Texts = Field(default_factory=dict)


_LIST = TypeAdapter(tuple[RuleOverride, ...])


def _one_or_list(value: object) -> RuleOverride | tuple[RuleOverride, ...]:
    """Keep the shape that was written, so that a mistake's place leads to its line."""
    return _LIST.validate_python(value) if isinstance(value, list) else RuleOverride.model_validate(value)


RuleOverrides = Annotated[RuleOverride | tuple[RuleOverride, ...], PlainValidator(_one_or_list)]
