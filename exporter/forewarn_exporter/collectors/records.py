"""Tables from Slurm's commands, in which a user's text may hold any character."""

import secrets
from collections.abc import Iterator


def new_delimiter() -> str:
    """Make a delimiter that no user can have put in a job. Slurm would read a leading digit as a width."""
    return f"|{secrets.token_hex(4)}|"


def split_records(output: str, delimiter: str, width: int) -> Iterator[list[str]]:
    """Split output in which each of `width` fields, the last too, is followed by the delimiter.

    A field may hold newlines, so records are found by counting. Text left over comes as a short record.
    """
    fields = output.split(delimiter)
    for start in range(0, len(fields), width):
        record = fields[start : start + width]
        # The first field is never a user's text. Lines before it are a warning that Slurm printed.
        noise, _, record[0] = record[0].rpartition("\n")
        if noise.strip():
            yield [noise.strip()]
        if record != [""]:
            yield record
