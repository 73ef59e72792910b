"""Algorithm 1 of the RAE paper: train with noisy inputs, drop the genes that bear the most noise, repeat.

Shapes: T trials, B cells in a minibatch, S surviving genes. Each trial keeps its own S genes.
"""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import ceil

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import embedding

from genepanel.compute import generator
from genepanel.data.split import Cells
from genepanel.models.networks import Graphed, StackedNetwork, minibatches, squared_error
from genepanel.models.optimiser import Adam
from genepanel.options import Recipe
from genepanel.runners import Tick
from genepanel.seeds import derive_seed
from genepanel.selection.problem import Problem
from genepanel.selection.protocol import Ranking, Selector

KEPT_SHARE = 0.8
FAST_BATCH, FAST_RATE, FAST_NOISE_RATE = 128, 3e-3, 3e-2
PAPER_RATE, PAPER_PATIENCE = 1e-3, 5
MOST_DOUBLINGS = 40
FAR_FROM_K = 8  # times k
STRIDE = 997


@dataclass
class Stack:
    network: StackedNetwork
    genes: Tensor
    """T × S"""
    noise: Tensor
    """T × S. The higher, the more corruption: logit p, or log σ."""
    penalty: Tensor
    """T values of λ."""
    streams: list[torch.Generator]

    def keep(self, size: int) -> None:
        """Drop the noisiest genes and their weights. The rest of the network is the next warm start."""
        best = self.noise.detach().argsort(dim=1, stable=True)[:, :size]
        first = self.network.weights[0].detach()
        self.network.weights[0] = first.take_along_dim(best[..., None], 1).requires_grad_()
        self.noise = self.noise.detach().gather(1, best).requires_grad_()
        self.genes = self.genes.gather(1, best)


