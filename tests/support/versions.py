"""Programs in two versions: the host's, from Debian 12, and the current ones, from the image of tests/lab/vm-lab."""

import os
from pathlib import Path

from tests.support.markers import slow
from tests.support.processes import lacking, program


def image():
    slow("needs the lab's image")
    folder = os.environ.get("FOREWARN_LAB_IMAGE")
    if not folder or not Path(folder, "root/usr/bin").is_dir():
        lacking("FOREWARN_LAB_IMAGE names no image; `tests/lab/vm-lab build` makes one")
    return Path(folder)


def old(name):
    """Give the argv of the host's program, by Debian's name for it."""
    return [program(name, name.removeprefix("prometheus-"))]


def current(name):
    """Give the argv of the image's program, such as `prometheus` or `promtool`. It uses the image's libraries."""
    root = image() / "root"
    libraries = root / "usr/lib/x86_64-linux-gnu"
    return [str(libraries / "ld-linux-x86-64.so.2"), "--library-path", str(libraries), str(root / "usr/bin" / name)]
