"""`check` on the models in the alerter's data_dir."""

import shutil
import sys

import pytest

from forewarn_alerting.models.files import shipped_path, site_model_path
from forewarn_alerting.offline.checks import check_data_folder
from forewarn_common.config.settings import load_config
from forewarn_common.problems import InputError
from tests.support.processes import forewarn


def test_each_model_is_tried_as_the_kind_that_its_name_gives(write, tmp_path):
    config = write("forewarn.yml", f"alerter: {{data_dir: {tmp_path}, rules: []}}")
    good, damaged, misnamed = (site_model_path(tmp_path, kind) for kind in ("mining", "runtime", "application"))
    good.parent.mkdir()
    shutil.copy(shipped_path("mining"), good)
    done = forewarn("check", "--config", config)
    assert (done.returncode, f"{good}: valid\n" in done.stdout) == (0, True)

    damaged.write_bytes(good.read_bytes()[:1000])
    shutil.copy(good, misnamed)
    done = forewarn("check", "--config", config)
    assert (done.returncode, [str(path) in done.stderr for path in (good, damaged, misnamed)]) == (
        2,
        [False, True, True],
    )


def test_deep_needs_torch_only_where_the_alerter_trains(write, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    deep = "alerter:\n  job_risk:\n    deep: true\n"
    with pytest.raises(InputError, match=r"forewarn.yml:3: .*needs torch"):
        check_data_folder(load_config(write("forewarn.yml", deep)))
    assert check_data_folder(load_config(write("forewarn.yml", deep + "    retrain_interval: 0s\n"))) == []
