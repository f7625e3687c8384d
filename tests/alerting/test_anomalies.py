"""Training and scoring node anomalies on series files. The nodes are synthetic."""

import csv
import io

import numpy as np
import pytest
from scipy.signal import lfilter

from benchmarks.synthetic_compute import SITES, compute_nodes
from forewarn_alerting.models.node_anomaly.features import History
from forewarn_alerting.models.node_anomaly.kind import score_file
from forewarn_alerting.models.node_anomaly.model import AnomalyModel
from forewarn_alerting.models.node_anomaly.node_file import NodeFile
from forewarn_alerting.models.node_anomaly.tracker import score_histories
from forewarn_alerting.models.node_anomaly.train.baseline import MAX_GROUPS
from forewarn_alerting.models.node_anomaly.train.command import NodeHistories, learn, train
from forewarn_alerting.models.node_anomaly.train.relations import follows_jobs
from forewarn_alerting.models.node_anomaly.train.threshold import Peaks, threshold_for
from forewarn_alerting.training.request import TrainRequest
from forewarn_common.config.settings import Config, load_config
from forewarn_common.problems import InputError
from tests.support.processes import forewarn

START, STEP, METRICS = 1_700_000_000, 300, ["load", "heat", "fans", "sent_total"]


def node(seed, count, start=0, size=1.0):
    """Heat follows load, the fans never change, and a counter runs."""
    random = np.random.default_rng(seed)
    load = random.uniform(0, 8, count)
    heat = 40 + 5 * load + random.normal(0, 0.5, count)
    values = np.column_stack([load, heat, np.full(count, 4), np.cumsum(random.uniform(90, 110, count))])
    return History(START + STEP * np.arange(start, start + count, dtype=float), values * size)


def wide(nodes):
    rows = [
        ",".join([name, f"{time:.0f}", *("" if np.isnan(value) else f"{value:.3f}" for value in values)])
        for name, history in nodes.items()
        for time, values in zip(*history, strict=True)
    ]
    return "\n".join([f"node,timestamp,{','.join(METRICS)}", *rows]) + "\n"


def long(nodes):
    return "metric,node,timestamp,value\n" + "".join(
        f"{metric},{name},{time:.0f},{value:.3f}\n"
        for name, history in nodes.items()
        for time, values in zip(*history, strict=True)
        for metric, value in zip(METRICS, values, strict=True)
        if not np.isnan(value)
    )


async def trained(path):
    return await train(TrainRequest("node-anomaly", Config(), path.with_name("none.db"), path))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("anomalies")
    nodes = {"small": node(1, 600), "large": node(2, 600, size=100), "bare": node(3, 600), "brief": node(4, 5)}
    nodes["bare"].values[:, 1] = np.nan
    (folder / "train.csv").write_text(wide(nodes))
    done = forewarn("train", "node-anomaly", "--series", folder / "train.csv", "--out", folder / "m.onnx")
    assert (done.returncode, done.stderr) == (0, "")
    assert "4 metrics of 3 nodes" in done.stdout
    assert "With under 8 days of history, the threshold is 1.6 times as high" in done.stdout
    assert "Left out 1 node" in done.stdout
    return folder / "m.onnx"


@pytest.fixture
def scores(model, write):
    def scores(nodes, form=wide):
        _, *rows = score_file(model, write("test.csv", form(nodes)))
        return {name: np.array([row[2] for row in rows if row[0] == name]) for name in nodes}

    return scores


def test_score_prints_a_row_for_every_sample(model, write):
    nodes = {"small": node(5, 30, 600), "=new": node(6, 1, 600)}
    done = forewarn("score", model, "--series", write("test.csv", wide(nodes)))
    header, *rows = csv.reader(io.StringIO(done.stdout))
    assert (header, done.stderr) == (["node", "timestamp", "score"], "")
    times = [str(START + STEP * index) for index in range(600, 630)]
    assert [row[:2] for row in rows] == [["'=new", times[0]], *(["small", time] for time in times)]
    assert all(0 <= float(row[2]) < 1 for row in rows)


