"""Loading and running ONNX files: a site's own with `OnnxModel`, and forewarn's with `TrainedModel`.

onnx and onnxruntime are imported late, so that commands which score nothing start sooner.
"""

import json
import logging
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ValidationError

from forewarn_common.files import read_bytes
from forewarn_common.problems import BadValueError, InputError, Problem
from forewarn_common.text import counted, shorten

log = logging.getLogger(__name__)

FORMAT_KEY = "forewarn.format"
FORMAT_VERSION = 1

FEATURES_KEY = "forewarn.features"
"""A JSON list of the input columns' names, in order."""

OUTPUT_KEY = "forewarn.output"
"""What the score means, in words."""

CARD_KEY = "forewarn.card"
"""A JSON object: the kind of model, and what it was trained on."""


MAX_MODEL_BYTES = 256 << 20

_INPUT_TYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64}
_SCORE_TYPES = (*_INPUT_TYPES, "seq(map(int64,tensor(float)))", "seq(map(string,tensor(float)))")
_EXPORT_AGAIN = "export it again; docs/own-models.md says what a model must look like"


class OnnxModel:
    """Any ONNX file, as a function from rows of named columns to one score each."""

    def __init__(self, raw: bytes, names: Sequence[str]) -> None:
        """Load a model that is to be given the columns `names`. Raises BadValueError if it cannot take them."""
        self._session = open_session(raw)
        self._inputs = self._session.get_inputs()
        if not self._inputs or any(given.type not in _INPUT_TYPES for given in self._inputs):
            raise BadValueError("the model's inputs are not all float or double", _EXPORT_AGAIN)
        outputs = self._session.get_outputs()
        self._output = next((output.name for output in outputs if output.type in _SCORE_TYPES), None)
        if self._output is None:
            raise BadValueError("the model has no float output to use as a score", _EXPORT_AGAIN)
        # scikit-learn's outlier detectors score lower for stranger rows; a rule fires on higher.
        self._sign = -1 if [output.name for output in outputs] == ["label", "scores"] else 1
        self.columns = self._ordered(names)
        try:
            self.score(np.ones((2, len(names))))
        except BadValueError:
            raise
        except Exception as error:  # onnxruntime's errors share no base class.
            raise BadValueError(f"the model does not run: {brief(error)}", _EXPORT_AGAIN) from None

    def score(self, rows: NDArray[np.float64]) -> NDArray[np.float64]:
        """Score rows whose values are in the order of `columns`."""
        one_at_a_time = self._inputs[0].shape[:1] == [1]
        batches = np.split(rows, len(rows)) if one_at_a_time else [rows]
        return self._sign * np.concatenate([self._run(batch) for batch in batches])

    def _run(self, rows: NDArray[np.float64]) -> NDArray[np.float64]:
        feed = {}
        for given, columns in zip(self._inputs, np.hsplit(rows, len(self._inputs)), strict=True):
            values = columns.ravel() if len(given.shape) == 1 else columns
            with np.errstate(over="ignore"):
                feed[given.name] = values.astype(_INPUT_TYPES[given.type])
        (output,) = self._session.run([self._output], feed)
        if isinstance(output, list):
            output = [[row[label] for label in sorted(row)] for row in output]
        scores = np.asarray(output, dtype=np.float64).reshape(len(rows), -1)
        if scores.shape[1] not in (1, 2):
            cause = f"the model gives {scores.shape[1]} numbers for each row"
            raise BadValueError(cause, "use a model that gives one score, or two class probabilities")
        return scores[:, -1]

    def _ordered(self, names: Sequence[str]) -> list[str]:
        """Use the model's own column order where it has one: the runtime cannot notice a wrong order."""
        own = recorded_features(self._session.get_modelmeta().custom_metadata_map)
        if own is None and len(self._inputs) > 1:
            own = [given.name for given in self._inputs]
        if own is not None and sorted(own) != sorted(names):
            cause = f"the model takes {shorten(', '.join(own), 200)}, but the rule gives {', '.join(names)}"
            raise BadValueError(cause, "give `inputs` one expression for each of the model's names")
        shape = self._inputs[0].shape
        if own is None and len(shape) == 2 and isinstance(shape[1], int) and shape[1] != len(names):
            cause = f"the model takes {counted(shape[1], 'column')}, but the rule gives {len(names)}"
            raise BadValueError(cause, "give `inputs` one expression for each column, in the model's order")
        return own or list(names)


