"""Twenty minutes in the Slurm lab, with jobs coming and going: each fault in turn, then a stretch with no restart.

One alerter reads Prometheus and has the faults of its own. Another has the embedded source, and only a stepped clock.
An alerter prunes its store every hour and at each reload. Both are reloaded at each sample of the last stretch, so
that a retention of minutes can be seen to hold. `python -m benchmarks.soak MINUTES` sets another length.
"""

import signal
import statistics
import sys
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from itertools import groupby

from benchmarks.measuring import report, scratch_folder
from benchmarks.soak_site import INTERVAL, STEADY, Soak, number
from tests.support.processes import wait_for

JOB_EVERY, SAMPLES = 3, 24
FAULTY_SHARE, SETTLING_SHARE, MEASURED_SHARE = 0.15, 0.1, 0.4
# How much higher the last third of the samples may be than the first. Counts move with the jobs of the moment.
GROWTH = {"MiB": 1.05, "files": 1.2, "series": 1.1, "KiB": 1.25, "rows": 1.25}


@contextmanager
def churn(lab):
    """Submit short jobs that mostly succeed. Yields the time of each that Slurm took, by its id."""
    submitted, is_over = {}, threading.Event()

    def submit():
        while not is_over.wait(JOB_EVERY):
            script = f"sleep 8; exit {int(len(submitted) % 7 == 0)}"
            with suppress(AssertionError):  # slurmctld is away.
                job = lab.submit(script, "--mem=50", "-o", "/dev/null", user=("alice", "bob")[len(submitted) % 2])
                submitted[int(job)] = time.time()

    (thread := threading.Thread(target=submit)).start()
    try:
        yield submitted
    finally:
        is_over.set()
        thread.join()


def show(started, what, sample):
    parts = groupby(sorted(sample.items()), key=lambda item: item[0][0])
    figures = "; ".join(f"{name} " + " ".join(f"{v:.0f} {unit}" for (_, unit), v in part) for name, part in parts)
    print(f"{time.monotonic() - started:5.0f} s  {what:<21} {figures}", flush=True)


def pruned_samples(soak, count, seconds):
    for _ in range(count):
        soak.alerter.send(signal.SIGHUP)
        soak.embedded.send(signal.SIGHUP)
        time.sleep(seconds / count)
        yield soak.sample()


def is_flat(before_faults, samples):
    met, third = [], len(samples) // 3
    for name, unit in samples[0]:
        first, last = (statistics.median(s[name, unit] for s in part) for part in (samples[:third], samples[-third:]))
        met.append(report(f"{name}, {unit}: from {first:.0f} to {last:.0f}", last / first, "x", GROWTH[unit]))
        if unit == "files":
            first = before_faults[name, unit]
            met.append(report(f"{name}, {unit}: {first} before any fault", last / first, "x", GROWTH[unit]))
    return all(met)


def is_whole(soak, submitted, oldest_allowed, retention):
    now, met = time.time(), []
    over = {job for job, at in submitted.copy().items() if now - at > 60}
    for name, store in soak.stores.items():
        age = now - number(store, "SELECT min(end) FROM jobs")
        met.append(report(f"{name}, oldest job's age, with a retention of {retention} s", age, "s", oldest_allowed))
        unseen = over.difference(soak.recorded[name])
        met.append(report(f"{name}, of {len(over)} jobs, never seen to end", len(unseen), "", 0))
    met.append(report("jobs that left a store before their time", len(soak.lost), "", 0))
    names = [rule["alert"] for rule in STEADY]
    ends = sum(len(soak.hook.seen("resolved", name)) + soak.embedded.output.count(f"RESOLVED {name}") for name in names)
    logs = soak.alerter.output + soak.embedded.output + soak.exporter.output
    met.append(report("false ends of the alerts that held throughout", ends, "", 0))
    return all([*met, bool(over), report("tracebacks", logs.count("Traceback"), "", 0)])


def run(minutes: float = 20) -> bool:
    seconds, started = 60 * minutes, time.monotonic()
    retention = max(round(SETTLING_SHARE * seconds), 20)
    with scratch_folder() as folder, ExitStack() as stack:
        soak = Soak(stack, folder, retention)
        submitted, faults = stack.enter_context(churn(soak.lab)), soak.faults()
        wait_for(soak.is_well, "the start", 120)
        show(started, "no fault yet", before_faults := soak.sample())
        for name, fault in faults.items():
            with fault():
                time.sleep(FAULTY_SHARE * seconds / len(faults))
            wait_for(soak.is_well, f"recovery from: {name}", 120)
            show(started, name, soak.sample())
        for sample in pruned_samples(soak, SAMPLES // 4, retention):
            show(started, "settling", sample)
        samples, rest = [], max(MEASURED_SHARE * seconds, seconds - (time.monotonic() - started))
        for sample in pruned_samples(soak, SAMPLES, rest):
            show(started, "no fault", sample)
            samples.append(sample)
        since_pruning = rest / SAMPLES + 3 * INTERVAL
        return all([is_flat(before_faults, samples), is_whole(soak, submitted, retention + since_pruning, retention)])


if __name__ == "__main__":
    sys.exit(0 if run(*map(float, sys.argv[1:2])) else 1)
