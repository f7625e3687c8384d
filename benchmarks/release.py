"""Release 0.1.0, unpacked from git, as a peer for today's code."""

import os
import subprocess
import sys

from tests.support.processes import REPOSITORY

COMMIT = "597130d"
PACKAGES = ("alerting", "cli", "common", "exporter", "insights")


def unpack_release(folder):
    """Unpack it into a new folder. Give the argv and the environment that run its `forewarn` command."""
    folder.mkdir()
    archive = subprocess.check_output(["git", "-C", REPOSITORY, "archive", COMMIT, *PACKAGES, "rules", "grafana"])
    subprocess.run(["tar", "-xC", folder], input=archive, check=True)
    path = os.pathsep.join(str(folder / package) for package in PACKAGES)
    return [sys.executable, "-m", "forewarn"], os.environ | {"PYTHONPATH": path}
