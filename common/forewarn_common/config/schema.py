"""Checking a YAML document against pydantic models, with errors a user can act on."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    ValidationInfo,
    model_validator,
)
from pydantic_core import ErrorDetails

from forewarn_common.config.yamlfile import Document, Location
from forewarn_common.durations import parse_duration
from forewarn_common.problems import BadValueError, InputError, closest, suggest
from forewarn_common.text import shorten

MAX_PROBLEMS = 100


class Section(BaseModel):
    """A mapping in a user's file. An unknown key is an error, and a key with no value is not set."""

    model_config = ConfigDict(extra="forbid", frozen=True, arbitrary_types_allowed=True)

    @classmethod
    def written_keys(cls) -> dict[str, Any]:
        return {field.alias or name: field.annotation for name, field in cls.model_fields.items()}

    @model_validator(mode="before")
    @classmethod
    def _drop_empty_keys(cls, data: object) -> object:
        if not isinstance(data, dict):
            return data
        known = cls.written_keys()
        return {key: value for key, value in data.items() if value is not None or key not in known}


T = TypeVar("T")
S = TypeVar("S", bound=Section)


def text_of(value: object) -> str:
    """Guard a parser of text against a list or mapping in its place."""
    if not isinstance(value, str):
        raise BadValueError("expected a single value", "write one value, quoted if it starts with [ or {")
    return value


def _positive(seconds: float) -> float:
    if seconds <= 0:
        raise BadValueError("the duration must be more than 0", "write one such as `30s`")
    return seconds


def _beside_document(value: object, info: ValidationInfo) -> Path:
    assert info.context is not None
    try:
        return Path(info.context["folder"], Path(text_of(value)).expanduser())
    except RuntimeError:
        raise BadValueError(f"`{value}` names no known home folder", "write the full path") from None


def label_name(name: str) -> str:
    if not re.fullmatch(r"(?!__name__$)[A-Za-z_][A-Za-z0-9_]*", name):
        raise BadValueError(f"`{shorten(name)}` cannot be a name", "use letters, digits and _, and no digit first")
    return name


Duration = Annotated[float, BeforeValidator(lambda value: parse_duration(text_of(value)))]
PositiveDuration = Annotated[Duration, AfterValidator(_positive)]
RelativePath = Annotated[Path, BeforeValidator(_beside_document)]
OneOrMore = Annotated[tuple[T, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
LabelName = Annotated[str, AfterValidator(label_name)]
Text = Annotated[str, BeforeValidator(lambda value: "" if value is None else value)]
Texts = dict[LabelName, Text]
"""Labels or annotations."""


def validate(document: Document, model: type[S], **context: object) -> S:
    """Build `model` from the document, or raise InputError with all that is wrong."""
    data = {} if document.data is None else document.data
    try:
        return model.model_validate(data, context={"folder": Path(document.file).parent, **context})
    except ValidationError as error:
        problems = [
            document.problem(details["loc"], *_explain(details, model)) for details in error.errors()[:MAX_PROBLEMS]
        ]
        raise InputError(*sorted(problems, key=lambda problem: problem.line or 0)) from None


def _explain(details: ErrorDetails, model: type[Section]) -> tuple[str, str]:
    location, kind = details["loc"], details["type"]
    key = next((shorten(part) for part in reversed(location) if isinstance(part, str) and part != "[key]"), "")
    subject = f"`{key}`" if key else "the file"
    error = details.get("ctx", {}).get("error")
    if isinstance(error, BadValueError):
        names_a_key = bool(location) and isinstance(location[-1], str)
        return f"{key}: {error.cause}" if names_a_key else error.cause, error.fix
    if kind == "extra_forbidden":
        return f"unknown key {subject}", _fix_unknown_key(key, _section_at(model, location[:-1]), model)
    if kind == "missing":
        return f"{subject} is missing", f"add `{key}:` with a value"
    if kind in ("model_type", "dict_type"):
        known = list(_section_at(model, location).written_keys()) if kind == "model_type" else ["name"]
        return f"{subject} must hold keys and values", f"write lines such as `{known[0]}: ...`"
    if kind in ("tuple_type", "list_type"):
        return f"{subject} must be a list", "start each item with `- `"
    if kind == "string_type":
        return f"{subject} must be text", "write one value, quoted if it starts with [ or {"
    found = shorten(str(details["input"]))
    if kind in ("float_parsing", "float_type", "finite_number"):
        return f"{subject} must be a number, not `{found}`", "write it like `0.9`, with no unit or comma"
    if kind == "too_short":
        return f"{subject} is empty", "give it a value, or leave the key out"
    if not details["msg"].startswith("Input should be "):
        return (
            f"{subject} cannot be `{found}`: {shorten(details['msg'].removeprefix('Value error, '), 200)}",
            "correct it",
        )
    expected = details["msg"].removeprefix("Input should be ").partition(", unable")[0]
    return f"{subject} cannot be `{found}`", f"make it {expected}"


def _fix_unknown_key(key: str, section: type[Section], root: type[Section]) -> str:
    if not closest(key, section.written_keys()):
        homes = [f"under `{name}`" for name, other in _subsections(root) if key in other.written_keys()]
        if key in root.written_keys():
            homes.append("at the top level")
        if homes:
            return f"check the indentation: `{key}` belongs {' or '.join(homes)}"
    return suggest(key, section.written_keys())


def _section_in(annotation: Any) -> type[Section] | None:
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return annotation
    return next(filter(None, map(_section_in, get_args(annotation))), None)


def _section_at(section: type[Section], location: Location) -> type[Section]:
    for part in location:
        if isinstance(part, str):
            section = _section_in(section.written_keys().get(part)) or section
    return section


def _subsections(section: type[Section]) -> Iterator[tuple[str, type[Section]]]:
    for name, annotation in section.written_keys().items():
        if child := _section_in(annotation):
            yield name, child
            yield from _subsections(child)
