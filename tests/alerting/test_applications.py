"""Training and scoring the application model, on the lab's recorded jobs and on synthetic ones."""

import csv
import gzip
import logging

import numpy as np
import pytest

from benchmarks.applications import TRAINED_ROUNDS
from benchmarks.traces.applications import KNOWN, TRACES
from forewarn_alerting.jobs.sampling.from_file import read_jobs
from forewarn_alerting.jobs.sampling.summaries import SERIES, Summaries
from forewarn_alerting.models.application.features import COUNT, MEAN, from_file, from_store
from forewarn_alerting.models.application.kind import score_file
from forewarn_alerting.models.application.model import Answers, ApplicationModel
from forewarn_alerting.models.application.train import fitting as training
from forewarn_alerting.models.application.train.fitting import (
    CANDIDATES,
    Trainer,
    compare_and_train,
    macro_f1,
    retrain,
)
from forewarn_alerting.models.application.train.plots import curves_of, draw
from forewarn_alerting.models.files import site_model_path
from forewarn_alerting.series.gauges import render
from forewarn_alerting.series.source import QueryError
from forewarn_alerting.store.store import FILE_NAME, open_store
from forewarn_alerting.store.usage import USAGE, Progress
from forewarn_alerting.training.request import TrainRequest
from forewarn_common.config.applications import Patterns
from forewarn_common.config.settings import load_config
from forewarn_common.problems import InputError
from forewarn_common.slurm.jobs import Job
from tests.support.histories import START, record
from tests.support.models import live_model
from tests.support.processes import forewarn

# CPUs, memory and bytes written a second.
PROFILES = {"solver": (8, 4e9, 1e3), "packer": (1, 5e7, 2e7), "waiter": (0.02, 2e6, 0)}
STRANGER = (30, 1e7, 4e9)
COLUMNS = ("cpus_busy", "memory_bytes", "written_bytes_per_second")
PATTERNS = {"solver": ["solve*", "gmx"], "packer": "pack*"}


def samples_of(job_id, profile, size=None):
    """Synthetic: 12 samples, of an input of some size."""
    chance = np.random.default_rng(job_id)
    return np.array(profile) * (size or chance.uniform(0.7, 1.4)) * chance.uniform(0.97, 1.03, (12, 3))


def wide(jobs, columns=COLUMNS, apart=100):
    """Each job is a label, a profile and perhaps a size."""
    lines = [
        f"{START + apart * job_id + second},{job_id},{label},{','.join(map(str, values[: len(columns)]))}"
        for job_id, (label, *how) in enumerate(jobs, 1)
        for second, values in enumerate(samples_of(job_id, *how))
    ]
    return "\n".join([f"timestamp,job_id,label,{','.join(columns)}", *lines])


@pytest.fixture
def no_shap(monkeypatch):
    monkeypatch.setattr(training, "find_spec", lambda _: None)


@pytest.fixture
def train(write, no_shap):
    async def train(text):
        trained = await training.train(TrainRequest("application", load_config(None), None, write("train.csv", text)))
        return write("model.onnx", trained.raw), "\n".join(trained.report)

    return train


@pytest.fixture(scope="module")
def synthetic(tmp_path_factory):
    path = tmp_path_factory.mktemp("synthetic") / "jobs.csv"
    path.write_text(wide([*PROFILES.items()] * 8))
    examples = from_file(path)
    return examples, compare_and_train(examples)


def labels_from(model, series):
    return [label for _, label, _ in list(score_file(model, series))[1:]]


