"""Each cell's most likely profiles, since cells × thousands of types would not fit in memory.

Shapes: N cells, T profiles, K shortlisted profiles, L levels of the taxonomy from fine to coarse.
"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from scipy.special import softmax
from torch import Tensor

from genepanel.assay.likelihood import on_device
from genepanel.assay.platform import Platform
from genepanel.assay.posterior import LOWEST_LOG_ODDS

SHORTLISTED = 64


@dataclass(frozen=True)
class Shortlist:
    profiles: np.ndarray
    """N × K, the most likely first."""
    likelihood: np.ndarray
    """N × K: the log likelihoods, less that of the first."""
    others: np.ndarray
    """N × (1 + L): the tempered odds of all other profiles, and of those with the first one's name at each level."""

    @classmethod
    def empty(cls, cells: int, levels: np.ndarray) -> "Shortlist":
        shape = cells, min(SHORTLISTED, levels.shape[1])
        return cls(
            np.empty(shape, np.int32), np.empty(shape, np.float32), np.empty((cells, 1 + len(levels)), np.float32)
        )

    @classmethod
    def of(cls, likelihood: Tensor, platform: Platform, temperatures: np.ndarray, levels: np.ndarray) -> "Shortlist":
        """`likelihood` is N × T. `levels` is L × T, and has a code for each profile's name."""
        device = likelihood.device
        log_odds = likelihood + on_device(platform.label_prior, device)
        profiles = log_odds.topk(min(SHORTLISTED, levels.shape[1]))[1]
        likelihood = likelihood - likelihood.gather(1, profiles[:, :1])
        odds = (likelihood / on_device(temperatures, device)[:, None]).clamp_(min=LOWEST_LOG_ODDS).exp_()
        odds.mul_(on_device(platform.composition, device)).scatter_(1, profiles, 0.0)
        alike = [odds.where(level == level[profiles[:, :1]], 0.0).sum(1) for level in on_device(levels, device)]
        parts = profiles, likelihood.gather(1, profiles), torch.stack([odds.sum(1), *alike], 1)
        return cls(*(part.cpu().numpy() for part in parts))

    def __getitem__(self, rows: slice) -> "Shortlist":
        return Shortlist(self.profiles[rows], self.likelihood[rows], self.others[rows])

    def __setitem__(self, rows: slice, part: "Shortlist") -> None:
        self.profiles[rows] = part.profiles
        self.likelihood[rows] = part.likelihood
        self.others[rows] = part.others

    def posterior(self, log_prior: np.ndarray) -> np.ndarray:
        """N × K."""
        return softmax(self.likelihood + log_prior.astype(np.float32)[self.profiles], 1)

    def best(self, log_prior: np.ndarray, owners: np.ndarray) -> np.ndarray:
        """Each cell's type. `owners` gives each profile its type, and a type may have several profiles."""
        posterior, types = self.posterior(log_prior), owners[self.profiles]
        if owners.max() + 1 < len(owners):
            posterior = np.take_along_axis(by_column(posterior, types, len(owners)).toarray(), types, 1)
        return types[np.arange(len(types)), posterior.argmax(1)]

    def probabilities(
        self, chosen: np.ndarray, composition: np.ndarray, temperatures: np.ndarray, levels: np.ndarray
    ) -> np.ndarray:
        """L × N: the probability that a cell has the name of its `chosen` profile."""
        odds = np.exp(self.likelihood / temperatures[:, None]) * composition.astype(np.float32)[self.profiles]
        found = []
        for level, others in zip(levels, self.others.T[1:], strict=True):
            alike = level[self.profiles] == level[chosen, None]
            found.append((odds * alike).sum(1) + others * alike[:, 0])
        return np.array(found) / (odds.sum(1) + self.others[:, 0])


def by_column(values: np.ndarray, columns: np.ndarray, width: int) -> sparse.csr_matrix:
    """N × `width`, from N × K values and their columns."""
    starts = np.arange(len(values) + 1) * values.shape[1]
    return sparse.csr_matrix((values.ravel(), columns.ravel(), starts), (len(values), width), copy=True)