class RestrictedAutoencoder(Selector):
    labels = "on request"
    included = "regressed out"
    resamples = False
    nested = False

    recipe: Recipe = Field(default="fast", description="Set by --recipe.")
    steps: int = Field(default=70, ge=10, description="Fast recipe: minimum number of steps per round.")
    eliminate: bool = Field(default=True, description="false ranks once and keeps the top k (the paper's Appendix G).")

    @abstractmethod
    def draw(self, shape: Sequence[int], stream: torch.Generator, device: torch.device) -> Tensor:
        """The random part of the corruption."""

    @abstractmethod
    def corrupt(self, inputs: Tensor, noise: Tensor, draws: Tensor) -> Tensor: ...

    @abstractmethod
    def regulariser(self, noise: Tensor) -> Tensor:
        """What λ multiplies, for each gene."""

    @abstractmethod
    def paper_penalty(self, single_cell: bool) -> float:
        """λ in Table 4."""

    def needs_more_noise(self, noise: Tensor) -> bool:
        """Whether the paper's recipe doubles λ and trains again."""
        return False

    def fast_inputs(self, problem: Problem) -> Tensor:
        return problem.standardised

    def noise_goal(self, excess: float) -> float:
        """The mean of sigmoid(noise) that the fast recipe steers λ towards, with `excess` times k genes left."""
        return 0.5  # the paper's threshold

    def stack_size(self, device: torch.device) -> int:
        # The paper's trials stop at different times, and wide outputs gain nothing from stacking.
        return 1 if self.recipe == "paper" else 5 if device.type == "cpu" else 32

    def needs_validation(self) -> bool:
        return self.recipe == "paper"

    def select(self, problem: Problem, k: int, seed: int, tick: Tick) -> Ranking:
        return self.select_stack(problem, k, [seed], tick)[0]

    def select_stack(self, problem: Problem, k: int, seeds: Sequence[int], tick: Tick) -> list[Ranking]:
        if self.recipe == "paper":
            stacks = [self._follow_paper(problem, k, seed, tick) for seed in seeds]
        else:
            stacks = [self.train_fast(problem, k, seeds, tick)]
        return [Ranking(genes) for stack in stacks for genes in stack.genes.tolist()]

    def sizes(self, genes: int, k: int) -> list[int]:
        """The number of genes in each round, then k."""
        sizes = [genes]
        while self.eliminate and sizes[-1] > k:
            # Far from k, the fast recipe halves: the lower half is clearly not competitive.
            share = 0.5 if self.recipe == "fast" and sizes[-1] > FAR_FROM_K * k else KEPT_SHARE
            sizes.append(max(k, int(sizes[-1] * share)))
        return [*sizes, k]  # a last round on the k genes themselves ranks them

    def train_fast(self, problem: Problem, k: int, seeds: Sequence[int], tick: Tick) -> Stack:
        targets = problem.targets / problem.targets.square().mean().sqrt()
        stack = self._start(problem, (100, 100, targets.shape[1]), seeds, penalty=1 / len(problem.candidates))
        inputs, sizes = self.fast_inputs(problem), self.sizes(len(problem.candidates), k)
        # Few rounds get more steps each: the network needs time to learn curves.
        steps = max(self.steps, 12 * self.steps // (len(sizes) - 1))
        for round, (size, next_size) in enumerate(pairwise(sizes)):
            self._fast_round(stack, inputs, targets, steps * (1 if round else 2), size / k)
            stack.keep(next_size)
            stack.penalty = stack.penalty * (size / next_size)
            tick((round + 1) / (len(sizes) - 1))
        return stack

    def _fast_round(self, stack: Stack, inputs: Tensor, targets: Tensor, steps: int, excess: float) -> None:
        device, (trials, genes) = inputs.device, stack.genes.shape
        batch = FAST_BATCH // 2 if excess > FAR_FROM_K else FAST_BATCH
        # Until the first drop every trial has every gene, and one copy serves them all.
        own = inputs[:, stack.genes].movedim(1, 0).flatten(0, 1) if genes < inputs.shape[1] else None
        starts = len(inputs) * torch.arange(trials, device=device)[:, None]
        picks = [torch.randint(len(inputs), (steps, batch), generator=s, device=s.device) for s in stack.streams]
        # Fresh random numbers would cost more than the network, so each step takes a new window on one bank.
        bank = torch.stack([self.draw((batch * genes + steps * STRIDE,), s, device) for s in stack.streams])
        weights, noise = Adam(stack.network.parameters(), FAST_RATE), Adam([stack.noise], FAST_NOISE_RATE)

        @Graphed
        def learn(rows: Tensor, draws: Tensor) -> None:
            cells = embedding(rows, inputs) if own is None else embedding(rows + starts, own)
            loss = self._objective(stack, cells, embedding(rows, targets), draws).sum()
            *gradients, noise_gradient = torch.autograd.grad(loss, [*weights.parameters, stack.noise])
            weights.step(gradients)
            noise.step([noise_gradient])

        for step, rows in enumerate(torch.stack(picks, 1).to(device)):
            learn(rows, bank.narrow(1, step * STRIDE, batch * genes).view(trials, batch, genes))
            if step % 10 == 9:
                shortfall = self.noise_goal(excess) - stack.noise.detach().sigmoid().mean(1)
                stack.penalty *= (3 * shortfall).exp()

    def _follow_paper(self, problem: Problem, k: int, seed: int, tick: Tick) -> Stack:
        single_cell = problem.cells.counts is not None
        hidden, batch = ((100,) * 4, 256) if single_cell else ((100,) * 2, 32)
        targets, held_targets = _every_gene(problem)
        held_out = problem.held_out[0] * problem.spread, held_targets
        stack = self._start(problem, (*hidden, targets.shape[1]), [seed], self.paper_penalty(single_cell))
        batches = minibatches(len(targets), batch, generator(seed), problem.device)
        sizes = self.sizes(len(problem.candidates), k)
        for round, next_size in enumerate(sizes[1:]):
            genes = stack.genes[0]
            inputs, check = problem.inputs[:, genes], held_out[0][None, :, genes]
            check_draws = self.draw(check.shape, stack.streams[0], problem.device)
            for _ in range(MOST_DOUBLINGS):
                optimiser = Adam([*stack.network.parameters(), stack.noise], PAPER_RATE)
                lowest, stale = float("inf"), 0
                while stale < PAPER_PATIENCE:
                    for _ in range(ceil(len(targets) / batch)):
                        rows = next(batches)
                        draws = self.draw((1, len(rows), len(genes)), stack.streams[0], problem.device)
                        optimiser.descend(self._objective(stack, inputs[None, rows], targets[rows], draws))
                    with torch.no_grad():
                        loss = float(self._objective(stack, check, held_out[1], check_draws))
                    lowest, stale = (loss, 0) if loss < lowest else (lowest, stale + 1)
                if not self.needs_more_noise(stack.noise.detach()):
                    break
                stack.penalty = 2 * stack.penalty
            stack.keep(next_size)
            tick((round + 1) / (len(sizes) - 1))
        return stack

    def _start(self, problem: Problem, layers: Sequence[int], seeds: Sequence[int], penalty: float) -> Stack:
        device, genes = problem.device, len(problem.candidates)
        return Stack(
            StackedNetwork.start([genes, *layers], seeds, device),
            torch.arange(genes, device=device).expand(len(seeds), -1),
            torch.zeros(len(seeds), genes, device=device, requires_grad=True),
            torch.full((len(seeds),), penalty, device=device),
            [generator(derive_seed(seed, "noise"), device) for seed in seeds],
        )

    def _objective(self, stack: Stack, inputs: Tensor, targets: Tensor, draws: Tensor) -> Tensor:
        """Equation 8 or 9 for each trial, with the error summed over genes and averaged over cells."""
        outputs = stack.network(self.corrupt(inputs, stack.noise[:, None], draws))
        return squared_error(outputs, targets) + stack.penalty * self.regulariser(stack.noise).sum(1)


def _every_gene(problem: Problem) -> tuple[Tensor, ...]:
    """The paper's targets, for training and validation cells."""

    def dense(cells: Cells) -> Tensor:
        blocks = problem.centre(cells).dense_blocks()
        return problem.with_labels(torch.cat([problem.tensor(block) for _, block in blocks]), cells)

    return problem.beyond_included(dense(problem.cells), dense(problem.held_out_cells))
