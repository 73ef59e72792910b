"""How likely a cell's counts are under each profile, on any device. Shapes: N cells, T profiles, G genes."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from genepanel.data.matrix import spans

STEPS_PER_LOG = 3
CPU = torch.device("cpu")


def as_shares(values: np.ndarray) -> np.ndarray:
    return values / values.sum(-1, keepdims=True).clip(1e-30)


def on_device(values: np.ndarray, device: torch.device) -> Tensor:
    """As float32, with each row in one piece. On the CPU it may share the array's memory."""
    return torch.from_numpy(np.require(values, np.float32, ["C", "W"])).to(device)


@dataclass(frozen=True)
class CountsBySize:
    """Totals are rounded on the log scale, so that all cells of one size take one matrix product."""

    cells: int
    groups: list[tuple[float, Tensor, Tensor]]
    """The rounded total, the rows, and their counts."""

    @classmethod
    def of(cls, counts: Tensor) -> "CountsBySize":
        steps = np.round(STEPS_PER_LOG * np.log(counts.sum(1).cpu().numpy().clip(1)))
        groups = []
        for step in np.unique(steps):
            rows = torch.from_numpy(np.flatnonzero(steps == step)).to(counts.device)
            groups.append((math.exp(step / STEPS_PER_LOG), rows, counts.index_select(0, rows)))
        return cls(len(counts), groups)


class NegativeBinomial:
    """For a cell that is either typical, or has `heavy_spill` of its counts from the `ambient` profile."""

    def __init__(
        self,
        expected: np.ndarray,
        dispersion: float,
        ambient: np.ndarray | None = None,
        heavy_spill: float = 0.0,
        device: torch.device = CPU,
    ) -> None:
        shares = as_shares(expected)
        if ambient is not None and heavy_spill:
            shares = np.vstack([shares, (1 - heavy_spill) * shares + heavy_spill * as_shares(ambient)])
        self.profiles, self.dispersion = len(expected), float(dispersion)
        self.shares = on_device(shares.clip(1e-12), device)
        self._terms: dict[float, tuple[Tensor, Tensor]] = {}

    def log_likelihood(self, counts: CountsBySize) -> Tensor:
        """N × T, given each cell's total, and up to a constant for each cell."""
        result = self.shares.new_empty((counts.cells, self.profiles))
        for total, rows, values in counts.groups:
            weights, offsets = self._terms_for(total)
            for span in spans(len(rows), len(weights)):
                own = (values[span] @ weights.T).sub_(offsets)
                if len(weights) > self.profiles:
                    typical, heavy = own[:, : self.profiles], own[:, self.profiles :]
                    # This is logaddexp, which is slow on short rows.
                    own = torch.nn.functional.softplus(heavy - typical).add_(typical)
                result[rows[span]] = own
        return result

    def _terms_for(self, total: float) -> tuple[Tensor, Tensor]:
        if total not in self._terms:
            scaled = self.dispersion * total * self.shares
            logs = scaled.log1p()
            self._terms[total] = scaled.log_().sub_(logs), logs.sum(1) / self.dispersion
        return self._terms[total]


def mean_log1p(means: np.ndarray) -> np.ndarray:
    """The expected log1p of an overdispersed count, to second order."""
    return np.log1p(means) - (means + means**2 / 2) / (2 * (1 + means) ** 2)
