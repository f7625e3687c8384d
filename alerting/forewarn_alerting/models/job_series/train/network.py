"""The LSTM: three small ones, averaged. Each is stopped early by the third of the jobs that it is not trained on."""

import copy

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from forewarn_alerting.inference import FEATURES
from forewarn_alerting.models.job_series.features import CHANNELS, Scale, channels_of, steps_of
from forewarn_alerting.models.job_series.model import SeriesCard
from forewarn_alerting.models.job_series.train.dataset import TrainingPrefixes
from forewarn_alerting.training.graph import Graph
from forewarn_alerting.training.torch_export import network_to_onnx

FOLDS, HIDDEN, BATCH = 3, 24, 128
MAX_ROUNDS, PATIENCE, STEPS_A_ROUND = 60, 5, 40
MAX_CHECKED = 2000
AVERAGING = 0.98
"""The weights that are kept are a moving average, which is steadier than those after any one step."""
SERIES_DROPOUT = 0.3
"""The share of the series hidden in each example, so that it neither memorizes jobs nor needs every series."""


class _Lstm(nn.Module):
    def __init__(self, series: int) -> None:
        super().__init__()
        self.mix = nn.Linear(series * CHANNELS, HIDDEN)
        self.lstm, self.head = nn.LSTM(HIDDEN, HIDDEN, batch_first=True), nn.Linear(HIDDEN, 1)

    def forward(self, channels: Tensor) -> Tensor:
        odds: Tensor = self.head(self.lstm(self.mix(channels.flatten(2)).relu())[0][:, -1])
        return odds


class _Ensemble(nn.ModuleList):
    def forward(self, channels: Tensor) -> Tensor:
        return torch.stack([lstm(channels) for lstm in self]).mean(0)


class Network:
    def __init__(self, training: TrainingPrefixes) -> None:
        torch.manual_seed(0)
        torch.set_num_threads(1)
        self._series = training.series
        steps = [steps_of(run.samples.of(training.series), cuts) for run, cuts in training.prefixes]
        self.scales = [Scale.of(column) for column in np.concatenate([part[:, -1] for part in steps]).T]
        channels = torch.from_numpy(np.concatenate([channels_of(part, self.scales) for part in steps]))
        failed = torch.tensor(training.failed[:, None]).float()
        # Stratified by outcome, so that each fold has jobs of both kinds.
        folds = np.unique(training.failed * len(steps) + training.job, return_inverse=True)[1] % FOLDS
        self._ensemble = _Ensemble(_fit(channels, failed, torch.tensor(folds == fold)) for fold in range(FOLDS))
        self._sample = channels[:: len(channels) // MAX_CHECKED + 1].clone()

    def export(self, card: SeriesCard) -> bytes:
        """Raises ExportError."""
        graph = Graph(self._series)
        (odds,) = graph.embed(network_to_onnx(self._ensemble, {"channels": self._sample[:2]}), FEATURES)
        with torch.no_grad():
            expected = self._ensemble(self._sample).numpy()
        return graph.checked(card, {FEATURES: self._sample.numpy()}, {"log_odds": (odds, expected)})


def _fit(channels: Tensor, failed: Tensor, is_held_out: Tensor) -> nn.Module:
    lstm, loss = _Lstm(channels.shape[2]), nn.BCEWithLogitsLoss()
    optimiser = torch.optim.AdamW(lstm.parameters(), 0.005, weight_decay=0.1)
    average = AveragedModel(lstm, multi_avg_fn=get_ema_multi_avg_fn(AVERAGING))
    train_rows, checked = (~is_held_out).nonzero()[:, 0], is_held_out.nonzero()[:, 0]
    checked = checked[:: len(checked) // MAX_CHECKED + 1]
    best, best_loss, best_round = lstm, np.inf, 0
    for number in range(MAX_ROUNDS):
        for rows in train_rows[torch.randint(len(train_rows), (STEPS_A_ROUND, BATCH))]:
            shown = torch.rand(BATCH, 1, channels.shape[2], 1) > SERIES_DROPOUT
            optimiser.zero_grad()
            loss(lstm(channels[rows] * shown), failed[rows]).backward()
            nn.utils.clip_grad_norm_(lstm.parameters(), 1)
            optimiser.step()
            average.update_parameters(lstm)
        with torch.no_grad():
            error = float(loss(average(channels[checked]), failed[checked]))
        if error < best_loss - 1e-3:
            best, best_loss, best_round = copy.deepcopy(average.module), error, number
        elif number - best_round >= PATIENCE:
            break
    return best.eval()
