"""Joining several models, and a little arithmetic, into one ONNX file."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray
from onnx import TensorProto, helper, numpy_helper
from skl2onnx import to_onnx
from sklearn.base import is_classifier

from forewarn_alerting import inference
from forewarn_alerting.inference import FEATURES, BaseCard, TrainedModel
from forewarn_alerting.training.export import OPSETS, checked_difference, serialised

# What onnxruntime has read since 1.15.
_IR_VERSION = 9


class Graph:
    """Values are named by strings. Where a method takes an array instead, that becomes a constant."""

    def __init__(self, features: Sequence[str]) -> None:
        self._features = list(features)
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []

    def op(self, kind: str, *inputs: str | ArrayLike, **attributes: Any) -> str:
        names = [given if isinstance(given, str) else self._constant(given) for given in inputs]
        self._nodes.append(helper.make_node(kind, names, [f"v{len(self._nodes)}"], **attributes))
        return str(self._nodes[-1].output[0])

    def pick(self, value: str, columns: Sequence[int]) -> str:
        return self.op("Gather", value, np.array(columns), axis=1)

    def features(self, names: Sequence[str]) -> str:
        return self.pick(FEATURES, [self._features.index(name) for name in names])

    def by_stage(self, rows: NDArray[Any]) -> str:
        """Select for each job the row for its stage."""
        stages = self.op("Cast", self.op("Squeeze", self.features(["stage"]), np.array([1])), to=TensorProto.INT64)
        return self.op("Gather", rows, stages)

    def linear(self, value: str, weights: ArrayLike, bias: ArrayLike) -> str:
        return self.op("Add", self.op("MatMul", value, weights), bias)

    def embed(self, model: onnx.ModelProto, *inputs: str) -> list[str]:
        """Copy a model in, fed with `inputs`. Return its outputs."""
        graph = onnx.compose.add_prefix_graph(model.graph, f"m{len(self._nodes)}_")
        for given, value in zip(graph.input, inputs, strict=True):
            self._nodes.append(helper.make_node("Identity", [value], [given.name]))
        self._nodes += graph.node
        self._constants += graph.initializer
        return [output.name for output in graph.output]

    def estimator(self, estimator: Any, value: str) -> str:
        """Return a regressor's prediction, or a classifier's probabilities."""
        example = np.zeros((1, estimator.n_features_in_), np.float32)
        options = {"zipmap": False} if is_classifier(estimator) else None
        model = to_onnx(estimator, example, target_opset=OPSETS, options=options)
        for node in model.graph.node:  # Hit rates are only a hint, and a tenth of the file.
            kept = [attribute for attribute in node.attribute if attribute.name != "nodes_hitrates"]
            del node.attribute[:]
            node.attribute.extend(kept)
        return self.embed(model, value)[-1]

    def checked(
        self, card: BaseCard, inputs: Mapping[str, NDArray[Any]], outputs: Mapping[str, tuple[str, NDArray[Any]]]
    ) -> bytes:
        """Return the file, if the serving code gets from it each output's expected values. Raises ExportError."""

        def declared(name: str, example: NDArray[Any]) -> onnx.ValueInfoProto:
            return helper.make_tensor_value_info(name, TensorProto.FLOAT, ["rows", *example.shape[1:]])

        graph = helper.make_graph(
            [*self._nodes, *(helper.make_node("Identity", [value], [name]) for name, (value, _) in outputs.items())],
            card.kind,
            [declared(name, example) for name, example in inputs.items()],
            [declared(name, expected) for name, (_, expected) in outputs.items()],
            self._constants,
        )
        opsets = [helper.make_opsetid(domain, version) for domain, version in OPSETS.items()]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="forewarn")
        raw = serialised(model, self._features, {inference.CARD_KEY: card.model_dump_json()})
        actual = TrainedModel(raw, card.kind, BaseCard).run(inputs)
        for name, (_, expected) in outputs.items():
            if actual[name].shape != expected.shape:
                raise ValueError(f"the output `{name}` has the shape {actual[name].shape}, not {expected.shape}")
            checked_difference(actual[name], expected)
        return raw

    def _constant(self, values: ArrayLike) -> str:
        array = np.asarray(values)
        array = array.astype(np.int64 if array.dtype.kind == "i" else np.float32)
        self._constants.append(numpy_helper.from_array(array, f"c{len(self._constants)}"))
        return str(self._constants[-1].name)
