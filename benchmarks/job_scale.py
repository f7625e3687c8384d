"""Import, evaluation and a live round, with 100,000 and 1,000,000 synthetic jobs of history."""

import statistics
import time

from benchmarks.measuring import cost_of, report, scratch_folder
from forewarn_alerting.models.job_risk.model import ModelFolder
from forewarn_alerting.models.job_risk.scoring import score_round, track_records
from forewarn_alerting.store.store import FILE_NAME, open_store
from forewarn_common.config.settings import JobRiskConfig
from tests.support.histories import DAY, START, as_of, record, synthetic_jobs
from tests.support.processes import FOREWARN

SIZES = (100_000, 1_000_000)
USERS, JOBS_A_DAY, ROUNDS = 200, 3000, 7
HEADER = "JobIDRaw|Submit|State|User|Account|Partition|JobName|Start|End|TimelimitRaw|ReqCPUS|NodeList\n"


def write_history(path, count):
    with path.open("w") as file:
        file.write(HEADER)
        for job in synthetic_jobs(count, users=USERS, jobs_a_day=JOBS_A_DAY, start=START - count // JOBS_A_DAY * DAY):
            request = int(job.time_limit / 60), job.cpus, job.nodes
            print(*job[:6], job.name, job.start, job.end, *request, sep="|", file=file)


def round_seconds(small_folder, large_folder):
    """Both histories are followed by the same busy days. Their rounds take turns, as the machine's speed drifts."""
    day = list(synthetic_jobs(5 * JOBS_A_DAY, users=USERS, jobs_a_day=2 * JOBS_A_DAY, seed=1, start=START + 3 * DAY))
    now, settings, models = day[-1].submit, JobRiskConfig(), ModelFolder(small_folder).current()

    def live_round(opened):
        outlooks = score_round(opened, models, settings, now).outlooks
        track_records(opened, settings.failure_states, 0.8)
        return outlooks["job-failure"]

    def seconds(opened):
        started = time.process_time()
        live_round(opened)
        return time.process_time() - started

    with open_store(small_folder) as small, open_store(large_folder) as large:
        for opened in (small, large):
            record(opened, (job._replace(job_id=job.job_id + 10**7) for job in as_of(day, now)))
        pairs = [(seconds(small), seconds(large)) for _ in range(ROUNDS)]
        report("Jobs: scored in a live round", sum(len(each.scores) for each in live_round(large)))
    return [statistics.median(times) for times in zip(*pairs, strict=True)]


def run():
    costs, met = [], True
    with scratch_folder() as small, scratch_folder() as large:
        for count, folder in zip(SIZES, (small, large), strict=True):
            write_history(folder / "jobs.txt", count)
            store = ("--db", folder / FILE_NAME)
            imported = cost_of(FOREWARN, "import", folder / "jobs.txt", *store)
            evaluated = cost_of(FOREWARN, "evaluate", "job-failure", *store)
            costs.append([imported[0], evaluated[0]])
            met &= report(f"Jobs: {count:,}, peak memory of import", imported[1], "MB", 4000)
            met &= report(f"Jobs: {count:,}, peak memory of evaluate", evaluated[1], "MB", 4000)
        steps = [*zip(*costs, strict=True), round_seconds(small, large)]
    for name, seconds, most in zip(("import", "evaluate", "a live round"), steps, (12, 12, 1.5), strict=True):
        for count, each in zip(SIZES, seconds, strict=True):
            report(f"Jobs: {count:,}, CPU of {name}", each, "s")
        met &= report(f"Jobs: {name}, with ten times the history", seconds[1] / seconds[0], "x", most)
    return met
