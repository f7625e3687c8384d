"""Reading the options in a script's #SBATCH lines, as sbatch does."""

import os
import re
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from forewarn_common.files import read_text
from forewarn_common.slurm.sbatch import UNKNOWN, Option, Word, take_options
from forewarn_common.text import shorten

MAX_BYTES = 4 << 20  # Slurm's own default.

_DIRECTIVE = re.compile("#SBATCH|#SLURM")
_PIECE = re.compile(
    r"""(?P<gap>\s+)|(?P<comment>\#)|(?P<bare>(?:\\.?|[^\s\\#"'])+)"""
    r"""|"(?P<double>(?:\\.|[^\\"])*)"|'(?P<single>(?:\\.|[^\\'])*)'|(?P<unclosed>.)""",
    re.ASCII,
)
_ESCAPE = re.compile(r"\\(.?)")


def read_script(path: Path) -> list[Option]:
    if os.path.exists(path) and not os.path.isfile(path):  # noqa: PTH110, PTH113  # Path's raise on some names.
        # Whatever is read from a pipe here would be missing when sbatch reads it.
        raise Word("", str(path)).error("is not a regular file", "save the script to a file")
    text = read_text(path, MAX_BYTES, or_latin_1=True)  # sbatch takes any bytes, and old comments are often Latin-1.
    if not text.strip():
        raise Word("", str(path)).error("is empty", "name a batch script")
    return parse_script(text, str(path))


def parse_script(text: str, file: str) -> list[Option]:
    """Return the options of the job, or of the first component of a heterogeneous one."""
    # As in sbatch, all lines make one list, so a value may stand on the line after its option.
    words = deque(_words(text, file))
    options = take_options(words)
    while words:
        stray = words.popleft()
        if not options or options[-1].name != UNKNOWN or options[-1].value.text:
            raise stray.error(f"`{shorten(stray.text)}` is not an option", "quote a value that has spaces")
        options[-1] = Option(UNKNOWN, stray)
        options += take_options(words)
    return options


def _words(text: str, file: str) -> Iterator[Word]:
    for number, line in enumerate(text.split("\n"), 1):
        if directive := _DIRECTIVE.match(line):
            for word in _split(Word(line[directive.end() :], file, number)):
                if word.text.lower() in ("hetjob", "packjob"):
                    return
                yield word
        elif "\0" in line:
            raise Word(line, file, number).error("this is not text", "name a batch script")
        elif line.strip() and not line.lstrip().startswith("#"):
            return


def _split(line: Word) -> Iterator[Word]:
    """Unlike in a shell, `\\` escapes in any quotes, and `""` or any bare `#` ends the line."""
    parts = []
    for piece in _PIECE.finditer(line.text.lstrip(" \t")):
        kind = piece.lastgroup or ""
        if kind == "unclosed":
            raise line.error(f"the quote {piece[0]} is not closed", "close it, or put `\\` before it")
        if kind not in ("gap", "comment"):
            parts.append(_ESCAPE.sub(r"\1", piece[kind]))
        elif kind == "comment" or not any(parts):
            break
        else:
            yield line._replace(text="".join(parts))
            parts = []
    if any(parts):
        yield line._replace(text="".join(parts))
