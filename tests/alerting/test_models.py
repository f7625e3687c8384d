"""Export, loading and model rules. All data here is synthetic."""

import os
import pickle
import subprocess
import sys
import time

import numpy as np
import onnx
import pytest
from skl2onnx import to_onnx
from skl2onnx.common.data_types import FloatTensorType
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingClassifier, IsolationForest, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from forewarn_alerting.inference import OnnxModel
from forewarn_alerting.models.retraining import Schedule
from forewarn_alerting.training.export import ExportError, export_model
from forewarn_common.config.settings import AlerterConfig, Config, NodeAnomalyConfig, load_config
from forewarn_common.problems import BadValueError
from tests.support.alerting import Bench, rule_file
from tests.support.models import live_model

NAMES = ["load", "heat"]
ROWS = np.random.default_rng(0).random((600, 2), dtype=np.float32)
HOT_THOUGH_IDLE = (ROWS[:, 1] > ROWS[:, 0] + 0.2).astype(int)
WITH_GAPS = np.where(np.random.default_rng(1).random(ROWS.shape) < 0.2, np.nan, ROWS)


def fitted(estimator, rows=ROWS):
    return estimator.fit(rows[:400], HOT_THOUGH_IDLE[:400])


def plain_export(**options):
    """A file as someone else's script would write it, with none of forewarn's metadata."""
    return to_onnx(fitted(LogisticRegression(C=100)), ROWS[:1], target_opset=18, **options)


@pytest.mark.parametrize(
    ("estimator", "rows", "own_score"),
    [
        (make_pipeline(StandardScaler(), LogisticRegression()), ROWS, lambda m, x: m.predict_proba(x)[:, 1]),
        (HistGradientBoostingClassifier(max_iter=10), WITH_GAPS, lambda m, x: m.predict_proba(x)[:, 1]),
        (LinearRegression(), ROWS, lambda m, x: m.predict(x)),
        (IsolationForest(n_estimators=5, random_state=0), ROWS, lambda m, x: -m.decision_function(x)),
    ],
)
def test_an_export_scores_as_its_estimator_does(estimator, rows, own_score, tmp_path):
    export_model(fitted(estimator, rows), NAMES, rows[400:500], tmp_path / "m.onnx")
    model = OnnxModel((tmp_path / "m.onnx").read_bytes(), NAMES[::-1])
    assert model.columns == NAMES
    assert model.score(rows[500:]) == pytest.approx(own_score(estimator, rows[500:]), abs=1e-4)


