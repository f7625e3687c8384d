"""From signatures to the model's input, for training and scoring alike."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from forewarn_alerting.jobs.sampling.signature import STATISTICS, Floats

Rows = NDArray[np.float32]

LEVELS = ("mean", "max", "median", "std", "p5", "p25", "p75", "p95")
"""The statistics that are in their metric's unit."""
USED = (*LEVELS, "skewness", "kurtosis")
FEWEST_SAMPLES = 5
"""A job that the alerter has sampled less often is neither judged nor learnt from."""

COUNT, MEAN = STATISTICS.index("count"), STATISTICS.index("mean")
_COLUMNS = [STATISTICS.index(name) for name in USED]


def feature_names(metrics: Sequence[str]) -> list[str]:
    return [f"{metric} {statistic}" for metric in metrics for statistic in USED]


def features_of(statistics: Floats, scales: Sequence[float]) -> Rows:
    """Turn jobs by metrics by STATISTICS into a row for each job. NaN is unknown.

    Well over a metric's scale, a feature is a logarithm, since twice the input often means twice the memory.
    """
    values = statistics[..., _COLUMNS]
    values[..., : len(LEVELS)] /= np.array(scales)[:, None]
    return np.arcsinh(values).astype(np.float32).reshape(len(values), len(scales) * len(USED))
