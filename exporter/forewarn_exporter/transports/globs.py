"""Spelling paths with wildcards for session.sh. No I/O."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

_SPECIAL_TO_SHELL = re.compile(r"[^\w/.,:*?\[\]!\-\x80-\U0010ffff]")
_UP_TO_A_WILDCARD = re.compile(r".*?[*?\[][^/]*")


def words(paths: Iterable[str]) -> str:
    return " ".join("." + _escaped(path) for path in paths)


def walk(files: Iterable[str], process_lists: Iterable[str]) -> str:
    """Return loops that add the files to $paths, and call `process_list` for each list.

    As separate words, the paths of a job's cgroup would each make the shell list the same folders again.
    """
    return "; ".join(_loops(".", files, process_lists, 0))


def _loops(folder: str, files: Iterable[str], lists: Iterable[str], depth: int) -> Iterator[str]:
    (own_files, files_below), (own_lists, lists_below) = _by_first_wildcard(files), _by_first_wildcard(lists)
    if own_files:
        yield "paths=$paths" + "".join(f"$nl{folder}{_escaped(path)}" for path in own_files)
    for path in own_lists:
        yield f"process_list {folder}{_escaped(path)}"
    for glob in files_below | lists_below:
        body = "; ".join(_loops(f'"$d{depth}"', files_below[glob], lists_below[glob], depth + 1))
        yield f"for d{depth} in {folder}{_escaped(glob)}; do {body}; done"


def _by_first_wildcard(paths: Iterable[str]) -> tuple[list[str], dict[str, list[str]]]:
    """Return the paths with no wildcard, and the ends of the others by their starts."""
    plain, ends = [], defaultdict(list)
    for path in paths:
        if start := _UP_TO_A_WILDCARD.match(path):
            ends[start[0]].append(path[start.end() :])
        else:
            plain.append(path)
    return plain, ends


def _escaped(path: str) -> str:
    """Only the wildcards mean anything to the shell."""
    return _SPECIAL_TO_SHELL.sub(r"\\\g<0>", path)
