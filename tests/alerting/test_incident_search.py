"""From the feed, through the search for incidents, to the alerts that read the job history. The jobs are synthetic."""

import time
from collections import Counter
from dataclasses import replace

import pytest

from forewarn_alerting.incidents import measures
from forewarn_alerting.jobs.feed import FeedError, Recorder
from forewarn_alerting.rules.engine import Engine
from forewarn_alerting.server import incident_search
from forewarn_alerting.server.incident_search import IncidentSearch
from forewarn_alerting.server.wiring import load_groups, queries_of
from forewarn_alerting.store.store import open_store
from forewarn_common.config.settings import load_config
from forewarn_common.slurm.events import Event, NodeState
from forewarn_common.slurm.jobs import Job
from forewarn_common.text import span
from tests.support.alerting import Bench
from tests.support.histories import DAY, as_of, record
from tests.support.processes import REPOSITORY

START = int(time.time()) // 3600 * 3600 - 2 * DAY
NODES = ("n1", "n2", "n3")
IDS = iter(range(1, 10**6))


def jobs(count, node, state="FAILED", *, at=0, every=2, runs=1, user="alice", array=None):
    """Give jobs that start one after another. `at` counts from START."""
    return [
        Job(
            job_id := next(IDS),
            START + at,
            state,
            user,
            name=f"{user}-{array}",
            array_job_id=array,
            array_tasks=str(job_id) if array else "",
            start=START + at + number * every,
            end=START + at + number * every + runs,
            nodes=node,
            exit_code=int(state == "FAILED"),
        )
        for number in range(count)
    ]


def black_hole(count=40, node="n2", at=0, array=9000):
    """One array, which dies on one node and runs for a day on another."""
    survivors = jobs(6, "n1", "COMPLETED", at=at, every=0, runs=DAY, array=array)
    return survivors + jobs(count, node, at=at, array=array)


class Site(Bench):
    """An alerter's recorder, search and rules, and an exporter whose feed and counters tell of the same jobs."""

    def __init__(self, store, write):
        super().__init__()
        self.store, self._write, self.now, self.interval = store, write, float(START), 0.001
        store.may_prune = lambda: False
        self.jobs, self.flags, self._told = [], {}, set()
        self.feed_works, self.horizon = True, 0
        self.stored_as = self.labelled = "lab"
        self.restart()

    def restart(self, *, has_history=True, **overrides):
        alerter = {"rules": str(REPOSITORY / "rules/jobs.yml"), "overrides": overrides}
        config = load_config(self._write("c.yml", {"alerter": alerter}))
        self.recorder = Recorder()
        self.recorder.configure({"e": self._ask}, config)
        self.search = IncidentSearch(self.store, self.recorder)
        groups = load_groups(config, **({"history": self.search.verdicts} if has_history else {}))
        groups = [replace(g, alerts=tuple(r for r in g.alerts if "Fail" in r.name or "Eat" in r.name)) for g in groups]
        self.source.configure({"exporter": self._fetch}, queries_of(groups))
        self.store.alerts.save(self.engine.alerts)
        self.engine = Engine(groups, self.source, self.source.storage.append, self.store.restore_alerts())

    async def _ask(self, query):
        if not self.feed_works:
            raise FeedError("refused")
        if "until" in query:
            return 503, {"error": "sacct fails"}
        states = [NodeState(node, "idle", self.flags.get(node, ()), "") for node in NODES]
        events = [Event("node_state", self.now, node=state) for state in states]
        news = set(as_of(self.jobs, self.now)) - self._told
        self._told |= news
        events += [Event("update", self.now, job, accounted=True) for job in news]
        page = {"cluster": self.stored_as, "events": [each.to_json() for each in events], "next": self.now}
        return 200, page | {"more": False, "horizon": self.horizon, "complete_until": int(self.now)}

    def _metrics(self):
        counts = Counter({("hpc_slurm_up", ""): 1})
        for node in NODES:
            counts.update(
                {(f"hpc_slurm_node_jobs_{kind}_total", f'node="{node}"'): 0 for kind in ("finished", "failed")}
            )
            counts.update(("hpc_slurm_node_flag", f'node="{node}",flag="{flag}"') for flag in self.flags.get(node, ()))
        for job in self.jobs:
            has_ended = START <= job.end <= self.now
            for label, name in (("node", job.nodes), ("user", job.user)):
                for kind, step in (("finished", has_ended), ("failed", has_ended and job.state == "FAILED")):
                    counts[f"hpc_slurm_{label}_jobs_{kind}_total", f'{label}="{name}"'] += step
        cluster = f'cluster="{self.labelled}"'
        return "\n".join(f"{name}{{{cluster},{labels}}} {value}" for (name, labels), value in counts.items())

    async def run(self, minutes, step=30, name="NodeEatingJobs"):
        """Give one character for each evaluation: `.` for no alert, `p` for pending and `F` for firing."""
        seen = ""
        for _ in range(round(minutes * 60 / step)):
            self.now += step
            await self.recorder.catch_up("e", self.store)
            await self.search.search_recent()
            await self.tick(self._metrics())
            assert self.engine.failures() == []
            states = {alert.state for alert in self.alerts(name)}
            seen += "F" if "firing" in states else "p" if states else "."
        return seen

    def alerts(self, name="NodeEatingJobs"):
        return [alert for alert in self.active() if ("alertname", name) in alert.breach.labels]

    def blamed(self):
        return sum(job.blamed_at is not None for _, job in self.store.jobs.by_submit())


