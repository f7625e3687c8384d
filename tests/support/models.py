"""Built-in models as a running alerter has them, and a site's own."""

from functools import partial

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from forewarn_alerting.models.interface import ModelContext
from forewarn_alerting.models.live import LiveModels
from forewarn_alerting.server.wiring import load_groups
from forewarn_alerting.store.store import FILE_NAME, Store


def live_models(config, store=None, **context):
    """With no `store`, it is one that has not been opened."""
    return LiveModels(ModelContext(config, store or Store(config.alerter.data_dir / FILE_NAME), **context))


def live_model(name, config, store=None, **context):
    """Return one model, as if a rule read it."""
    return live_models(config, store, thresholds={name: 0.8}, **context).context.live[name]


def live_groups(models):
    """Load the config's rules on these models."""
    config = models.context.config
    groups = load_groups(config, resolve_model=partial(models.resolve, config))
    models.configure(config, groups)
    return groups


def doubling_model():
    graph = helper.make_graph(
        [helper.make_node("MatMul", ["x", "weights"], ["score"])],
        "double",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [None, 1])],
        [helper.make_tensor_value_info("score", TensorProto.FLOAT, [None, 1])],
        [numpy_helper.from_array(np.array([[2]], np.float32), "weights")],
    )
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]).SerializeToString()
