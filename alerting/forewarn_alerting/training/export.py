"""Writing a scikit-learn model as an ONNX file, only if the file gives the same scores."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from onnx import ModelProto
from skl2onnx import to_onnx
from sklearn.base import is_classifier, is_outlier_detector, is_regressor

from forewarn_alerting import inference
from forewarn_alerting.inference import OnnxModel
from forewarn_common.files import write_whole
from forewarn_common.problems import InputError, Problem
from forewarn_common.text import shorten

# Correct exports differ by under 1e-6, and the ones known to go wrong by 0.02 or more.
TOLERANCE = 1e-4

OPSETS = {"": 18, "ai.onnx.ml": 3}


class ExportError(Exception):
    """The model could not be exported faithfully. No file was written."""


@contextmanager
def reporting_export_errors(source: object) -> Iterator[None]:
    """Turn ExportError into InputError about `source`. forewarn's own models export well with the tested versions."""
    try:
        yield
    except ExportError as error:
        raise InputError(Problem(str(source), None, str(error), "install the versions in constraints.txt")) from None


def export_model(estimator: Any, features: Sequence[str], check_rows: ArrayLike, path: str | os.PathLike[str]) -> float:
    """Write a fitted two-class classifier, regressor or outlier detector to `path`.

    `features` names the columns. `check_rows` are held-out rows, with NaN in some if the rule's inputs can
    be NaN. Returns the largest difference found between the estimator's scores and the file's.
    """
    rows = np.asarray(check_rows, dtype=np.float32)
    if rows.ndim != 2 or not len(rows) or rows.shape[1] != len(features) or len(set(features)) < len(features):
        raise ExportError(f"need rows with one column for each of {len(features)} distinct features")
    try:
        expected, meaning = _own_scores(estimator, rows)
        options = {"zipmap": False} if is_classifier(estimator) else None
        model = to_onnx(estimator, rows[:1], target_opset=OPSETS, options=options)
        raw = serialised(model, features, {inference.OUTPUT_KEY: meaning})
        # Scored by the code that serves it, so that the check covers the choice of output too.
        actual = OnnxModel(raw, features).score(rows.astype(np.float64))
    except Exception as error:  # The converters raise whatever they meet.
        raise ExportError(f"cannot export {type(estimator).__name__}: {shorten(str(error), 300)}") from error
    difference = checked_difference(actual, expected)
    write_whole(Path(path), raw)
    return difference


def serialised(model: ModelProto, features: Sequence[str], properties: Mapping[str, str]) -> bytes:
    common = {inference.FORMAT_KEY: str(inference.FORMAT_VERSION), inference.FEATURES_KEY: json.dumps(list(features))}
    for key, value in {**common, **properties}.items():
        model.metadata_props.add(key=key, value=value)
    return bytes(model.SerializeToString())


def checked_difference(actual: NDArray[Any], expected: NDArray[Any]) -> float:
    difference = float(np.max(np.abs(actual - expected)) / max(1.0, np.max(np.abs(expected))))
    if not difference <= TOLERANCE:
        raise ExportError(
            f"the ONNX model's scores differ from the estimator's by {difference:.2g}, over the limit of "
            f"{TOLERANCE:g}; docs/own-models.md lists the estimators that convert wrongly"
        )
    return difference


def _own_scores(estimator: Any, rows: NDArray[np.float32]) -> tuple[NDArray[np.float64], str]:
    if is_classifier(estimator):
        if len(estimator.classes_) != 2:
            raise ValueError(f"it has {len(estimator.classes_)} classes, and a rule needs two")
        return estimator.predict_proba(rows)[:, 1], f"the probability of class {estimator.classes_[1]}"
    if is_outlier_detector(estimator):
        return -estimator.decision_function(rows), "how anomalous the row is; over 0 is an outlier"
    if is_regressor(estimator):
        return np.ravel(estimator.predict(rows)), "the predicted value"
    raise ValueError("it is not a classifier, a regressor or an outlier detector")
