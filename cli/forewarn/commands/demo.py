"""`forewarn demo`: the real exporter and alerter, watching a synthetic cluster."""

import asyncio
import fcntl
import logging
import shlex
import shutil
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterator, Mapping
from contextlib import AsyncExitStack, ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import yaml
from yarl import URL

from forewarn.commands.run import serve_both
from forewarn_alerting.jobs.sampling.sampler import Sampler
from forewarn_alerting.models.interface import ModelContext
from forewarn_alerting.models.live import LiveModels
from forewarn_alerting.models.mining.kind import MINING
from forewarn_alerting.models.registry import resolve_unscored
from forewarn_alerting.rules.engine import Engine
from forewarn_alerting.rules.model import Model
from forewarn_alerting.rules.rule import Group
from forewarn_alerting.rules.state import Alerts
from forewarn_alerting.series.embedded.source import EmbeddedSource
from forewarn_alerting.series.embedded.storage import LOOKBACK, THINNING
from forewarn_alerting.server import wiring
from forewarn_alerting.server.links import with_links
from forewarn_alerting.store.store import FILE_NAME, Store, write_store
from forewarn_common.config.addresses import Address
from forewarn_common.config.settings import Config, load_config
from forewarn_common.net.serving import serve
from forewarn_common.problems import InputError, describe_error
from forewarn_exporter.exporter import Exporter
from forewarn_exporter.poller import Poller
from forewarn_exporter.rendering import assemble
from forewarn_insights.demo.cluster import (
    BLACK_HOLE,
    BLACK_HOLE_AGO,
    LEAKING_USER,
    MENDED_AFTER,
    NAME,
    Faults,
    SyntheticCluster,
)
from forewarn_insights.demo.history import verdicts_at, write_history
from forewarn_insights.demo.transport import SyntheticTransport
from forewarn_insights.demo.workload import DAY, MINUTE, USERS

log = logging.getLogger(__name__)

MARK = "demo.lock"
"""Only a folder that has this file is ever emptied."""
INTERVAL = "15s"

NOTICE = "This is a demo. The cluster, its users and its jobs are synthetic."

SCRAPED = 10 * DAY
EVALUATED = 40 * MINUTE
"""Longer than the `for` of the forecasts."""
EVALUATION_STEP = 2 * MINUTE
SAMPLED = 10 * MINUTE
"""Without these samples, a running job would be scored by the demo's first seconds, in which its rates dip."""
INCIDENT_ALERTS = ("NodeEatingJobs", "NodeDrained")
INCIDENT_MOMENTS = (*(each * MINUTE for each in (2, 4, 11, 13, 18)), MENDED_AFTER - MINUTE, MENDED_AFTER + MINUTE)
"""When those rules are evaluated, in seconds after the black hole began: until its drain, and around its return."""


async def run(arguments: Namespace) -> None:
    given = load_config(arguments.config)
    listen = await _free_addresses(given)
    with fresh_folder(given) as folder:
        path = write_config(folder, listen)
        config, cluster = load_config(path), SyntheticCluster(int(time.time()), Faults())
        with write_store(folder / FILE_NAME) as store:
            log.info("Making four weeks of synthetic jobs in %s", folder)
            write_history(cluster, store, cluster.start)
            log.info("Running the collectors and rules through the last ten days")
            await rehearse(cluster, config, store, time.time)
        logging.getLogger().setLevel(logging.WARNING)  # The start-up log would push the guide off the screen.
        exporter = Exporter(config, partial(SyntheticTransport, cluster, time.time))
        text = _guide(cluster, f"http://{listen['alerter'].reachable}", folder)
        announcing = asyncio.create_task(_announce(exporter, text))
        await serve_both(config, path, exporter, NOTICE)
        announcing.cancel()


async def rehearse(
    cluster: SyntheticCluster, config: Config, store: Store, until: Callable[[], float]
) -> dict[str, Alerts]:
    """Give the alerter a past: scrape and evaluate through the earlier days, and save the samples and alerts.

    `until` gives the present, which moves on meanwhile.
    """
    now = until() - SCRAPED
    poller = Poller(config, hosts=partial(SyntheticTransport, cluster, lambda: now))
    source, models, sampler = EmbeddedSource(), LiveModels(ModelContext(config, store)), Sampler()

    async def scrape() -> bytes:
        await poller.poll_once()
        return assemble(poller.results())

    def resolve(name: str) -> Model:
        # The other models have either no file yet, or no use for a past.
        return models.resolve(config, name) if name == MINING.name else resolve_unscored(name)

    groups = wiring.load_groups(config, resolve_model=resolve, history=lambda each: verdicts_at(store, now, each))
    groups = with_links(groups, config)
    queries = [*wiring.queries_of(groups), *wiring.job_queries_of(config)]
    source.configure({str(config.exporter.listen.reachable): scrape}, queries)
    engine_of = partial(Engine, source=source, record=source.storage.append, external=wiring.external_of(config))
    engine, earlier = engine_of(groups), engine_of(list(map(_for_the_incident, groups)))
    due, moments = until() - EVALUATED, [cluster.start - BLACK_HOLE_AGO + each for each in INCIDENT_MOMENTS]
    while (age := until() - now) >= 0:
        step = max(age * THINNING, config.alerter.interval)  # As far apart as thinning would have left them.
        following = min([now + step, *(each for each in moments if each > now)])
        await source.scrape(now)
        if following - now > LOOKBACK:  # As after thinning, a sample stands in until the next.
            for _, frame in source.storage.frames():
                if frame.time == now:
                    frame.stands_until = following - LOOKBACK
        if age <= SAMPLED:
            await sampler.sample(store, source, config, now)
        if now in moments:
            await earlier.evaluate(now)
            store.save(earlier.alerts, source.storage, NAME)
        elif now >= due:
            await engine.evaluate(now)
            due = now + EVALUATION_STEP
        now = following
    store.save(engine.alerts, source.storage, NAME)
    return engine.alerts


