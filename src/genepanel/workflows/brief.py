"""Everything that a search must respect, checked before the long work and posed as problems."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from genepanel.data.candidates import best_markers, by_variance
from genepanel.data.dataset import Cells, Dataset, prepare
from genepanel.data.profiles import Profiles
from genepanel.errors import GenepanelError, UsageError
from genepanel.feedback import Messages, Progress
from genepanel.limits import free_memory
from genepanel.options import LIST_OPTIONS, SearchOptions
from genepanel.readers.gene_list import GeneList
from genepanel.readers.load import Data, as_sources, load_reference
from genepanel.readers.table import STDIN
from genepanel.report.stored_run import read_panel
from genepanel.runners import Runner
from genepanel.selection.constraints import Constraints, resolve_constraints
from genepanel.selection.feasibility import panel_limits
from genepanel.selection.problem import Problem

COPIES = 6  # of the candidates' values that a search may hold at once


@dataclass(frozen=True)
class Brief:
    dataset: Dataset
    profiles: Profiles
    constraints: Constraints
    options: SearchOptions
    device: torch.device
    lists: Mapping[str, GeneList]

    @classmethod
    def load(
        cls,
        data: Data,
        options: SearchOptions,
        lists: Mapping[str, GeneList],
        device: torch.device,
        messages: Messages,
        runner: Runner,
        progress: Progress,
    ) -> "Brief":
        """`lists` gives gene lists in place of the files that the options of those names would."""
        paths = {name: path for name in LIST_OPTIONS if name not in lists and (path := getattr(options, name))}
        if (
            sum(
                isinstance(source, Path) and source == STDIN
                for source in (*as_sources(data), options.metadata, *paths.values())
            )
            > 1
        ):
            raise UsageError("only one input can come from stdin.")
        lists = {**lists, **{name: read_panel(path) for name, path in paths.items()}}
        dataset = prepare(load_reference(data, options, messages), options, messages, None, runner, progress)
        return cls.of(dataset, options, lists, device, messages)

    @classmethod
    def of(
        cls,
        dataset: Dataset,
        options: SearchOptions,
        lists: Mapping[str, GeneList],
        device: torch.device,
        messages: Messages,
    ) -> "Brief":
        profiles = Profiles(dataset, options.seed)
        return cls(
            dataset, profiles, resolve_constraints(dataset, profiles, options, lists, messages), options, device, lists
        )

    def problems(self, k: int, label_weight: float) -> tuple[Problem, Problem]:
        """One on the training cells, and one on training and validation cells together."""
        slots = self.constraints.free_slots(k)
        if slots < 0:
            raise GenepanelError(f"--include has {k - slots:,} genes, but --k, which counts them, is {k}. Raise --k.")
        train, whole = (self._problem(cells, k, label_weight) for cells in (self.dataset.train, self.dataset.known))
        if slots and (rank := replace(train).rank(slots)) < slots:
            raise GenepanelError(
                f"--k {k} is more than {len(train.cells):,} training samples can support: any {rank} independent "
                f"genes already fit them exactly. The largest --k is {k - slots + rank}."
            )
        return train, whole

    def _problem(self, cells: Cells, k: int, label_weight: float) -> Problem:
        dataset, constraints, slots = self.dataset, self.constraints, self.constraints.free_slots(k)
        variances = cells.expression.variances() * dataset.spread**2
        candidates = self._candidates(cells, variances, k, label_weight > 0)
        needed = COPIES * 4 * len(cells) * (len(candidates) + len(constraints.included))
        if needed > free_memory():
            raise GenepanelError(
                f"{len(cells):,} cells × {len(candidates):,} candidates need about {needed / 2**30:.0f} GiB, more than "
                "is free. Lower --max-candidates or --max-cells."
            )
        return Problem(
            cells=cells,
            validation=dataset.validation,
            candidates=candidates,
            variances=variances[candidates],
            label_weight=label_weight,
            device=self.device,
            seed=self.options.seed,
            k=slots,
            included=np.array(constraints.included, int),
            limits=panel_limits(self.profiles, constraints, self.options, candidates, slots),
            wishes=constraints.wishes,
        )

    def _candidates(self, cells: Cells, variances: np.ndarray, k: int, guided: bool) -> np.ndarray:
        """The most variable genes that are allowed, and any others that the options may call for."""
        options, constraints, slots = self.options, self.constraints, self.constraints.free_slots(k)
        order = by_variance(self.dataset, variances, constraints.allowed)
        if len(order) < slots:
            rules = [f"{rule} rules out {count:,}" for rule, count in constraints.removed.items() if count]
            raise GenepanelError(
                f"the panel has {slots:,} places to fill, but {self.dataset.reference.name} has {len(order):,} "
                f"distinct genes that vary and are allowed{''.join(f'; {rule}' for rule in rules)}. "
                f"Lower --k{', or loosen a constraint' if rules else ''}."
            )
        if options.max_candidates < slots:
            raise GenepanelError(
                f"--k {k} needs {slots:,} candidates, but --max-candidates is {options.max_candidates}. Raise it."
            )
        wished = [*constraints.wishes.preferred, *constraints.wishes.focus]
        parts = [order[: options.max_candidates], order[np.isin(order, wished)]]
        if len(order) > options.max_candidates:
            if guided:
                parts.append(best_markers(cells, order))
            if options.min_markers:
                parts.append(order[self.profiles.contrast[:, order].any(0)])
            if options.budget is not None:  # the most variable genes are also the brightest
                peaks = self.profiles.counts[:, order].max(0)
                parts.append(order[peaks <= 2 * options.budget / k][: options.max_candidates // 3])
                parts.append(order[np.argsort(peaks, kind="stable")[:slots]])
        return np.unique(np.concatenate(parts))
