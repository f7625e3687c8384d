"""Tables from Slurm's commands, in which a user's text may hold any character."""

import secrets
from collections.abc import Iterator

SEPARATOR = "\0"
"""Between the fields of a row. No text in Slurm can hold it."""


def new_delimiter() -> str:
    """Make a delimiter that no user can have put in a job. Slurm would read a leading digit as a width."""
    return f"|{secrets.token_hex(4)}|"


def split_rows(output: str, delimiter: str, width: int) -> Iterator[str]:
    """Split output in which each of `width` fields, the last too, is followed by the delimiter.

    The first field must not be a user's text. Text that belongs to no row comes as a row of its own.
    """
    *pieces, rest = output.replace(delimiter, SEPARATOR).split(f"{SEPARATOR}\n")
    started = ""
    for piece in pieces:
        row = started + piece
        if row.count(SEPARATOR) < width - 1:  # Not a row's end, but a field that starts with a newline.
            started = f"{row}{SEPARATOR}\n"
            continue
        started = ""
        if (noise := row.rfind("\n", 0, row.find(SEPARATOR))) >= 0:
            yield row[:noise]
            row = row[noise + 1 :]
        yield row
    if (started + rest).strip():
        yield started + rest