def test_the_commands_meet_the_targets_on_the_recorded_jobs(write, tmp_path):
    header, *rows = gzip.decompress(TRACES.read_bytes()).decode().splitlines()
    early = [row for row in rows if int(row.split(",")[1]) <= TRAINED_ROUNDS * len(KNOWN)]
    truth = dict(row.split(",")[1:3] for row in rows[len(early) :])
    unlabelled = [",".join([*cells[:2], "", *cells[3:]]) for cells in csv.reader(rows[len(early) :])]
    model = tmp_path / "model.onnx"
    done = forewarn("train", "application", "--series", write("a.csv", "\n".join([header, *early])), "--out", model)
    assert done.returncode == 0, done.stderr
    assert all(f"\n{name}  " in done.stdout for name in (*CANDIDATES, *KNOWN))

    done = forewarn("score", model, "--series", write("b.csv", "\n".join([header, *unlabelled])))
    assert done.stdout.startswith("job_id,label,score\n")
    scored = list(csv.DictReader(done.stdout.splitlines()))
    assert sorted(row["job_id"] for row in scored) == sorted(truth)
    assert all(0 <= float(row["score"]) <= 1 for row in scored)
    pairs = [(truth[row["job_id"]], row["label"]) for row in scored]
    assert macro_f1(*zip(*(pair for pair in pairs if pair[0] in KNOWN), strict=True)) >= 0.95
    assert np.mean([label == "unknown" for real, label in pairs if real not in KNOWN]) >= 0.7


async def test_any_metrics_tied_times_a_class_of_one_and_jobs_with_no_label(train):
    jobs = [("solver", PROFILES["solver"]), ("packer", PROFILES["packer"])] * 4 + [("waiter", PROFILES["waiter"])]
    _, report = await train(wide([*jobs, ("", PROFILES["packer"], 1), ("unknown", STRANGER)], ("a", "b", "c"), 0))
    assert "9 jobs of 3 applications" in report
    assert "solver 4 1 0 100% 100% 100% waiter 1 0 0 - - -" in " ".join(report.split())
    assert "2 jobs with no label:\npacker: 10\nunknown: 11\n" in report


async def test_training_jobs_that_repeat_two_inputs_leave_room_for_a_third(train, write):
    model, _ = await train(wide([(*job, size) for job in PROFILES.items() for size in (0.7, 1.4)] * 3))
    new = [*((*job, size) for job in PROFILES.items() for size in (1, 1.8)), ("", STRANGER)]
    assert labels_from(model, write("new.csv", wide(new))) == [label or "unknown" for label, *_ in new]


def test_a_missing_metric_is_told_of_and_done_without(synthetic, write, caplog):
    model = write("model.onnx", synthetic[1].raw)
    assert labels_from(model, write("new.csv", wide(PROFILES.items(), COLUMNS[:2]))) == list(PROFILES)
    assert "lacks metrics that the model knows: written_bytes_per_second" in caplog.text
    assert labels_from(model, write("blank.csv", f"timestamp,job_id,cpus_busy\n{START},1,NaN")) == ["unknown"]
    with pytest.raises(InputError, match="has none of the model's metrics"):
        labels_from(model, write("other.csv", wide(PROFILES.items(), ("a", "b"))))


@pytest.mark.parametrize("candidate", CANDIDATES)
@pytest.mark.parametrize("classes", [2, 3])
def test_each_candidate_serves_from_its_file(synthetic, candidate, classes):
    jobs = synthetic[0].part(np.isin(synthetic[0].labels, list(PROFILES)[:classes]))
    earlier, later = training.split(jobs)
    assert earlier.starts.max() < later.starts.min()
    trainer = Trainer(earlier)
    model = ApplicationModel(trainer.export(candidate, trainer.fit(candidate), later.views))
    assert model.answers(later.views[-1]).labels == later.labels.tolist()


def test_a_curve_sets_one_application_against_all_others():
    scores = np.array([[0.9, 0, 0], [0.8, 0.1, 0], [0.3, 0, 0], [0, 0.7, 0]])
    answers = Answers(["a", "a", "unknown", "unknown"], scores.max(axis=1), scores, 1 - scores)
    curves = curves_of(["a", "b", "untested"], np.array(["a", "b", "a", "b"]), answers)
    assert {label: (curve.average_precision, curve.chosen) for label, curve in curves.items()} == {
        "a": (pytest.approx((1 + 2 / 3) / 2), (0.5, 0.5)),
        "b": (1, None),
    }


