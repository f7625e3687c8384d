"""`train` when the export is unfaithful, or no job is later than another."""

from dataclasses import replace

import pytest

from forewarn_alerting.models.train import train
from forewarn_alerting.training import export
from forewarn_alerting.training.request import TrainRequest
from forewarn_alerting.training.split import held_out_jobs
from forewarn_common.config.settings import Config
from forewarn_common.problems import InputError


@pytest.fixture
def order(tmp_path):
    """Synthetic jobs that all start at once, each on its own node."""
    rows = [
        f"{1_700_000_000 + 60 * step},n{job},{job},{label},{1 + sway * (step % 3)}"
        for job, (label, sway) in enumerate([("mining", 0.01), ("other", 1)] * 2, 1)
        for step in range(30)
    ]
    (path := tmp_path / "series.csv").write_text("\n".join(["timestamp,node,job_id,label,cpus_busy", *rows]))
    return TrainRequest("mining", Config(), series=path)


@pytest.mark.parametrize("kind", ["node-anomaly", "mining"])
async def test_an_unfaithful_export_is_told_as_a_problem(kind, order, monkeypatch):
    monkeypatch.setattr(export, "TOLERANCE", -1)
    with pytest.raises(InputError, match=r"(?s)series\.csv.*scores differ.*constraints\.txt"):
        await train(replace(order, kind=kind))


async def test_jobs_that_all_start_at_once_are_not_called_the_latest(order):
    assert "of 2 jobs (all start at once, so none is later)" in (await train(order)).report[1]
    assert held_out_jobs(2, [0, 0, 60]) == "the latest 2 jobs"
