"""Trying the models in `data_dir` as the alerter will use them. onnxruntime is imported only if there is one."""

import os
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from forewarn_alerting.models.kinds import KINDS, site_model_path
from forewarn_common.config.settings import Config
from forewarn_common.problems import BadValueError, InputError, Problems


def check_data_folder(config: Config) -> list[Path]:
    """Give the model files that were tried. Raises InputError."""
    if os.path.isfile(data_dir := config.alerter.data_dir):  # noqa: PTH113
        raise InputError(config.problem(("alerter", "data_dir"), f"{data_dir} is a file", "name a folder"))
    paths, problems = {kind: site_model_path(data_dir, kind) for kind in KINDS}, Problems()
    with problems.gathering():
        _check_torch(config)
    # Path.exists would raise for an account that may not enter the folder.
    present = {kind: path for kind, path in paths.items() if os.path.exists(path)}  # noqa: PTH110
    for kind, path in present.items():
        from forewarn_alerting.models.trained import read_model

        with problems.gathering():
            read_model(path, partial(try_model, kind))
    problems.raise_if_any()
    return list(present.values())


def _check_torch(config: Config) -> None:
    settings = config.alerter.job_risk
    trains = settings.retrain_interval and not config.alerter.models_from
    if settings.deep and trains and find_spec("torch") is None:
        fix = "install the extra `deep`, as with `pip install '.[deep]'` in forewarn's folder, or remove the key"
        raise InputError(config.problem(("alerter", "job_risk", "deep"), "`deep` needs torch, which is missing", fix))


def try_model(kind: str, raw: bytes) -> object:
    """Load and run it, or raise BadValueError."""
    from forewarn_alerting.models.application import watch as applications
    from forewarn_alerting.models.job_risk.model import JobModel
    from forewarn_alerting.models.job_series.model import SeriesModel
    from forewarn_alerting.models.mining import watch as mining
    from forewarn_alerting.models.node_anomaly import live as anomalies
    from forewarn_alerting.models.onnx_model import MAX_MODEL_BYTES, brief

    loaders: dict[str, Callable[[bytes], object]] = {
        "job-failure": partial(JobModel, kind="job-failure"),
        "runtime": partial(JobModel, kind="runtime"),
        "job-series": SeriesModel,
        "application": applications.load,
        "mining": mining.load,
        "node-anomaly": anomalies.load,
    }
    if len(raw) > MAX_MODEL_BYTES:
        raise BadValueError(f"the model is over {MAX_MODEL_BYTES >> 20} MiB", "train a smaller one")
    try:
        return loaders[kind](raw)
    except BadValueError:
        raise
    except Exception as error:  # A model can fail in any way, and must not stop the alerter.
        raise BadValueError(f"the model does not load: {brief(error)}", "train it again") from None
