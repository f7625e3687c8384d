"""The drill of a quiet day, on a larger cluster and for just over a week, so that the models get trained."""

from pathlib import Path

from benchmarks.measuring import report
from drills import runner
from drills.drill import load_drill


def run():
    with runner.simulator() as pool:
        outcome = pool.submit(runner.run, load_drill(Path(__file__).with_suffix(".yml"))).result()
    for fault in outcome.faults:
        print(fault)
    report("A quiet week: CPU to simulate it", outcome.cpu_seconds, "s")
    return report("A quiet week: alerts that somebody was told of", len(outcome.faults), "", 0)
