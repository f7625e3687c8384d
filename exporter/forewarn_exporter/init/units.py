"""The bundled units, with this installation's paths in them."""

import re
import stat
import sys
from collections.abc import Iterator
from pathlib import Path

ACCOUNT = "forewarn"

_EXEC_START = re.compile(r"^ExecStart=/usr/bin/env forewarn (\w+) .*", re.MULTILINE)


def own_command() -> list[str]:
    """Return words that start this installation, whatever PATH is."""
    script = Path(sys.argv[0]).absolute()
    return [str(script)] if script.name == "forewarn" else [sys.executable, "-P", "-m", "forewarn"]


def units(command: list[str], config: Path) -> dict[str, str]:
    def exec_start(match: re.Match[str]) -> str:
        # systemd expands variables in the arguments, but not in the program's path.
        arguments = [word.replace("$", "$$") for word in (*command[1:], match[1], "--config", str(config))]
        return "ExecStart=" + " ".join(map(_quoted, (command[0], *arguments)))

    here = Path(__file__).parent
    # A wheel has them inside the package. A checkout has them at the top.
    folder = here / "systemd" if (here / "systemd").is_dir() else here.parents[2] / "systemd"
    return {file.name: _EXEC_START.sub(exec_start, file.read_text()) for file in sorted(folder.glob("*.service"))}


def obstacles(*paths: Path) -> Iterator[str]:
    """Say why the units might not reach these files."""
    for path in paths:
        folders = [*reversed(path.parents), *reversed(path.resolve().parents)]
        if any(path.is_relative_to(folder) for folder in ("/tmp", "/var/tmp")):
            yield f"{path} is in a temporary folder, which the alerter's unit hides"
        elif closed := next(filter(_is_closed, folders), None):
            yield f"check that the account {ACCOUNT} may enter {closed}, which is on the way to {path}"


def _is_closed(folder: Path) -> bool:
    return not folder.stat().st_mode & stat.S_IXOTH


def _quoted(word: str) -> str:
    word = word.replace("%", "%%")
    return word if re.fullmatch(r"[\w/.%$+-]+", word) else '"' + re.sub(r'(["\\])', r"\\\1", word) + '"'
