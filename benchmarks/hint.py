"""What `forewarn hint` adds to a submission, beside Python's own start. The models' time is not in it."""

import os
import statistics
import subprocess
import sys
import time

from benchmarks.measuring import report, scratch_folder
from forewarn_common.config.settings import load_config
from tests.support.hints import hint_server
from tests.support.processes import FOREWARN

ROUNDS = 21


def seconds(env, *argv):
    started = time.perf_counter()
    subprocess.run(argv, check=True, env=env, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


def run():
    with scratch_folder() as folder:
        script, config = folder / "job.sh", folder / "config.yml"
        script.write_text("#!/bin/sh\n#SBATCH --time=2:00:00 --mem=4G -N 2\nsrun simulate\n")
        config.write_text("alerter: {listen: '127.0.0.1:0'}")
        # An installed package has its bytecode, which a checkout may lack.
        env = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder / "bytecode")}
        with hint_server(load_config(config)) as server:
            pairs = [
                (
                    seconds(env, FOREWARN, "hint", "--url", server.url, script),
                    seconds(env, sys.executable, "-c", "pass"),
                )
                for _ in range(ROUNDS)
            ]
    assert len(server.asked) == ROUNDS
    ours, floor = map(statistics.median, zip(*pairs, strict=True))
    report("Hint: start to exit", ours * 1000, "ms")
    report("Hint: python -c pass", floor * 1000, "ms")
    return report("Hint: over python -c pass", ours / floor, "x", 8)