@pytest.mark.parametrize(("name", "size"), [("small", 1), ("large", 100), ("unseen", 1.1), ("unseen", 90)])
@pytest.mark.parametrize("fault", ["heat without load", "fans stop", "counter races"])
def test_a_fault_is_over_1_and_the_rest_under(scores, name, size, fault):
    history = node(7, 120, 600, size)
    if fault == "heat without load":  # Each is within its own range.
        history.values[100:, :2] = 0.1 * size, 79 * size
    elif fault == "fans stop":
        history.values[100:, 2] = 0
    else:
        history.values[100:, 3] += 200 * size * np.arange(1, 21)
    own = scores({name: history})[name]
    assert own[:100].max() < 1 < own[105:108].min()


def test_a_metric_that_is_seldom_sampled_can_alert(scores):
    history = node(7, 300, 600)
    history.values[200:, 2] = 0
    history.values[np.arange(300) % 10 > 0, 2] = np.nan
    own = scores({"small": history})["small"]
    assert own[:250].max() < 1 < own[250:].min()


def test_a_counter_that_rises_only_now_and_then_needs_no_name(write):
    rows = "".join(f"n1,{START + STEP * index},{index // 10},{index // 250}\n" for index in range(500))
    file = NodeFile(write("counters.csv", f"node,timestamp,reads,disks\n{rows}"))
    assert list(filter(file.is_counter, file.metrics)) == ["reads"]


def test_scoring_goes_on_from_where_a_finely_sampled_history_ended():
    values = np.arange(2001)[:, None] / 10 + np.random.default_rng(0).normal(size=(2001, 1))
    history, name = History(START + 10.0 * np.arange(2001), values), ("", "n1")
    raw = learn(NodeHistories({name: history.part(0, 2000)}, ["cache"], 10), 0.1).raw
    assert dict(score_histories(AnomalyModel(raw), {name: history.part(2000)}))[name][0] < 0.7


def test_a_score_depends_on_no_later_sample_and_no_other_node(scores):
    nodes = {"small": node(8, 60, 600), "unseen": node(9, 60, 600)}
    for history in nodes.values():
        history.values[40:] *= 50
    whole = scores(nodes)
    for name, history in nodes.items():
        assert scores({name: history.part(0, 40)})[name] == pytest.approx(whole[name][:40], abs=1e-5)


def test_gaps_resets_wild_values_and_absent_metrics_raise_nothing_in_either_form(scores):
    nodes = {"small": node(10, 100, 600), "bare": node(11, 100, 600)}
    values = nodes["small"].values
    values[50:, 3] -= values[50, 3]
    values[20:30, 2], values[35, 2], values[36, 2] = np.nan, np.inf, 9.9e37
    nodes["small"].times[70:] += 86400
    found = scores(nodes)
    assert max(own.max() for own in found.values()) < 1
    assert scores(nodes, long)["small"].tolist() == found["small"].tolist()


def alerts_in(scores):
    return int((np.diff(scores > 1, prepend=False) & (scores > 1)).sum())


@pytest.mark.parametrize(("metrics", "samples"), [(1, 6), (2, 4), (4, 2)])
def test_the_more_metrics_share_a_deviation_the_sooner_it_alerts(metrics, samples):
    values = np.random.default_rng(0).normal(size=(700, 8))
    history = History(START + STEP * np.arange(700.0), values)
    model = AnomalyModel(learn(NodeHistories({("", "a"): history.part(0, 600)}, list("abcdefgh"), STEP), 0.1).raw)
    values[610 : 609 + samples, :metrics] = values[660:, :metrics] = 200
    ((_, own),) = score_histories(model, {("", "a"): history.part(600)})
    assert np.flatnonzero(own > 1).tolist() == list(range(59 + samples, 100))


def test_a_file_is_scored_from_where_the_history_ended():
    values = np.random.default_rng(0).normal(100, 0.1, (2000, 8))
    values[1500:] += 30
    history = History(START + STEP * np.arange(2000.0), values)
    model = AnomalyModel(learn(NodeHistories({("", "a"): history.part(0, 1900)}, list("abcdefgh"), STEP), 0.1).raw)
    ((_, own),) = score_histories(model, {("", "a"): history.part(1900)})
    assert own.max() < 0.2


def test_a_lasting_shift_is_one_alert_and_becomes_usual(scores):
    history = node(12, 1500, 600)
    history.values[10:, 1] += 40
    own = scores({"small": history})["small"]
    assert own[-100:].max() < 1 < own[15]
    assert alerts_in(own) == 1