@pytest.fixture
def site(tmp_path, write):
    with open_store(tmp_path / "data") as store:
        yield Site(store, write)


@pytest.fixture
async def eaten(site):
    """A site at which n2 has eaten 40 jobs, five minutes ago."""
    site.jobs = black_hole()
    assert (await site.run(5)).endswith("F")
    return site


async def test_a_chain_from_before_the_start_is_known_at_the_first_search(site):
    links = [jobs(1, "n1", "TIMEOUT", at=hours * 3600, runs=3600)[0] for hours in (-20, -18, -16)]
    site.jobs = links
    await site.run(0.5)
    assert [job.chain_id for _, job in site.store.jobs.by_submit()] == [links[0].job_id] * 3


async def test_a_black_hole_is_one_alert_in_time_that_says_whom_it_hit(site):
    site.jobs = black_hole(144) + jobs(3, "n2", at=290, user="bob") + jobs(2, "n2", at=300, user="carol")
    await site.run(7)
    (alert,) = site.alerts()
    assert alert.fired_at - site.jobs[15].end <= 150
    assert dict(alert.breach.labels) == {
        "alertname": "NodeEatingJobs",
        "cluster": "lab",
        "node": "n2",
        "severity": "warning",
    }
    assert alert.breach.annotations == {
        "summary": "n2 has failed 149 jobs of 3 users",
        "description": f"They failed {span(START + 1, START + 303)}, all with exit code 1. They belong to alice (144),"
        " bob (3) and carol (2). 6 jobs of the same arrays or scripts ran well on other nodes. Drain the node with"
        ' `scontrol update node=n2 state=drain reason="eats jobs"`. Then `forewarn incidents --node n2 --users`'
        " lists whom to tell.",
    }
    assert site.blamed() == 149


async def test_two_bad_nodes_are_two_alerts_and_nameless_users_are_not_counted(site):
    site.jobs = [job._replace(user="") for job in black_hole() + jobs(30, "n3", array=9000)]
    await site.run(4)
    texts = sorted((alert.breach.annotations["summary"], alert.state) for alert in site.alerts())
    assert texts == [("n2 has failed 40 jobs", "firing"), ("n3 has failed 30 jobs", "firing")]
    assert "belong" not in site.alerts()[0].breach.annotations["description"]


def broken_scripts():
    """The counters take these for a bad node, but the same arrays fail on the other nodes too."""
    arrays = [("ana", 1), ("bo", 2)]
    places = [(30, "n2"), (4, "n1"), (4, "n3")]
    return [
        j for user, array in arrays for count, node in places for j in jobs(count, node, at=70, user=user, array=array)
    ]


@pytest.mark.parametrize(("stored_as", "labelled"), [("lab", "lab"), ("", "lab"), ("lab", ""), ("", "")])
async def test_only_the_history_counts_whichever_side_names_the_cluster(site, stored_as, labelled):
    site.jobs, site.stored_as, site.labelled = broken_scripts(), stored_as, labelled
    assert set(await site.run(5)) == {"."}
    site.jobs += black_hole(node="n3", at=300)
    await site.run(4)
    (alert,) = site.alerts()
    assert (alert.state, dict(alert.breach.labels).get("cluster", ""), alert.breach.value) == ("firing", labelled, 40)