@pytest.mark.parametrize("candidate", ["random forest", "linear model"])
def test_shap_names_the_metric_that_tells_classes_apart(write, tmp_path, candidate):
    jobs = from_file(write("jobs.csv", wide([("small", (1, 1e6, 5), 1), ("$large$", (1, 1e9, 5), 1)] * 6)))
    trainer = Trainer(jobs)
    weights = training.shap_weights(trainer, trainer.fit(candidate), jobs)
    *_, last = training.shap_summary(trainer.classes, jobs.metrics, weights)
    draw(tmp_path / "shap.png", trainer.classes, {}, jobs.metrics, weights)
    assert last.startswith("small: memory_bytes 0.")
    assert (tmp_path / "shap.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (wide([("", STRANGER)] * 3), "no job has a label"),
        (wide([("a", STRANGER)] * 3), "only `a` has labelled jobs"),
        (wide(PROFILES.items()), "no label has a second job"),
        (wide([(f"a{number}", STRANGER) for number in range(101)]), "101 labels, and the limit is 100"),
        ("timestamp,job_id,label,x_total\n0,1,a,1\n0,2,b,1", "a counter needs two samples"),
        (f"timestamp,node,load\n{START},n1,1", "no series has a `job_id`"),
        (f"timestamp,job_id,label,x\n{START},1,a,1\n{START + 1},1,b,1", "job 1 is labelled both `a` and `b`"),
    ],
    ids=lambda value: value[:30],
)
async def test_files_that_cannot_be_trained_on(train, text, message):
    with pytest.raises(InputError, match=message):
        await train(text)


def test_a_long_file_has_its_counters_as_rates_and_its_nodes_pooled(write):
    rows = [
        f"io_total,{START + 10 * step},{step * rate},7,{node},{direction},alice,{'packer' * (node == 'n2')}"
        for step in range(4)
        for node, direction, rate in (("n1", "read", 100), ("n2", "read", 300), ("n1", "write", 50))
    ]
    jobs = read_jobs(write("long.csv", "\n".join(["metric,timestamp,value,job_id,node,direction,user,label", *rows])))
    assert (jobs.ids, jobs.labels, jobs.metrics) == (["7"], ["packer"], ["io_total:read", "io_total:write"])
    assert jobs.statistics()[0, :, MEAN].tolist() == [20, 5]
    assert jobs.statistics(["io_total:write", "other"], share=0.7)[0, :, COUNT].tolist() == [2, 0]


@pytest.mark.parametrize(
    ("names", "label"),
    [(["SOLVE-1"], "solver"), (["run", "sh", "gmx"], "solver"), (["gmx2"], ""), (["pack", "gmx"], ""), ([""], "")],
)
def test_patterns_match_whole_names_and_must_agree(write, names, label):
    config = load_config(write("c.yml", {"alerter": {"applications": PATTERNS}}))
    assert Patterns(config.alerter.applications).label_of(names) == label


@pytest.mark.parametrize(
    ("line", "message"),
    [("unknown: a", "cannot be called"), ("a: []", "a pattern is missing"), ("a: ^gmx", "regular expression")],
)
def test_bad_patterns(write, line, message):
    with pytest.raises(InputError, match=rf"c.yml:3: .*{message}"):
        load_config(write("c.yml", f"alerter:\n  applications:\n    {line}"))


@pytest.fixture
def store(tmp_path):
    with open_store(tmp_path) as store:
        yield store


def sample(store, jobs, cluster="", count=12, **fields):
    """Store jobs, each a name and a profile, and give their summaries."""
    summaries = Summaries()
    for job_id, (name, profile) in enumerate(jobs, 1):
        record(store, [Job(job_id, START, "RUNNING", name=name, start=START + job_id, **fields)], cluster)
        for second, values in enumerate(samples_of(job_id, profile)[:count]):
            reading = dict.fromkeys((*SERIES, "network_share"), np.nan) | dict(zip(COLUMNS, values, strict=True))
            summaries.add([(cluster, job_id, START)], START + second, {k: np.array([v]) for k, v in reading.items()})
    return summaries