@pytest.mark.parametrize(
    ("estimator", "rows"),
    [
        (RandomForestClassifier(10, random_state=0), WITH_GAPS),
        (CalibratedClassifierCV(make_pipeline(StandardScaler(), LogisticRegression())), ROWS),
        (make_pipeline(SimpleImputer(add_indicator=True), LogisticRegression()), WITH_GAPS),
    ],
)
def test_a_wrong_conversion_leaves_the_old_file(estimator, rows, write):
    path = write("m.onnx", "the old model")
    with pytest.raises(ExportError):
        export_model(fitted(estimator, rows), NAMES, rows[400:], path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["the old model"]


def test_the_parity_check_names_the_difference(tmp_path):
    with pytest.raises(ExportError, match="scores differ from the estimator's by"):
        export_model(
            fitted(RandomForestClassifier(10, random_state=0), WITH_GAPS), NAMES, WITH_GAPS[400:], tmp_path / "m"
        )


@pytest.mark.parametrize(
    "options", [{}, {"options": {"zipmap": False}}, {"initial_types": [("X", FloatTensorType([1, 2]))]}]
)
def test_any_classifier_file_gives_its_second_class(options):
    scores = OnnxModel(plain_export(**options).SerializeToString(), NAMES).score(ROWS[:5])
    assert scores == pytest.approx(fitted(LogisticRegression(C=100)).predict_proba(ROWS[:5])[:, 1], abs=1e-5)


def with_metadata(**properties):
    model = plain_export()
    onnx.helper.set_model_props(model, {f"forewarn.{key}": value for key, value in properties.items()})
    return model.SerializeToString()


def with_external_constant():
    model, tensor = plain_export(), onnx.numpy_helper.from_array(ROWS[:1])
    onnx.external_data_helper.set_external_data(tensor, "weights.bin")
    model.graph.node.append(onnx.helper.make_node("Constant", [], ["unused"], value=tensor))
    return model.SerializeToString()


def three_classes():
    return to_onnx(LogisticRegression().fit(ROWS, np.arange(600) % 3), ROWS[:1], target_opset=18).SerializeToString()


@pytest.mark.parametrize(
    ("make", "names", "cause"),
    [
        (lambda: b"", NAMES, "not an ONNX model"),
        (lambda: with_metadata()[:100], NAMES, "not an ONNX model"),
        (with_metadata, ["load"], "takes 2 columns, but the rule gives 1"),
        (lambda: with_metadata(format="1", features='["load", "fan"]'), NAMES, "takes load, fan, but the rule"),
        (lambda: with_metadata(format="1", features="["), NAMES, "list of features is damaged"),
        (lambda: with_metadata(format="2"), NAMES, "format 2, which this forewarn cannot read"),
        (with_external_constant, NAMES, "weights in another file"),
        (three_classes, NAMES, "gives 3 numbers for each row"),
    ],
)
def test_a_model_that_does_not_fit_is_refused(make, names, cause):
    with pytest.raises(BadValueError, match=cause):
        OnnxModel(make(), names)


async def test_a_rule_joins_its_inputs_on_the_labels_they_share(write):
    write("fan.onnx", plain_export().SerializeToString())
    model = {"path": "fan.onnx", "inputs": {"load": "load", "heat": "heat"}, "above": 0.9}
    rule = {"alert": "Fan", "model": model, "annotations": {"why": "{{ $reasons }}", "score": "{{ $score }}"}}
    (alert,) = await Bench(write("r.yml", rule_file(rule))).tick(
        'load{node="idle"} 0.1\nheat{node="idle",sensor="a"} 0.9\nheat{node="idle",sensor="b"} 0.1\n'
        'load{node="busy"} 0.9\nheat{node="busy",sensor="a"} 0.9\n'
        'load{node="unreadable"} NaN\nheat{node="unreadable",sensor="a"} 0.9\n'
        'heat{node="no load",sensor="a"} 0.9\n'
    )
    assert {("node", "idle"), ("sensor", "a")} <= set(alert.breach.labels)
    assert alert.breach.annotations["why"] == "load is 0.1, heat is 0.9"
    assert float(alert.breach.annotations["score"]) == alert.breach.value > 0.9


@pytest.mark.parametrize(
    ("is_usable", "interval", "is_due"), [(True, 86400, False), (False, 86400, True), (False, 0, False)]
)
def test_a_bad_model_is_trained_again_early(tmp_path, is_usable, interval, is_due):
    (stamp := tmp_path / "models/node-anomaly.last-training").parent.mkdir()
    stamp.touch()
    os.utime(stamp, (time.time() - 3600,) * 2)
    settings = AlerterConfig.model_construct(
        data_dir=tmp_path, node_anomaly=NodeAnomalyConfig(retrain_interval=f"{interval}s")
    )
    live = live_model("node-anomaly", Config(alerter=settings))
    live.file.is_usable, live.can_retrain = is_usable, lambda: True
    assert Schedule("node-anomaly", live).is_due() == is_due


async def test_training_stays_in_the_data_folder_when_a_reload_names_another(tmp_path):
    folders = []

    class Watched(Schedule):
        async def _run_child(self, settings):
            folders.append(settings.data_dir)
            return ""

    live = live_model("node-anomaly", Config(alerter=AlerterConfig.model_construct(data_dir=tmp_path)))
    schedule = Watched("node-anomaly", live)
    live.context.config = Config(alerter=AlerterConfig.model_construct(data_dir=tmp_path / "next"))
    await schedule.train()
    assert folders == [tmp_path]


def test_the_registry_loads_no_library_for_training_or_scoring():
    code = "import sys, forewarn_alerting.server.alerter; print(*{'onnx', 'onnxruntime', 'sklearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []


def test_settings_with_secrets_reach_the_training_process(write):
    alerter = {"prometheus": {"url": "http://prometheus.invalid", "basic_auth": {"username": "a", "password": "b"}}}
    alerter |= {
        "applications": {"solver": ["gmx*"]},
        "overrides": {"NodeDown": {"for": "5m"}},
        "grafana_url": "http://g.invalid",
    }
    settings = load_config(write("c.yml", {"alerter": alerter})).alerter
    assert pickle.loads(pickle.dumps(settings)) == settings
