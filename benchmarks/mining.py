"""The mining model on programs that it was not trained on, and the time to an alert at the default intervals."""

import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import yaml

from benchmarks.measuring import report, scratch_folder
from forewarn_alerting.jobs.sampling.from_file import read_jobs
from forewarn_alerting.models.mining.features import CPUS, jobs_of
from forewarn_alerting.models.mining.model import ALIKE, MiningModel
from forewarn_alerting.models.mining.train import PORTABLE, baseline_rates, fit, is_miner, rates, windows_of
from tests.support.exposition import Scrape
from tests.support.monitoring import alertmanager, webhook
from tests.support.processes import FOREWARN, fetch, free_port, running, wait_for
from tests.support.slurm import as_user, slurm_lab
from tests.support.stand_ins_in_lab import ALERT, scene

TRACES = Path(__file__).with_name("traces")
TARGET = 300
LATE = 90


def behaviour():
    """Each fold leaves out one kind of stand-in and a fifth of the applications."""
    jobs = [job for name in ("stand_ins", "applications") for job in jobs_of(read_jobs(TRACES / f"{name}.csv.gz"))]
    hashes, applications = (sorted({job.label for job in jobs if is_miner(job) == kind}) for kind in (True, False))
    by_label, windows, are_miners, scores = defaultdict(list), [], [], []
    for fold, name in enumerate(hashes):
        left_out = {name, *applications[fold :: len(hashes)]}
        model = MiningModel(fit([job for job in jobs if job.label not in left_out], PORTABLE))
        for job in (job for job in jobs if job.label in left_out):
            own, truth = windows_of([job], seed=int(job.id))
            by_label[job.label].append(likeness := model.likeness(own))
            windows += own
            are_miners += truth.tolist()
            scores += likeness.tolist()
    results = {
        "Boosted trees": rates(np.array(scores), ALIKE, np.array(are_miners)),
        "Baseline, a steady CPU": baseline_rates(windows, np.array(are_miners), CPUS),
    }
    for name, (found, mistaken, auc) in results.items():
        report(f"{name}: stretches of stand-ins found", 100 * found, "%")
        report(f"{name}: stretches of real applications mistaken", 100 * mistaken, "%")
        report(f"{name}: AUC", auc)
    for label, likeness in sorted(by_label.items()):
        report(f"Like a miner: {label}", 100 * np.mean(np.concatenate(likeness) >= ALIKE), "%")


def time_to_alert():
    with (
        slurm_lab() as lab,
        scratch_folder() as folder,
        scene(lab, LATE + TARGET + 30) as jobs,
        webhook() as hook,
        alertmanager(folder, hook) as url,
    ):
        exporter, config = f"127.0.0.1:{free_port()}", lab.folder / "forewarn.yml"
        alerter = {"listen": f"127.0.0.1:{free_port()}", "data_dir": str(folder), "alertmanagers": url}
        settings = {"exporter": {"listen": exporter}, "alerter": alerter | {"exporters": f"http://{exporter}"}}
        config.write_text(yaml.safe_dump(settings))
        with (
            running([*as_user(lab, "daemon"), "exporter", "--config", config], folder / "exporter.log"),
            running([FOREWARN, "alerter", "--config", config], folder / "alerter.log"),
        ):
            for address in (exporter, alerter["listen"]):
                wait_for(lambda address=address: fetch(f"http://{address}/-/ready"), address)
            began, innocents = time.monotonic(), jobs.innocents()
            wanted = {name: (began, {"job_id": job_id}) for name, job_id in jobs.miners().items()}
            # It needs a fifth of a CPU to be noticed, so it goes first.
            first = ["sh", "-c", 'echo -15 >/proc/self/autogroup; exec nice -n -15 "$@"', "sh"]
            jobs.stray(folder / "stray.log", first)
            wanted["outside any job"], took = (began, {"uid": "61003"}), {}
            while (now := time.monotonic()) < began + LATE + TARGET:
                if now > began + LATE and "among its user's innocent jobs" not in wanted:
                    wanted["among its user's innocent jobs"] = now, {"job_id": jobs.late_miner()}
                took = {
                    n: now - at for n, (at, labels) in wanted.items() if hook.seen("firing", ALERT, **labels)
                } | took
                time.sleep(1)
            used = Scrape(fetch(f"http://{exporter}/metrics")).by("hpc_job_cpu_seconds_total", "job_id")
        pages = hook.seen("firing", ALERT)
    wrong = [page for page in pages if not any(own.items() <= page["labels"].items() for _, own in wanted.values())]
    met = [report(f"Time to an alert: {name}", took.get(name, np.inf), "s", TARGET) for name in wanted]
    report("CPU time of the least busy innocent job", min(used[job_id] for job_id in innocents.values()), "s")
    return all([*met, report(f"Other alerts, with {len(innocents)} innocent jobs", len(wrong), "", 0)])


def run():
    behaviour()
    return time_to_alert()
