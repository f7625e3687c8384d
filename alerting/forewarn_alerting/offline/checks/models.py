"""Trying the models in `data_dir` as the alerter will use them."""

import os
from pathlib import Path

from forewarn_alerting.inference import read_model
from forewarn_alerting.models.files import site_model_path
from forewarn_alerting.models.registry import KINDS
from forewarn_common.config.settings import Config
from forewarn_common.problems import InputError, Problems


def check_data_folder(config: Config) -> list[Path]:
    """Return the model files that were tried. Raises InputError."""
    data_dir = config.alerter.data_dir
    # Path's own methods would raise for an account that may not enter the folder.
    if os.path.isfile(data_dir):  # noqa: PTH113
        raise InputError(config.problem(("alerter", "data_dir"), f"{data_dir} is a file", "name a folder"))
    tried, problems = [], Problems()
    for kind in KINDS.values():
        if kind.check_config:
            with problems.gathering():
                kind.check_config(config)
        path = site_model_path(data_dir, kind.name)
        if os.path.exists(path):  # noqa: PTH110
            tried.append(path)
            with problems.gathering():
                read_model(path, kind.load_model)
    problems.raise_if_any()
    return tried
