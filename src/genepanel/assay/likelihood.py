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
        self._add_terms([total for total, _, _ in counts.groups if total not in self._terms])
        for total, rows, values in counts.groups:
            for span in spans(rows.shape[0], self.shares.shape[0]):
                own = torch.nn.functional.linear(values[span], *self._terms[total])
                if own.shape[1] > self.profiles:
                    typical, heavy = own.chunk(2, 1)
                    # This is logaddexp, which is slow on short rows.
                    own = torch.nn.functional.softplus(heavy - typical).add_(typical)
                result.index_put_((rows[span],), own)
        return result

    def _add_terms(self, totals: list[float]) -> None:
        """For each total, the weights of the counts and a constant."""
        for span in spans(len(totals), self.shares.numel()):
            scaled = (
                on_device(self.dispersion * np.array(totals[span]), self.shares.device)[:, None, None] * self.shares
            )
            logs = scaled.log1p()
            terms = zip(scaled.log_().sub_(logs).unbind(), (logs.sum(2) / -self.dispersion).unbind(), strict=True)
            self._terms.update(zip(totals[span], terms, strict=True))


def mean_log1p(means: np.ndarray) -> np.ndarray:
    """The expected log1p of an overdispersed count, to second order."""
    return np.log1p(means) - (means + means**2 / 2) / (2 * (1 + means) ** 2)