def _for_the_incident(group: Group) -> Group:
    """The other alerts would begin then, and have hours with no evaluation."""
    return replace(group, alerts=tuple(rule for rule in group.alerts if rule.name in INCIDENT_ALERTS))


async def _free_addresses(given: Config) -> dict[str, Address]:
    """Fail before the long start if a port is taken. Port 0 becomes the one that the system chose."""
    found = {}
    async with AsyncExitStack() as stack:
        for section in ("alerter", "exporter"):
            settings = getattr(given, section).model_copy(update={"web_config": None})
            url = await stack.enter_async_context(serve([], given.model_copy(update={section: settings}), section))
            found[section] = Address(settings.listen.host, URL(url).port)
    return found


def _program() -> list[str]:
    """Return how to run forewarn from the user's shell. `make demo` runs one that is not on PATH."""
    own = Path(sys.argv[0]).absolute()
    if own.name == "__main__.py":
        return [sys.executable, "-m", "forewarn"]
    return ["forewarn" if shutil.which("forewarn") == str(own) else str(own)]


async def _announce(exporter: Exporter, text: str) -> None:
    await exporter.exposition()  # Both servers listen by then.
    print(text, flush=True)


@contextmanager
def fresh_folder(given: Config) -> Iterator[Path]:
    """Empty `demo` in the data folder, and keep other demos out of it. Raises InputError."""
    folder = given.alerter.data_dir.absolute() / "demo"

    def refusal(cause: str, fix: str) -> InputError:
        return InputError(
            given.problem(("alerter", "data_dir"), cause, f"{fix}set `alerter.data_dir` to another folder")
        )

    with ExitStack() as stack:
        try:
            for each in (folder.parent, folder):  # A real store may later be made in the first, and must be private.
                each.mkdir(mode=0o700, parents=True, exist_ok=True)
            if any(folder.iterdir()) and not (folder / MARK).exists():
                raise refusal(f"{folder} holds files that no demo made", "move it away, or ")
            fcntl.flock(stack.enter_context((folder / MARK).open("a")), fcntl.LOCK_EX | fcntl.LOCK_NB)
            for path in set(folder.iterdir()) - {folder / MARK}:
                if path.is_dir() and not path.is_symlink():
                    shutil.rmtree(path)
                else:
                    path.unlink()
        except BlockingIOError:
            raise refusal(f"another demo is using {folder}", "stop it, or ") from None
        except OSError as error:
            raise refusal(f"cannot write to {folder}: {describe_error(error)}", "") from None
        yield folder


def write_config(folder: Path, listen: Mapping[str, Address]) -> Path:
    """Write the demo's config, as a file so that a reload finds it again. `listen` is by section."""
    exporter = {"slurm": "local", "nodes": ["slurm"], "allow_anonymous_jobs": True}
    never = {"retrain_interval": "0s"}
    alerter = {"data_dir": str(folder), "allow_anonymous_jobs": True, "job_risk": never, "node_anomaly": dict(never)}
    sections = {
        name: {"listen": str(listen[name]), "interval": INTERVAL, **settings}
        for name, settings in (("exporter", exporter), ("alerter", alerter))
    }
    path = folder / "forewarn.yml"
    path.write_text(yaml.safe_dump({"cluster": NAME, **sections}, sort_keys=False), encoding="utf-8")
    return path


def _guide(cluster: SyntheticCluster, url: str, folder: Path) -> str:
    """Say what a newcomer might try."""
    learner, store = USERS[0], ("--db", str(folder / FILE_NAME))
    ended = [run for run in cluster.runs(cluster.start) if run.end <= cluster.start]
    killed = next(run for run in reversed(ended) if run.ending == "OUT_OF_MEMORY")
    job = killed.work.request
    sbatch = (f"--job-name={job.name}", f"--account={job.account}", "-p", "batch", "-c", "8", "--mem=16G", "-t", "180")
    commands = (
        ("incidents", "--since", "1d", *store),
        ("node", BLACK_HOLE, "--since", "8h", *store),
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
    lines = "".join(f"  {shlex.join([*_program(), *command])}\n" for command in commands)
    return (
        f"\n{NOTICE}\n\nOpen {url}/\n"
        f"Some hours ago, {BLACK_HOLE} failed several users' jobs. See whose at {url}/incidents\n\n"
        f"In another terminal, try:\n{lines}\nAlerts follow here. Ctrl-C stops the demo.\n"
    )
