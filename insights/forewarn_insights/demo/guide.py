"""What the demo tells a newcomer to try."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from forewarn_alerting.store.store import FILE_NAME
from forewarn_insights.demo.cluster import Cluster
from forewarn_insights.demo.faults import LEAKING_USER
from forewarn_insights.demo.users import USERS

NOTICE = "This is a demo. The cluster, its users and its jobs are synthetic."


def guide(cluster: Cluster, url: str, folder: Path, program: Sequence[str]) -> str:
    """`program` is how to run forewarn from the user's shell."""
    learner, store = USERS[0], ("--db", str(folder / FILE_NAME))
    ended = [run for run in cluster.runs(cluster.start) if run.end <= cluster.start]
    killed = next(run for run in reversed(ended) if run.ending == "OUT_OF_MEMORY")
    job = killed.work.request
    sbatch = (f"--job-name={job.name}", f"--account={job.account}", "-p", "batch", "-c", "8", "--mem=16G", "-t", "180")
    commands = (
        ("explain", str(killed.job_id), *store),
        ("trajectory", learner.name, *store),
        ("report", "--account", learner.account, *store),
        ("factors", "--out", "demo-factors.html", *store),
        ("export", "ocel", "--out", "demo-ocel.json", *store),
        ("export", "community", "--out", "demo-community.json", *store),
        ("hint", "--url", url, "--user", LEAKING_USER, *sbatch, "--wrap=relax"),
        ("jobs", *store),
        ("evaluate", "job-failure", "--model", "builtin", *store),
    )
    lines = "".join(f"  {shlex.join([*program, *command])}\n" for command in commands)
    return (
        f"\n{NOTICE}\n\nOpen {url}/\n\nIn another terminal, try:\n{lines}\nAlerts follow here. Ctrl-C stops the demo.\n"
    )