def test_what_is_usual_by_day_is_not_by_night():
    times = START + 900 * np.arange(96 * 11, dtype=float)
    values = np.random.default_rng(0).normal(0, 1, (len(times), 1)) + 20 * np.sin(times / 86400 * 2 * np.pi)[:, None]
    days = History(times, values)
    model = AnomalyModel(learn(NodeHistories({("", "a"): days.part(0, 960)}, ["load"], 900), 1).raw)
    night = values[960:, 0].argmin()
    values[960 + night : 966 + night] = 20
    ((_, own),) = score_histories(model, {("", "a"): days.part(960)})
    assert own[:night].max() < 1 < own[night + 5]


def test_many_nodes_share_groups_and_keep_the_budget_on_later_samples():
    nodes = {("", f"n{number}"): node(number, 800, size=1 + number % 3) for number in range(300)}
    nodes = {name: History(times, values[:, :2]) for name, (times, values) in nodes.items()}
    model = AnomalyModel(learn(NodeHistories({n: h.part(0, 400) for n, h in nodes.items()}, METRICS[:2], STEP), 10).raw)
    assert len(model.card.stand_ins) <= MAX_GROUPS
    later = score_histories(model, {name: history.part(400) for name, history in nodes.items()})
    assert sum(alerts_in(own) for _, own in later) <= 10 * 300 * 400 * STEP / (30 * 86400)


@pytest.fixture(scope="module")
def jobs_model():
    past, _, _ = compute_nodes(SITES[1], 1, has_past_faults=False)
    made = learn(NodeHistories(past, [f"m{n}" for n in range(past["", "n0"].values.shape[1])], SITES[1].step), 0.1)
    assert "judges their relations" in made.report[-1]
    return AnomalyModel(made.raw)


@pytest.mark.parametrize(
    ("lost", "found"), [([], 3), ([26, 27], 3), ([0, 11, 30], 1)], ids=["all", "no power", "three"]
)
def test_among_jobs_faults_alert_and_nothing_else_does(jobs_model, lost, found):
    _, later, labels = compute_nodes(SITES[1], 1, has_past_faults=False)
    later["", "n0"].values[:, lost] = np.nan
    ((node, own),) = score_histories(jobs_model, later)
    assert labels[node][np.diff(own > 1, prepend=False) & (own > 1)].all()
    assert (own[labels[node]].reshape(6, -1).max(axis=1) > 1).sum() >= found