def finish(store, jobs, **fields):
    summaries = sample(store, jobs, end=START + 100, **fields)
    attempts = summaries.attempts()
    store.usage.keep_samples((attempt, summaries.held(attempt).to_bytes()) for attempt in attempts[1:])
    store.usage.finish(attempts, zip(attempts, summaries.signatures(attempts), strict=True))


async def test_training_on_the_store(store, tmp_path, write, no_shap):
    config = load_config(write("c.yml", {"alerter": {"applications": PATTERNS}}))
    with pytest.raises(InputError, match="has no finished job with enough samples"):
        await training.train(TrainRequest("application", config, tmp_path / FILE_NAME))
    with pytest.raises(InputError, match="no patterns say which job"):
        await training.train(TrainRequest("application", load_config(None), tmp_path / FILE_NAME))
    finish(store, [("job", PROFILES["solver"])] * 6, cluster="a", executables=("sh", "gmx"))
    finish(store, [("pack", PROFILES["packer"])] * 6 + [("job", PROFILES["solver"])], cluster="b")
    finish(store, [("pack", STRANGER)], cluster="c", count=4)
    request = TrainRequest("application", config, tmp_path / FILE_NAME, plot=tmp_path / "a.svg")
    report = (await training.train(request)).report
    assert request.plot.read_text().count("AP 1.00, ") == 2
    assert "12 jobs of 2 applications, with 3 metrics" in report[0]
    assert "solver: 7" in report
    counts = from_store(store, Patterns({})).views[:, :2, 0, COUNT]
    assert counts.T.tolist() == [[12, 12, 12, 12], [12, 9, 6, 3]]
    assert retrain(config.alerter.model_copy(update={"data_dir": tmp_path}))[0].startswith("no new ")
    assert not site_model_path(tmp_path, "application").exists()


def watch_of(store, summaries, tmp_path, write, raw):
    write(site_model_path(tmp_path, "application"), raw)
    saved = (Progress(each, [0] * len(USAGE), 0, START, summaries.to_bytes(each)) for each in summaries.attempts())
    store.usage.advance(START, saved)
    return live_model("application", load_config(write("c.yml", {"alerter": {"data_dir": str(tmp_path)}})), store)


async def test_with_no_patterns_a_job_is_held_to_the_class_that_it_is_named(store, tmp_path, write, synthetic):
    jobs = [("solver", PROFILES["solver"]), ("Solver", PROFILES["packer"]), ("packer", STRANGER), ("a", STRANGER)]
    watch = watch_of(store, sample(store, jobs, "lab", time_limit=600.0), tmp_path, write, synthetic[1].raw)
    honest, impostor, stranger = await watch.scores(None, START + 60)
    assert honest.value < 0.5 < 0.7 < min(impostor.value, stranger.value)
    assert dict(impostor.labels) == {"cluster": "lab", "job_id": "2", "application": "solver"}
    assert impostor.reasons.endswith("; it behaves like packer")
    assert "written_bytes_per_second averages " in stranger.reasons
    assert b'_info{application="unknown",cluster="lab",job_id="4"} 1' in render(watch.metrics())
    assert await watch.scores(None, START + 2 * 3600) == []  # Their ends were never heard of.
    assert render(watch.metrics()) == b""


async def test_a_young_job_is_not_judged(store, tmp_path, write, synthetic):
    watch = watch_of(store, sample(store, [("solver", STRANGER)], count=4), tmp_path, write, synthetic[1].raw)
    assert await watch.scores(None, START + 60) == []


async def test_a_model_of_other_metrics_does_not_serve(store, tmp_path, write, train, caplog):
    model, _ = await train(wide([*PROFILES.items()] * 2, ("a", "b")))
    watch = watch_of(store, sample(store, [("solver", STRANGER)]), tmp_path, write, model.read_bytes())
    with caplog.at_level(logging.WARNING), pytest.raises(QueryError, match="model's file cannot be used"):
        await watch.scores(None, START + 60)
    assert "running jobs have none of its metrics" in caplog.text
