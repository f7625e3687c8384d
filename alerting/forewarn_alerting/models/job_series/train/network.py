"""The LSTM: three small ones, each stopped where it does best on the third of the jobs that it does not learn from."""

import copy

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from forewarn_alerting.inference import FEATURES
from forewarn_alerting.models.job_series.features import CHANNELS, Scale, channels_of, steps_of
from forewarn_alerting.models.job_series.model import Card
from forewarn_alerting.models.job_series.train.lessons import Lessons
from forewarn_alerting.training.graph import Graph
from forewarn_alerting.training.torch_export import network_to_onnx

FOLDS, HIDDEN, BATCH = 3, 24, 128
MOST_ROUNDS, PATIENCE, STEPS_A_ROUND = 60, 5, 40
MOST_CHECKED = 2000
AVERAGING = 0.98
"""The weights that are kept are a moving average, which is steadier than those after any one step."""
HIDDEN_SHARE = 0.3
"""Of the series, in each example, so that it neither knows jobs by heart nor needs every series."""


class _Reader(nn.Module):
    def __init__(self, series: int) -> None:
        super().__init__()
        self.mix = nn.Linear(series * CHANNELS, HIDDEN)
        self.lstm, self.head = nn.LSTM(HIDDEN, HIDDEN, batch_first=True), nn.Linear(HIDDEN, 1)

    def forward(self, channels: Tensor) -> Tensor:
        odds: Tensor = self.head(self.lstm(self.mix(channels.flatten(2)).relu())[0][:, -1])
        return odds


class _Committee(nn.ModuleList):
    def forward(self, channels: Tensor) -> Tensor:
        return torch.stack([reader(channels) for reader in self]).mean(0)


class Network:
    def __init__(self, lessons: Lessons) -> None:
        torch.manual_seed(0)
        torch.set_num_threads(1)
        self._series = lessons.series
        steps = [steps_of(samples.of(lessons.series), cuts) for samples, cuts in lessons.prefixes]
        self.scales = [Scale.of(column) for column in np.concatenate([part[:, -1] for part in steps]).T]
        channels = torch.from_numpy(np.concatenate([channels_of(part, self.scales) for part in steps]))
        failed = torch.tensor(lessons.failed[:, None]).float()
        # Dealt out by outcome, so that each fold has jobs of both kinds.
        folds = np.unique(lessons.failed * len(steps) + lessons.job, return_inverse=True)[1] % FOLDS
        self._committee = _Committee(_fitted(channels, failed, torch.tensor(folds == fold)) for fold in range(FOLDS))
        self._sample = channels[:: len(channels) // MOST_CHECKED + 1].clone()

    def export(self, card: Card) -> bytes:
        """Raises ExportError."""
        graph = Graph(self._series)
        (odds,) = graph.embed(network_to_onnx(self._committee, {"channels": self._sample[:2]}), FEATURES)
        with torch.no_grad():
            expected = self._committee(self._sample).numpy()
        return graph.checked(card, {FEATURES: self._sample.numpy()}, {"log_odds": (odds, expected)})


def _fitted(channels: Tensor, failed: Tensor, is_held_out: Tensor) -> nn.Module:
    reader, loss = _Reader(channels.shape[2]), nn.BCEWithLogitsLoss()
    optimiser = torch.optim.AdamW(reader.parameters(), 0.005, weight_decay=0.1)
    average = AveragedModel(reader, multi_avg_fn=get_ema_multi_avg_fn(AVERAGING))
    taught, checked = (~is_held_out).nonzero()[:, 0], is_held_out.nonzero()[:, 0]
    checked = checked[:: len(checked) // MOST_CHECKED + 1]
    best, least, best_round = reader, np.inf, 0
    for number in range(MOST_ROUNDS):
        for rows in taught[torch.randint(len(taught), (STEPS_A_ROUND, BATCH))]:
            shown = torch.rand(BATCH, 1, channels.shape[2], 1) > HIDDEN_SHARE
            optimiser.zero_grad()
            loss(reader(channels[rows] * shown), failed[rows]).backward()
            nn.utils.clip_grad_norm_(reader.parameters(), 1)
            optimiser.step()
            average.update_parameters(reader)
        with torch.no_grad():
            error = float(loss(average(channels[checked]), failed[checked]))
        if error < least - 1e-3:
            best, least, best_round = copy.deepcopy(average.module), error, number
        elif number - best_round >= PATIENCE:
            break
    return best.eval()