def with_jobs(count, length):
    """Two copies each of load and power, and a clock, follow jobs that last for `length` samples."""
    random = np.random.default_rng(0)
    load = random.choice([0, 0.6, 1], count)[np.arange(count) // length]
    values = np.column_stack([load, load, 100 + 200 * load, 100 + 200 * load, 2 + load])
    return History(START + STEP * np.arange(count, dtype=float), values * random.normal(1, 0.01, values.shape))


def test_a_fault_within_each_metrics_range_is_one_alert_that_ends_with_it():
    history, name = with_jobs(1500, 20), ("", "a")
    model = AnomalyModel(learn(NodeHistories({name: history.part(0, 1000)}, list("abcde"), STEP), 0.1).raw)
    history.values[1100:1300] = 1, 1, 150, 150, 3
    ((_, own),) = score_histories(model, {name: history.part(1000)})
    assert np.flatnonzero(own > 1)[[0, -1]].tolist() == [105, pytest.approx(280, abs=20)]
    assert alerts_in(own) == 1


def test_a_node_that_has_seen_few_jobs_is_judged_as_the_others_are():
    history = with_jobs(1500, 20)
    past = {("", "old"): history.part(0, 1000), ("", "late"): history.part(980, 1000)}
    made = learn(NodeHistories(past, list("abcde"), STEP), 0.1)
    history.values[1400:1420] = 1, 1, 150, 150, 3
    later = dict.fromkeys([("", "late"), ("", "unseen")], history.part(1000))
    for _, own in score_histories(AnomalyModel(made.raw), later):
        assert own[:400].max() < 1 < own[400:420].max()
    assert made.report[-1] == "Left out 1 node with much less history than the others."


@pytest.mark.parametrize(
    ("count", "length", "metrics", "expected"),
    [(1000, 20, 5, True), (100, 20, 5, False), (20_000, 1000, 5, False), (1000, 20, 1, False)],
    ids=["jobs", "too few", "too seldom", "one metric"],
)
def test_relations_are_learnt_only_from_enough_jobs(count, length, metrics, expected):
    times, values = with_jobs(count, length)
    assert follows_jobs([History(times, values[:, :metrics])], STEP) is expected


def test_jobs_are_seen_in_metrics_that_take_many_samples_to_follow_them():
    values = lfilter([0.02], [1, -0.98], with_jobs(20_000, 600).values, axis=0)
    assert follows_jobs([History(np.arange(20_000.0), values)], 1)


def daily_peaks(nodes, days, tail=0.1):
    return 10 * np.exp(tail * np.random.default_rng(1).gumbel(size=(nodes, days)))


def threshold_of(peaks, budget=0.1):
    return threshold_for(budget, [Peaks(own, len(own)) for own in peaks])


@pytest.mark.parametrize("budget", [3, 1, 0.1])
@pytest.mark.parametrize(("nodes", "tail"), [(3, 0.12), (500, 0.12), (500, 0.18)])
def test_the_threshold_gives_about_the_alerts_allowed(nodes, tail, budget):
    threshold = threshold_of(daily_peaks(nodes, 30, tail), budget)
    assert budget / 4 < 30 * (daily_peaks(5000, 30, tail) > threshold).mean() < budget * 2


@pytest.mark.parametrize("nodes", [1, 500])
def test_faults_on_a_fifth_of_the_days_barely_move_the_threshold(nodes):
    faulty = daily_peaks(nodes, 30)
    faulty[:, ::5] *= 20
    assert threshold_of(faulty) < 1.1 * threshold_of(daily_peaks(nodes, 30))


def test_a_file_of_the_exporters_series(write):
    rows = [
        *(f"hpc_node_cpu_seconds_total,a,n1,,user,,{time},{time * 2}" for time in (60, 120, 180, 240, 300)),
        *(f"hpc_job_memory_bytes,a,n1,{job},,,60,{job}" for job in (5, 7)),
        "hpc_job_memory_bytes,b,n1,1,,,60,1",
        "hpc_slurm_node_flag,a,n1,,,maintenance,180,1",
        "hpc_slurm_node_flag,a,n1,,,completing,120,1",
        "hpc_slurm_up,a,,,,,60,1",
    ]
    file = NodeFile(write("s.csv", "\n".join(["metric,cluster,node,job_id,mode,flag,timestamp,value", *rows])))
    assert file.metrics == ["hpc_job_memory_bytes", 'hpc_node_cpu_seconds_total{mode="user"}']
    histories = file.histories(file.metrics, list(filter(file.is_counter, file.metrics)), file.step())
    assert list(histories) == [("a", "n1"), ("b", "n1")]
    assert np.nan_to_num(histories["a", "n1"].values, nan=-1).tolist() == [[12, -1], [-1, 2], *[[-1, -1]] * 2, [-1, 2]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (wide({"a": node(0, 10)}), "no node has 16 samples"),
        ("job_id,timestamp,load\n1,1,1\n", "has no metric of a node"),
        ("metric,node,timestamp,value\n" + "".join(f"m{n},a,1,1\n" for n in range(300)), "the limit is 256"),
        ("metric,node,timestamp,value\n" + "".join(f"m{n},a,{n},1\n" for n in range(30)), "no metric has 16 samples"),
    ],
    ids=["short", "jobs", "wide", "sparse"],
)
async def test_a_file_that_cannot_be_learnt_from(write, text, cause):
    with pytest.raises(InputError, match=f"s.csv: .*{cause}"):
        await trained(write("s.csv", text))


async def test_a_history_in_which_nothing_moves(write):
    still = History(node(0, 20).times, np.zeros((20, 4)))
    path = write("m.onnx", (await trained(write("s.csv", wide({"a": still})))).raw)
    still.values[10:, 0] = 1
    _, *rows = score_file(path, write("s.csv", wide({"a": still})))
    assert [row[2] > 1 for row in rows] == [False] * 15 + [True] * 5


def test_a_file_with_other_metrics_is_refused(model, write):
    with pytest.raises(InputError, match="has none of the model's metrics: fans, heat"):
        list(score_file(model, write("s.csv", "node,timestamp,other\na,1,1\n")))


@pytest.mark.parametrize("setting", ["learn_for: 31d", "false_alerts_per_node_month: 0"])
def test_a_bad_setting_is_refused(write, setting):
    with pytest.raises(InputError, match=f"c.yml:3: .*{setting.partition(':')[0]}"):
        load_config(write("c.yml", f"alerter:\n  node_anomaly:\n    {setting}\n"))
