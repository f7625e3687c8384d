"""Programs in two versions: the host's, from Debian 12, and the current ones, from the image of tests/lab/vm-lab."""

import os
import re
from pathlib import Path

import pytest

from tests.support.markers import slow
from tests.support.processes import REPOSITORY, lacking, program

VM_LAB = REPOSITORY / "tests/lab/vm-lab"


def image():
    slow("needs the lab's image")
    folder = os.environ.get("FOREWARN_LAB_IMAGE")
    if not folder or not Path(folder, "disk").exists():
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


RELEASES = {
    "slurm": {old: "22.05", current: "26.05"},
    "prometheus": {old: "2", current: "3"},
    "alertmanager": {old: "0.25", current: "0.33"},
    "node_exporter": {old: "1.5", current: "1.11"},
}


def params(name, versions=(old, current)):
    """Give parameters for a test or fixture, with ids such as `slurm-26.05`."""
    return [pytest.param(version, id=f"{name}-{RELEASES[name][version]}") for version in versions]


def release_in(text):
    return tuple(map(int, re.search(r"\d+(\.\d+)*", text)[0].split(".")))


def assert_release(name, version, text):
    """Check what a running program says that its version is. Debian's testing suite moves on, so it may be later."""
    named = release_in(RELEASES[name][version])
    found = release_in(text)[: len(named)]
    if version is current:
        assert found >= named, f"{name} is {text}"
    elif os.environ.get("CI"):  # Elsewhere, the host may have any release.
        assert found == named, f"{name} is {text}"