def open_session(raw: bytes) -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    try:
        if not _names_another_file(raw):
            return onnxruntime.InferenceSession(raw, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # protobuf's and onnxruntime's errors share no base class.
        raise BadValueError(f"not an ONNX model that can be loaded: {brief(error)}", _EXPORT_AGAIN) from None
    raise BadValueError("the model keeps its weights in another file", "save it with them inside")


def _names_another_file(raw: bytes) -> bool:
    # A tensor gives its file under this key. Few models have the word, and importing onnx takes half a second.
    if b"location" not in raw:
        return False
    import onnx

    return _has_external_data(onnx.load_model_from_string(raw))


def _has_external_data(message: Any) -> bool:
    """The runtime would read any file that a tensor names, wherever in the graph the tensor is."""
    if message.DESCRIPTOR.name == "TensorProto":
        return bool(message.data_location == message.EXTERNAL)
    for field, value in message.ListFields():
        if field.message_type and any(map(_has_external_data, value if field.is_repeated else [value])):
            return True
    return False


def recorded_features(properties: dict[str, str]) -> list[str] | None:
    if FORMAT_KEY not in properties:
        return None
    if properties[FORMAT_KEY] != str(FORMAT_VERSION):
        cause = f"the model has format {shorten(properties[FORMAT_KEY])}, which this forewarn cannot read"
        raise BadValueError(cause, "upgrade forewarn, or export the model with this version")
    try:
        return [str(name) for name in json.loads(properties[FEATURES_KEY])]
    except (KeyError, TypeError, ValueError):
        raise BadValueError("the model's list of features is damaged", _EXPORT_AGAIN) from None


def brief(error: Exception) -> str:
    return shorten(" ".join(str(error).split()), 200)


FEATURES = "features"
"""The input that every model has."""

Arrays = dict[str, NDArray[np.float32]]


class BaseCard(BaseModel):
    kind: str


CardT = TypeVar("CardT", bound=BaseCard)
ModelT = TypeVar("ModelT")


class TrainedModel(Generic[CardT]):
    """A file from `forewarn train`: its card, the names of its columns, and running it."""

    def __init__(self, raw: bytes, kind: str | None, card_type: type[CardT]) -> None:
        """Raises BadValueError for anything but a model of that kind, or with None, of any."""
        self._session = open_session(raw)
        self.remedy = f"make one with `forewarn train {kind or 'KIND'}`"
        properties = self._session.get_modelmeta().custom_metadata_map
        self.features = recorded_features(properties) or []
        self.input_names: list[str] = [given.name for given in self._session.get_inputs()]
        try:
            card = properties.get(CARD_KEY, "")
            own = BaseCard.model_validate_json(card).kind
            if kind and own != kind:
                raise BadValueError(f"a {shorten(own)} model, not a {kind} model", self.remedy)
            self.card = card_type.model_validate_json(card)
        except ValidationError:
            raise BadValueError(f"not a {kind or 'forewarn'} model", self.remedy) from None

    def run(self, inputs: Mapping[str, NDArray[Any]]) -> Arrays:
        names = [output.name for output in self._session.get_outputs()]
        feed = {name: np.ascontiguousarray(inputs[name], np.float32) for name in self.input_names}
        return dict(zip(names, self._session.run(names, feed), strict=True))

    def check_outputs(self, sample: Mapping[str, NDArray[Any]], shapes: Mapping[str, tuple[int, ...]]) -> None:
        """Run it once, so that a mismatch is found at load. `shapes` leave out the rows."""
        try:
            found = {name: output.shape[1:] for name, output in self.run(sample).items()}
        except Exception as error:  # onnxruntime's errors share no base class.
            raise BadValueError(f"the model does not run: {brief(error)}", self.remedy) from None
        if not shapes.items() <= found.items():
            raise BadValueError(f"the model's outputs are not those of a {self.card.kind} model", self.remedy)


def try_model(raw: bytes, load: Callable[[bytes], ModelT]) -> ModelT:
    """Load a model. Whatever goes wrong is raised as BadValueError."""
    if len(raw) > MAX_MODEL_BYTES:
        raise BadValueError(f"the model is over {MAX_MODEL_BYTES >> 20} MiB", "train a smaller one")
    try:
        return load(raw)
    except BadValueError:
        raise
    except Exception as error:  # A model can fail in any way, and must not stop the alerter.
        raise BadValueError(f"the model does not load: {brief(error)}", "train it again") from None


def read_model(path: Path, load: Callable[[bytes], ModelT]) -> ModelT:
    """Raises InputError."""
    try:
        return try_model(read_bytes(path, MAX_MODEL_BYTES), load)
    except BadValueError as error:
        raise InputError(Problem(str(path), None, error.cause, error.fix)) from None


def check_file_metrics(path: Path, present: Sequence[str], needed: Sequence[str]) -> None:
    """Warn if a series file lacks some of a model's metrics, and raise InputError if it lacks them all."""
    missing = [name for name in needed if name not in present]
    names = shorten(", ".join(missing), 300)
    if len(missing) == len(needed):
        fix = "name them as in the data that the model was trained on"
        raise InputError(Problem(str(path), None, f"has none of the model's metrics: {names}", fix))
    if missing:
        log.warning("The file lacks metrics that the model knows: %s", names)