@pytest.mark.parametrize("change", [{"feed_works": False}, {"stored_as": "another"}])
async def test_the_counters_serve_a_cluster_that_is_not_recorded(site, change):
    site.jobs = broken_scripts()
    vars(site).update(change)
    await site.run(5)
    (alert,) = site.alerts()
    assert (alert.state, alert.breach.annotations["summary"]) == ("firing", "Nearly every job fails on n2")


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ({"threshold": 41}, "."),
        ({"threshold": 40}, "F"),
        ({"for": "10m"}, "p"),
        ([{"match": {"node": "n2"}, "threshold": 50}], "."),
        ([{"match": {"node": "n2"}, "enabled": False}], "."),
        ([{"threshold": 50}, {"match": {"node": "n2"}, "threshold": 20}], "F"),
    ],
)
async def test_overrides_apply(site, override, expected):
    site.jobs = black_hole()
    site.restart(NodeEatingJobs=override)
    assert (await site.run(4))[-1] == expected


async def test_a_low_threshold_needs_only_the_evidence(site):
    site.jobs = black_hole(4) + [job._replace(user="bob") for job in black_hole(4, array=9001)]
    assert set(await site.run(3)) == {"."}
    site.restart(NodeEatingJobs={"threshold": 5})
    assert (await site.run(1))[-1] == "F"


async def test_a_drain_ends_it_and_only_new_victims_bring_it_back(eaten):
    eaten.flags = {"n2": ("drain",)}
    assert await eaten.run(1) == ".."
    eaten.flags = {}
    assert set(await eaten.run(3)) == {"."}
    eaten.jobs += jobs(12, "n2", at=540, array=9000)
    assert (await eaten.run(3))[-1] == "F"
    assert eaten.alerts()[0].breach.value == 12


async def test_failures_during_maintenance_are_excused_and_those_after_it_are_not(site):
    site.jobs, site.flags = black_hole(at=60), {"n2": ("maintenance",)}
    seen = await site.run(4)
    site.flags = {}
    assert set(seen + await site.run(3)) == {"."}
    site.jobs += jobs(12, "n2", at=420, array=9000)
    assert (await site.run(3))[-1] == "F"


async def test_it_lasts_while_the_node_is_idle_and_ends_when_that_has_run_a_job_well(eaten):
    fired_at = eaten.alerts()[0].fired_at
    eaten.jobs += jobs(1, "n2", at=2 * 3600, array=9000) + jobs(1, "n2", "COMPLETED", at=3 * 3600, user="bob")
    assert set(await eaten.run(170, step=300)) == {"F"}
    assert eaten.alerts()[0].fired_at == fired_at
    assert (await eaten.run(10, step=300))[-1] == "."


async def test_it_ends_after_six_idle_hours(eaten):
    assert await eaten.run(8 * 60, step=7200) == "FF.."


@pytest.mark.parametrize("fault", ["feed", "gap", "store", "search"])
@pytest.mark.parametrize("restarts", [False, True])
async def test_it_is_held_while_the_history_fails(eaten, monkeypatch, fault, restarts):
    eaten.jobs += jobs(1, "n2", "COMPLETED", at=400, user="bob")
    if restarts:
        eaten.restart()
    with monkeypatch.context() as patched:
        if fault == "feed":
            patched.setattr(eaten, "feed_works", False)
        elif fault == "gap":
            patched.setattr(eaten, "horizon", eaten.now + 10)
        elif fault == "store":
            patched.setattr(eaten.store.database, "connection", None)
        else:
            patched.setattr(incident_search, "find_incidents", lambda *_, **__: 1 / 0)
        seen = await eaten.run(10, step=120)
        patched.setattr(incident_search, "OVERDUE", -1)
        assert set(seen + await eaten.run(30, step=120)) == {"F"}
    if gap := eaten.store.history.open_gap("e"):
        eaten.store.history.add_backfill(gap, "lab", [], None)
    assert (await eaten.run(20, step=120))[-1] == "."


async def test_once_the_history_is_overdue_the_counters_start_an_alert_and_a_drain_ends_it(site, monkeypatch):
    site.jobs = broken_scripts() + jobs(1, "n1", "COMPLETED")
    await site.run(0.5)
    site.feed_works = False
    assert set(await site.run(4)) == {"."}
    monkeypatch.setattr(incident_search, "OVERDUE", -1)
    assert (await site.run(3))[-1] == "F"
    site.flags = {"n2": ("drain",)}
    assert (await site.run(1))[-1] == "."


