"""The members that need torch to train: an LSTM over the user's latest jobs, and a graph network over similar ones."""

from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from forewarn_alerting.models.job_risk.table import Floats
from forewarn_alerting.models.job_risk.train.dataset import JobDataset
from forewarn_alerting.models.job_risk.train.members import FitMember, Scaler
from forewarn_alerting.training.graph import Graph
from forewarn_alerting.training.torch_export import network_to_onnx

HIDDEN = 32
BATCH = 256
EPOCHS, MIN_STEPS = 4, 200


class _Sequence(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(width, HIDDEN, batch_first=True)

    def forward(self, own: Tensor, jobs: Tensor) -> Tensor:
        states: Tensor = self.lstm(jobs)[0]
        return states[:, -1]


class _Neighbourhood(nn.Module):
    """Two rounds of attention: the neighbours pass messages among themselves, and then to the job."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.embed = nn.Linear(width, HIDDEN)
        self.message = nn.Linear(HIDDEN, HIDDEN)
        self.key = nn.Linear(HIDDEN, HIDDEN)

    def forward(self, own: Tensor, jobs: Tensor) -> Tensor:
        present, cosine = jobs[:, None, :, 0], jobs[:, None, :, 1]
        mask, nodes = 30 * (present - 1), self.embed(jobs).relu()
        among = (self.key(nodes) @ nodes.transpose(1, 2) / HIDDEN + mask).softmax(-1) * present
        nodes = nodes + self.message(among @ nodes).relu()
        inward = (own[:, None] @ nodes.transpose(1, 2) / HIDDEN + 5 * cosine + mask).softmax(-1) * present
        return (inward @ nodes)[:, 0]


class _Network(nn.Module):
    def __init__(self, features: int, reader: nn.Module) -> None:
        super().__init__()
        self.own, self.reader = nn.Sequential(nn.Dropout(0.3), nn.Linear(features, HIDDEN), nn.ReLU()), reader
        self.head = nn.Sequential(nn.Linear(2 * HIDDEN, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, 1))

    def forward(self, features: Tensor, jobs: Tensor) -> Tensor:
        own = self.own(features)
        odds: Tensor = self.head(torch.cat([own, self.reader(own, jobs)], dim=1))
        return odds


class DeepMember:
    def __init__(self, reader: type[nn.Module], input_name: str, data: JobDataset) -> None:
        torch.manual_seed(0)
        torch.set_num_threads(1)
        self._scaler, self._input_name = Scaler(data), input_name
        features, jobs = self._inputs(data)
        self._example = {"features": features[:2], "jobs": jobs[:2]}
        self._network = _Network(features.shape[1], reader(jobs.shape[2]))
        failed, weights = (torch.tensor(column[:, None]).float() for column in (data.failed, data.weight))
        steps = max(EPOCHS * len(data) // BATCH, MIN_STEPS)
        optimiser = torch.optim.AdamW(self._network.parameters(), weight_decay=0.1)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.004, total_steps=steps)
        for rows in torch.randint(len(data), (steps, BATCH)):
            odds = self._network(features[rows], jobs[rows])
            optimiser.zero_grad()
            nn.functional.binary_cross_entropy_with_logits(odds, failed[rows], weights[rows]).backward()
            optimiser.step()
            schedule.step()
        self._network.eval()

    def predict(self, data: JobDataset) -> Floats:
        batches = zip(*(tensor.chunk(len(data) // 4096 + 1) for tensor in self._inputs(data)), strict=True)
        with torch.no_grad():
            return np.asarray(torch.cat([self._network(*batch) for batch in batches]).sigmoid(), float)

    def emit(self, graph: Graph) -> str:
        model = network_to_onnx(self._network, self._example)
        (odds,) = graph.embed(model, self._scaler.emit(graph), self._input_name)
        return graph.op("Sigmoid", odds)

    def _inputs(self, data: JobDataset) -> tuple[Tensor, Tensor]:
        return torch.from_numpy(self._scaler.transform(data)), torch.from_numpy(data.inputs[self._input_name])


DEEP_MEMBERS: dict[str, FitMember] = {
    "graph network": partial(DeepMember, _Neighbourhood, "neighbours"),
    "LSTM": partial(DeepMember, _Sequence, "latest_jobs"),
}
