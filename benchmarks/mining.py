"""The mining model on programs that it was not trained on, synthetic traffic, and the time to an alert."""

import itertools
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import yaml

from benchmarks.measuring import report, scratch_folder
from drills.events.traffic import Conversation
from forewarn_alerting.inference import read_model
from forewarn_alerting.jobs.sampling.from_file import read_jobs
from forewarn_alerting.models.files import shipped_path
from forewarn_alerting.models.mining.features import (
    CPUS,
    GPU,
    MEMORY,
    MIN_CPUS,
    READ,
    WINDOW_SAMPLES,
    WRITTEN,
    jobs_of,
    load_of,
)
from forewarn_alerting.models.mining.model import ALIKE, MiningModel
from forewarn_alerting.models.mining.train import MAX_MISTAKEN, baseline_rates, fit, is_miner, rates, windows_of
from forewarn_exporter.mining.traffic import Traffic, read_clients
from forewarn_exporter.mining.workload import LASTING
from tests.support.exposition import Scrape
from tests.support.monitoring import alertmanager, webhook
from tests.support.processes import FOREWARN, fetch, free_port, running, wait_for
from tests.support.slurm import as_user, slurm_lab
from tests.support.stand_ins_in_lab import ALERT, scene
from tools.train_mining_model import SERIES

TRACES = Path(__file__).with_name("traces")
TARGET = 300
LATE = 90
CONVERSATIONS = {
    "a pool, work every 30 s, a share every 30 s": {"told_every": "30s", "asks_every": "30s"},
    "a pool, work every 2 s, a share every 15 s": {"told_every": "2s", "asks_every": "15s"},
    "a pool, work every 2 minutes, a share every 15 s": {"told_every": "2m", "asks_every": "15s"},
    "a pool, work every minute, a share every 3 s": {"told_every": "1m", "asks_every": "3s"},
    "a licence server": {"asks_every": "2m", "question_bytes": 147, "answer_bytes": 147},
    "an experiment tracker": {"asks_every": "15s", "question_bytes": 2000, "answer_bytes": 400, "answers_after": "1s"},
    "a slow database": {"asks_every": "1m", "question_bytes": 150, "answer_bytes": 5000, "answers_after": "8s"},
    "a queue that hands out tasks and says when others end": {"asks_every": "2m", "told_every": "2m"},
}


def behaviour():
    """Each fold leaves out one kind of stand-in and a fifth of the applications."""
    jobs = [job for name in ("stand_ins", "applications") for job in jobs_of(read_jobs(TRACES / f"{name}.csv.gz"))]
    hashes, applications = (sorted({job.label for job in jobs if is_miner(job) == kind}) for kind in (True, False))
    by_label, windows, are_miners, scores = defaultdict(list), [], [], []
    for fold, name in enumerate(hashes):
        left_out = {name, *applications[fold :: len(hashes)]}
        model = MiningModel(fit([job for job in jobs if job.label not in left_out], SERIES))
        for job in (job for job in jobs if job.label in left_out):
            own, truth = windows_of([job], seed=int(job.id))
            by_label[job.label].append(likeness := model.likeness(own))
            windows += own
            are_miners += truth.tolist()
            scores += likeness.tolist()
    are_miners = np.array(are_miners)
    results = {
        "Boosted trees": (trees := rates(np.array(scores), ALIKE, are_miners)),
        "Baseline, a steady CPU": baseline_rates(windows, are_miners, CPUS),
        "Plain rule, a busy CPU": rates(np.array([load_of(window) for window in windows]), MIN_CPUS, are_miners),
    }
    for name, (found, mistaken, auc) in results.items():
        report(f"{name}: stretches of stand-ins found", 100 * found, "%")
        report(f"{name}: stretches of real applications mistaken", 100 * mistaken, "%")
        report(f"{name}: AUC", auc)
    for label, likeness in sorted(by_label.items()):
        report(f"Like a miner: {label}", 100 * np.mean(np.concatenate(likeness) >= ALIKE), "%")
    shipped = read_model(shipped_path("mining"), MiningModel)
    on_gpus = shipped.likeness(list(gpu_loads()))
    report(f"Synthetic GPU loads that are unknown, of {len(on_gpus)}", 100 * np.isnan(on_gpus).mean(), "%")
    return all(
        [
            report("Synthetic GPU loads mistaken", 100 * np.mean(on_gpus >= ALIKE), "%", 100 * MAX_MISTAKEN),
            report("Stretches of real applications mistaken", 100 * trees.mistaken, "%", 100 * MAX_MISTAKEN),
            report(
                "The shipped model has a weight that does not fit", shipped.card.has_weight != trees.earn_weight, "", 0
            ),
        ]
    )


def gpu_loads():
    """Yield synthetic stretches of serving and of training, alone and beside a stand-in's other series."""
    random, beside = np.random.default_rng(0), {CPUS: 0.5, MEMORY: 7.4e6, READ: 0, WRITTEN: 0}
    for level, _ in itertools.product(np.linspace(0.1, 1, 10), range(10)):
        serving = level * random.lognormal(0, random.uniform(0.02, 0.6), WINDOW_SAMPLES)
        training = level * np.where(random.random(WINDOW_SAMPLES) < 0.1, 0.2, 1)  # It pauses for checkpoints.
        for load in (serving, training):
            yield {GPU: np.minimum(load, 1)}
            yield {GPU: np.minimum(load, 1)} | {name: np.full(WINDOW_SAMPLES, value) for name, value in beside.items()}


def traffic():
    """Follow synthetic conversations of jobs that only compute, as the exporter does by default."""
    for name, settings in CONVERSATIONS.items():
        conversation, minutes = Conversation(server="8.1.2.3:443", **settings), []
        for inode in range(1, 51):
            seen = Traffic(LASTING / 2)
            for now in range(int(LASTING / 4), 4 * 3600, 120):
                seen.update(read_clients(conversation.socket(now, 1000, inode), ()), now)
                if now >= LASTING and seen.like_a_pools():
                    minutes.append(now / 60)
                    break
        report(f"Flagged within 4 hours: {name}", 2 * len(minutes), "%")
        if minutes:
            report("  after a median of", np.median(minutes), "minutes")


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
    is_met = behaviour()
    traffic()
    return time_to_alert() and is_met
