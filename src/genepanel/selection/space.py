"""The genes that a search may choose among on one set of training cells, posed as a problem."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
from scipy import linalg

from genepanel.assay.settings import OTHER_PLATFORM, SAME_PLATFORM
from genepanel.compute import generator, resolve_device
from genepanel.data.profiles import Profiles
from genepanel.data.split import Cells, Split
from genepanel.errors import GenepanelError, listing
from genepanel.genes.lists import GeneList
from genepanel.limits import free_memory
from genepanel.messages import Messages
from genepanel.models.linalg import gram_of, on_host
from genepanel.options import SearchOptions
from genepanel.seeds import derive_seed
from genepanel.selection.constraints import Constraints, ProbeSites, resolve_constraints
from genepanel.selection.feasibility import Limits, Reserve, broken_limits, find_panel, limit_rows, panel_limits
from genepanel.selection.pilot import Pilot, TypedPilot
from genepanel.selection.problem import Problem
from genepanel.selection.top_markers import clearest_markers, top_markers

COPIES = 6  # of the candidates' values that a search may hold at once
BASELINE_CANDIDATES = 3000
FEWEST_FOR_RANK = 500  # cells


@dataclass(frozen=True)
class SearchSpace:
    split: Split
    profiles: Profiles
    constraints: Constraints
    options: SearchOptions
    strict: bool
    """False in a fold, where fewer cells may narrowly break a constraint that all cells meet."""
    pilot: TypedPilot | None

    @classmethod
    def of(
        cls,
        split: Split,
        options: SearchOptions,
        lists: Mapping[str, GeneList],
        messages: Messages,
        strict: bool = True,
        pilot: Pilot | None = None,
        sites: ProbeSites | None = None,
    ) -> "SearchSpace":
        profiles = Profiles(split, split.train)
        typed = pilot.typed_by(split, strict) if pilot and profiles.kind == "type" else None
        failed = typed.failed.tolist() if typed else []
        if pilot and typed:
            messages.note(
                f"The pilot ({pilot.name}) has {len(pilot.genes):,} of the reference's genes. "
                f"{typed.types.sizes().sum():,} of its cells were annotated and used."
                + f" These probes failed in the pilot: {listing(list(split.sample.genes.names[failed]))}."
                * bool(failed)
            )
        constraints = resolve_constraints(split, profiles, options, lists, messages, strict, failed, sites)
        return cls(split, profiles, constraints, options, strict, typed)

    @property
    def is_limited(self) -> bool:
        """Whether there is a limit on the panel as a whole."""
        return bool(self.options.budget is not None or self.options.min_markers or self.constraints.sets)

    @property
    def device(self) -> torch.device:
        """Resolved on the current machine, because a cluster's workers may differ from the client."""
        return resolve_device(self.options.device)

    def measured(self, panel: Sequence[int]) -> list[int]:
        """With any stock panel."""
        return list(dict.fromkeys([*self.constraints.stock, *panel]))

    def broken_by(self, panel: list[int], exempt: Collection[int] = ()) -> list[str]:
        """In words, the user's constraints that this panel breaks. `exempt` genes count only towards its limits."""
        names, broken = self.split.sample.genes.names, []
        for rule, ruled_out in self.constraints.rules.items():
            if genes := [names[gene] for gene in panel if ruled_out[gene] and gene not in exempt]:
                broken.append(f"{rule} (it excludes {listing(genes, 5)})")
        return broken + broken_limits(self.profiles, self.constraints, self.options, panel)

    def problem(self, k: int, label_weight: float, validated: bool = False) -> Problem:
        """`validated` keeps the validation cells apart from those that are fitted."""
        train, constraints, slots = self.split.train, self.constraints, self.constraints.free_slots(k)
        if slots < 0:
            raise GenepanelError(
                f"--include has {k - slots:,} genes, but --k is {k}. Included genes count towards --k. Raise --k."
            )
        cells = train[~self.split.validation] if validated else train
        if (states := cells.design.states) and np.count_nonzero(states.sizes()) < 2:  # the fold holds all the others
            label_weight = 0
        problem = self._posed(
            cells, self._candidates(cells, slots, k, label_weight > 0, constraints.searched), label_weight
        )
        limits = limit_rows(
            self.profiles, constraints, constraints.included, self.options, problem.candidates, self.strict
        )
        if limits and constraints.before and not self.strict:  # the user's edit was made to fit the delivered panel
            limits = find_panel(limits, slots)
        elif limits:
            limits = panel_limits(limits, self.profiles, constraints, self.options, problem.candidates, slots)
        included = self.measured(constraints.included)
        validation = train[self.split.validation] if validated else None
        return replace(problem, k=slots, included=np.array(included, int), limits=limits, validation=validation)

    def among(self, genes: np.ndarray, label_weight: float) -> Problem:
        """With just these as candidates, whether they are included, allowed or neither."""
        return self._posed(self.split.train, genes, label_weight)

    def beyond(self, panel: list[int], guided: bool) -> Problem:
        """With this panel included, and without the limits on a panel as a whole."""
        cells = self.split.train
        pool, names = self._candidates(cells, 0, 1, guided), pd.Index(self.split.sample.genes.names)
        problem = self._posed(cells, pool[~names[pool].isin(names[panel])], float(guided))
        return replace(problem, included=np.array(self.measured(panel), int))

    def likely_genes(self) -> np.ndarray:
        """All that a search might consider if a good part of its candidates were ruled out."""
        wider = replace(
            self, options=self.options.model_copy(update={"max_candidates": 3 * self.options.max_candidates // 2})
        )
        candidates = wider._candidates(
            self.split.train, 0, self.options.largest_k, self.split.train.design.states is not None
        )
        return np.union1d(candidates, self.constraints.included).astype(int)

    def pool_size(self, label_weight: float) -> int:
        """How many genes a panel is drawn from, which sets what agreement between trials is due to chance."""
        return len(self._candidates(self.split.train, 0, 1, label_weight > 0)) + len(self.constraints.included)

    def check_support(self, problem: Problem, k: int, share: float = 1) -> None:
        """`share` is the part of these cells that the same search will have in a fold."""
        if not (slots := problem.k):
            return
        cells = int(share * len(problem.cells))
        corner = replace(
            problem,
            cells=problem.cells.at_most(max(FEWEST_FOR_RANK, 2 * slots)),
            candidates=problem.candidates[: 2 * slots],
        )
        rank = _rank(corner)  # nearly always enough
        if (rank := min(cells - 1, rank if rank >= slots else _rank(problem))) < slots:
            raise GenepanelError(
                f"--k {k} is too large for {cells:,} training cells or samples: any {rank} independent genes already "
                f"fit them exactly. The largest --k is {k - slots + rank}."
            )

    def baselines(self, k: int, among: np.ndarray | None = None) -> dict[str, list[int]]:
        """Baseline panels under the same constraints. Empty if no k genes meet the constraints."""
        constraints, variances, train = self.constraints, self.split.variances, self.split.train
        forced = constraints.forced if len(constraints.forced) < k else []
        pool = self._by_variance(variances, constraints.allowed | np.isin(range(len(variances)), constraints.included))
        pool, slots = pool[~np.isin(pool, forced)], k - len(forced)
        pool = pool if among is None else pool[np.isin(pool, among)]
        if len(pool) < slots:
            return {}
        candidates = pool[: max(k, BASELINE_CANDIDATES)]
        # A random number for each gene, so that every fold draws nearly the same panel.
        lots = np.random.default_rng(derive_seed(self.options.seed, "random baseline")).random(len(variances))
        orders = {"variance": candidates, "random": candidates[np.argsort(lots[candidates])]}
        limited = self.is_limited
        if train.labels:
            orders["markers"] = pool[top_markers(train, pool, len(candidates) if limited else slots)]
        if not limited:
            return {name: [*forced, *order[:slots].tolist()] for name, order in orders.items()}
        genes = np.unique(np.concatenate([*orders.values(), self._candidates(train, slots, k, bool(train.labels))]))
        if (
            limits := find_panel(limit_rows(self.profiles, constraints, forced, self.options, genes, False), slots)
        ) is None:
            return {}
        return {name: [*forced, *_first_within(limits, genes, order)] for name, order in orders.items()}

    def _posed(self, cells: Cells, candidates: np.ndarray, label_weight: float) -> Problem:
        needed = COPIES * 4 * len(cells) * (len(candidates) + len(self.measured(self.constraints.included)))
        if needed > free_memory():
            raise GenepanelError(
                f"{len(cells):,} cells × {len(candidates):,} candidates need about {needed / 2**30:.0f} GiB, more "
                "than the available memory. Lower --max-candidates or --max-cells."
            )
        return Problem(
            cells=cells,
            candidates=candidates,
            scaling=self.split.spread[candidates],
            device=self.device,
            seed=self.options.seed,
            label_weight=label_weight,
            allowance=replace(
                SAME_PLATFORM if self.options.in_situ else OTHER_PLATFORM, detection=self.options.detection
            ),
            preferences=self.constraints.preferences,
            pilot=self.pilot,
        )

    def _by_variance(self, variances: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        """Genes that vary in the training cells, highest variance first, and one for each name."""
        order = np.argsort(-variances, kind="stable")
        order = order[(self.split.variances[order] > 0) & allowed[order]]
        return order[~pd.Index(self.split.sample.genes.names[order]).duplicated()]

    def _candidates(
        self, cells: Cells, slots: int, k: int, guided: bool, among: np.ndarray | None = None
    ) -> np.ndarray:
        """The most variable genes that are allowed, and any others that the options may call for."""
        options, constraints = self.options, self.constraints
        order = self._by_variance(
            cells.variances * self.split.spread**2, constraints.allowed if among is None else among
        )
        if len(order) < slots:
            rules = [f"{rule} excludes {count:,}" for rule, count in constraints.removed.items() if count]
            raise GenepanelError(
                f"the panel needs {slots:,} more genes, but {self.split.sample.name} has only {len(order):,} distinct "
                f"genes that vary and are allowed{''.join(f'; {rule}' for rule in rules)}. Lower "
                f"--k{', or loosen a constraint' if rules else ''}."
            )
        if options.max_candidates < slots:
            raise GenepanelError(
                f"--k {k} needs {slots:,} candidates, but --max-candidates is {options.max_candidates}. Raise it."
            )
        wanted = [*constraints.preferences.preferred, *constraints.preferences.focus]
        wanted += [gene for one in constraints.sets for gene in one.usable]
        wanted += self.pilot.genes.tolist() if self.pilot else []
        parts = [order[: options.max_candidates], order[np.isin(order, wanted)]]
        if len(order) > options.max_candidates:
            if guided:
                parts.append(clearest_markers(cells, order))
            elif cells.single_cell:
                parts.append(order[np.isin(order, cells.rare_types.markers)])
            if options.min_markers:
                parts.append(order[self.profiles.contrast[:, order].any(0)])
            if options.budget is not None:  # the most variable genes are also the brightest
                peaks = self.profiles.by_state.counts[:, order].max(0)
                parts.append(order[peaks <= 2 * options.budget / k][: options.max_candidates // 3])
                parts.append(order[np.argsort(peaks, kind="stable")[: 3 * slots]])
        return np.unique(np.concatenate(parts))


def _first_within(limits: Limits, genes: np.ndarray, order: np.ndarray) -> list[int]:
    """The genes of `order` in turn, skipping any that would break the limits. Those are over `genes`."""
    reserve, preference, taken = Reserve(limits), np.zeros(len(genes)), []
    preference[np.searchsorted(genes, order)] = np.arange(len(order), 0, -1)
    for _ in limits.witness:
        (gene,) = reserve.allowed(preference, 1)
        reserve.take(gene)
        preference[gene] = -np.inf
        taken.append(int(genes[gene]))
    return taken


def _rank(problem: Problem) -> int:
    """The matrix rank of the candidates, up to a little over the number to be chosen."""
    values = replace(problem).standardised  # on a copy, which does not keep it
    probe = torch.randn(values.shape[1], problem.k + 8, generator=generator(problem.seed)).to(values.device)
    squares = linalg.eigvalsh(gram_of(on_host(values @ probe)).numpy())
    return int((squares > 1e-10 * squares[-1]).sum())
