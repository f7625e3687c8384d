"""`exporter.kernel_log`: the patterns by which lines of the kernel's log are recognised, and their classes."""

from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, Field, model_validator

from forewarn_common.config.regexes import compile_regex
from forewarn_common.config.schema import Section, validate
from forewarn_common.config.yamlfile import read_yaml
from forewarn_common.problems import BadValueError, suggest
from forewarn_common.text import shorten

XID = "xid"
MAX_PATTERNS = 50

LineClass = Literal["fault", "network", "application", "none"]
XidClass = Literal["application", "none", "reset", "restart", "nvlink", "inspect"]

_GROUPS = ("device", "code", "pid", "cgroup")
_PROCESS_NAME_LENGTH = 15
# When a program crashes, the kernel's line starts with the process's name, and goes on to the name of its file.
_CRASH = "{}[4242]: segfault at 0 ip 00005581d1a2b3c4 sp 00007ffc0a1b2c30 error 4 in {}[5581d1a2b000+1000]"


def _name(text: str) -> str:
    if not (text.isprintable() and 0 < len(text) <= 60):
        raise BadValueError(f"`{shorten(text)}` cannot be a name", "write a few words, such as `GPFS unmount`")
    return text


def _words(text: str) -> str:
    if not (text.isascii() and text.isprintable() and len(text.strip()) >= 4) or {'"', "\\"} & set(text):
        fix = 'write four or more of the characters that the line always has, in ASCII and without " or \\'
        raise BadValueError(f"`{shorten(text)}` cannot be searched for", fix)
    return text


def _regex(text: str) -> str:
    if others := sorted(compile_regex(text, dot_matches_newline=True).groupindex.keys() - _GROUPS):
        raise BadValueError(f"the group `{shorten(others[0])}` would not be read", suggest(others[0], _GROUPS))
    return text


class Pattern(Section):
    name: Annotated[str, AfterValidator(_name)]
    kind: Annotated[str, AfterValidator(_name)] = "other"
    class_: LineClass | None = Field(None, alias="class")
    """Left out, it is `fault`, or for an Xid that of its code."""
    contains: Annotated[str, AfterValidator(_words)]
    """The node sends only the lines that have this text."""
    regex: Annotated[str, AfterValidator(_regex)]
    example: str
    code: int | None = None
    """For a line that stands for a code, but does not give it."""

    def match(self, line: str) -> Any:
        """Match from the start of the line, since users choose some of what comes later."""
        return self.contains in line and compile_regex(self.regex, dot_matches_newline=True).match(line)

    @model_validator(mode="after")
    def _matches_only_the_kernels_words(self) -> Self:
        if self.contains not in self.example:
            raise BadValueError(f"the example of `{self.name}` lacks `{shorten(self.contains)}`", "correct `contains`")
        if not self.match(self.example):
            fix = "copy the line from `journalctl -k -o cat`, and write `regex` to match from its first character"
            raise BadValueError(f"the regex of `{self.name}` does not match its example", fix)
        if self.kind == XID and self.class_ not in (None, *get_args(XidClass)):
            raise BadValueError(f"an Xid cannot have the class `{self.class_}`", "set its class under `xids`")
        for length in range(_PROCESS_NAME_LENGTH + 1):
            if self.match(_CRASH.format(self.example[:length], self.example)):
                fix = f"spell out more than the line's first {_PROCESS_NAME_LENGTH} characters before any `.*`"
                raise BadValueError(f"a user could forge `{self.name}` with the name of a program", fix)
        return self


class _Bundled(Section):
    patterns: tuple[Pattern, ...]
    xids: dict[XidClass, tuple[int, ...]]


@cache
def _bundled() -> _Bundled:
    return validate(read_yaml(Path(__file__).with_name("kernel_patterns.yml")), _Bundled)


def _bundled_name(name: str) -> str:
    if name not in (names := sorted({pattern.name for pattern in _bundled().patterns if pattern.kind != XID})):
        raise BadValueError(f"no bundled pattern is called `{shorten(name)}`", suggest(name, names))
    return name


def _few(patterns: tuple[Pattern, ...]) -> tuple[Pattern, ...]:
    if len(patterns) > MAX_PATTERNS:
        raise BadValueError(f"there are more than {MAX_PATTERNS}", "join those that contain the same words")
    return patterns


class KernelLogConfig(Section):
    patterns: Annotated[tuple[Pattern, ...], AfterValidator(_few)] = ()
    classes: dict[Annotated[str, AfterValidator(_bundled_name)], LineClass] = Field(default_factory=dict)
    xids: dict[int, XidClass] = Field(default_factory=dict)

    def all_patterns(self) -> tuple[Pattern, ...]:
        """The first that matches a line counts, so the site's come first."""
        return (*self.patterns, *_bundled().patterns)

    def class_of(self, pattern: Pattern, code: int | None) -> str:
        if pattern.kind != XID:
            return self.classes.get(pattern.name) or pattern.class_ or "fault"
        bundled = (name for name, codes in _bundled().xids.items() if code in codes)
        return pattern.class_ or self.xids.get(code or 0) or next(bundled, "none")