async def test_an_alert_that_the_counters_raised_goes_on_from_the_history(site):
    site.jobs = black_hole(at=60) + jobs(30, "n2", at=60, user="bob")
    site.restart(has_history=False)
    await site.run(5)
    (before,) = site.alerts()
    site.restart()
    await site.tick(site._metrics())
    assert set(await site.run(20, step=120)) == {"F"}
    (after,) = site.alerts()
    assert (after.fired_at, after.breach.annotations["summary"]) == (
        before.fired_at,
        "n2 has failed 70 jobs of 2 users",
    )


async def test_after_a_start_nothing_is_raised_until_the_feed_has_moved_on(eaten):
    eaten.engine.alerts = {}
    eaten.restart()
    await eaten.recorder.catch_up("e", eaten.store)
    await eaten.search.search_recent()
    assert await eaten.tick(eaten._metrics()) == []
    assert await eaten.run(0.5) == "F"


def good_day(user):
    return jobs(20, "n3", "COMPLETED", at=-10 * 3600, user=user)


async def test_a_users_own_failures_alert_and_a_nodes_do_not(site):
    site.jobs = good_day("alice") + good_day("bob") + black_hole() + jobs(12, "n3", "NODE_FAIL")
    site.jobs += [job for node in ("n1", "n3") for job in jobs(6, node, at=600, user="bob", array=7)]
    await site.run(44, step=120)
    (alert,) = site.alerts("UserFailuresRising")
    assert (alert.state, dict(alert.breach.labels)["user"], alert.breach.value) == ("firing", "bob", 1)
    assert alert.breach.annotations["description"].startswith("12 of 12 failed in the last two hours, against 0% in")


async def test_a_nodes_failures_do_not_raise_what_is_usual_for_a_user(site):
    site.jobs = good_day("alice") + black_hole(200, at=-5 * 3600) + jobs(20, "n1", array=7) + jobs(20, "n3", array=7)
    site.restart(UserFailuresRising={"threshold": 0.9})
    assert (await site.run(36, step=120, name="UserFailuresRising"))[-1] == "F"


async def test_older_history_is_searched_once_and_in_pieces(site, monkeypatch):
    spans, find = [], incident_search.find_incidents

    def noting(store, cluster, since, until, **options):
        spans.append(until - since)
        return find(store, cluster, since, until, **options)

    monkeypatch.setattr(incident_search, "find_incidents", noting)
    monkeypatch.setattr(incident_search, "MAX_REST", 0)
    record(site.store, black_hole(at=-300 * DAY) + black_hole(at=-3 * DAY, array=9001), "lab")
    record(site.store, black_hole(at=-50 * DAY), "imported")
    await site.run(1)
    assert (site.blamed(), spans) == (0, [])
    await site.search.catch_up()
    assert (site.blamed(), spans) == (120, [DAY] * 3)
    site.restart()
    await site.run(1)
    await site.search.catch_up()
    assert len(spans) == 3


async def test_jobs_whose_ends_are_in_a_gap_are_not_taken_for_survivors(site):
    site.jobs = jobs(6, "n1", every=0, runs=40, array=9000)
    await site.run(0.5)
    late, site.jobs, site.horizon = site.jobs, jobs(40, "n2", at=30, array=9000), site.now + 10
    assert set(await site.run(5)) == {"."}
    await site.search.catch_up()
    gap = site.store.history.open_gap("e")
    site.store.history.add_backfill(gap, "lab", [Event("end", job.end, job, accounted=True) for job in late], None)
    assert (set(await site.run(2)), site.blamed()) == ({"."}, 0)


def test_many_jobs_are_counted_again_only_after_a_while(site, monkeypatch):
    monkeypatch.setattr(measures, "COUNTED_A_SECOND", 0.2)
    users = measures.UserFailures()

    def failed(now):
        return [each.details["evidence"].partition(" failed")[0] for each in users.findings(site.store, "lab", now)]

    record(site.store, good_day("alice") + jobs(12, "n1"), "lab")
    assert failed(START + 600) == ["12 of 12"]
    record(site.store, jobs(3, "n1", at=600), "lab")
    assert (failed(START + 630), failed(START + 660)) == (["12 of 12"], ["15 of 15"])
