"""Forward selection for a restricted autoencoder whose decoder has a closed form."""

from collections.abc import Sequence

import torch
from pydantic import Field

from genepanel.selectors.problem import Problem
from genepanel.selectors.protocol import Ranking, Selector, Tick, highest
from genepanel.selectors.reconstruction import Reconstruction


class ForwardRae(Selector):
    labels = "default"
    refits = True
    nested = False

    shortlist: int = Field(default=4, ge=1, le=64, description="Candidates refitted in full at each step.")

    def select(self, problem: Problem, k: int, seed: int, tick: Tick) -> Ranking:
        objective = Reconstruction(problem, k, seed)
        panel: list[int] = []
        while len(panel) < k:
            panel.append(self._best(objective, panel, len(panel)))
            tick(0.4 * len(panel) / k)
        return self._polish(objective, panel, lambda share: tick(0.4 + 0.6 * share))

    def refit(self, problem: Problem, k: int, trials: Sequence[Ranking], seed: int, tick: Tick) -> Ranking:
        return self._polish(Reconstruction(problem, k, seed), list(trials[0].genes), tick)

    def _polish(self, objective: Reconstruction, panel: list[int], tick: Tick) -> Ranking:
        for slot, gene in enumerate(panel):
            panel[slot] = self._best(objective, panel[:slot] + panel[slot + 1 :], slot, gene)
            tick(slot / len(panel))
        ranked: list[int] = []
        while panel:
            gains, private = objective.screen(ranked)
            ranked.append(panel.pop(int((gains + private)[panel].argmax())))
        return Ranking(ranked)

    def _best(self, objective: Reconstruction, panel: list[int], slot: int, holder: int | None = None) -> int:
        gains, private = objective.screen(panel)
        gains += private
        gains[panel] = -torch.inf
        rivals = highest(gains, min(self.shortlist, len(gains) - len(panel)))
        rivals = list(dict.fromkeys(rivals if holder is None else [holder, *rivals]))
        return rivals[int((objective.refit(panel, slot, rivals) + private[rivals]).argmax())]
