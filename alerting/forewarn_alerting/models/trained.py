"""A file from `forewarn train`: its card, the names of its columns, and running it."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ValidationError

from forewarn_alerting.models import metadata
from forewarn_alerting.models.onnx_model import MAX_MODEL_BYTES, brief, open_session, recorded_features
from forewarn_common.files import read_bytes
from forewarn_common.problems import BadValueError, InputError, Problem
from forewarn_common.text import shorten

FEATURES = "features"
"""The input that every model has."""

Arrays = dict[str, NDArray[np.float32]]


class BaseCard(BaseModel):
    kind: str


CardT = TypeVar("CardT", bound=BaseCard)
ModelT = TypeVar("ModelT")


class TrainedModel(Generic[CardT]):
    def __init__(self, raw: bytes, kind: str | None, card_type: type[CardT]) -> None:
        """Raises BadValueError for anything but a model of that kind, or with None, of any."""
        self._session = open_session(raw)
        self.remedy = f"make one with `forewarn train {kind or 'KIND'}`"
        properties = self._session.get_modelmeta().custom_metadata_map
        self.features = recorded_features(properties) or []
        self.input_names: list[str] = [given.name for given in self._session.get_inputs()]
        try:
            card = properties.get(metadata.CARD_KEY, "")
            if (own := BaseCard.model_validate_json(card).kind) != kind and kind:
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


def read_model(path: Path, load: Callable[[bytes], ModelT]) -> ModelT:
    """Raises InputError."""
    try:
        return load(read_bytes(path, MAX_MODEL_BYTES))
    except BadValueError as error:
        raise InputError(Problem(str(path), None, error.cause, error.fix)) from None
