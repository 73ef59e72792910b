"""What a panel must distinguish: levels of cell types, target types and conditions."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse

from genepanel.data.groups import NO_LABEL, Groups, as_groups
from genepanel.data.reference import Reference, find_column
from genepanel.errors import GenepanelError, listing, suggestion
from genepanel.limits import MOST_CONDITIONS, MOST_TYPES
from genepanel.messages import Messages
from genepanel.options import InputOptions

OTHERS = "other types"
NESTED = 0.8  # the share of cells that lie in their type's usual coarser type


@dataclass(frozen=True)
class Design:
    levels: dict[str, Groups] = field(default_factory=dict)
    """By column, from coarse to fine."""
    targets: np.ndarray | None = None
    """A mask of the target types, at the finest level."""
    conditions: Groups | None = None

    def __getitem__(self, rows: np.ndarray) -> "Design":
        levels = {column: groups[rows] for column, groups in self.levels.items()}
        return replace(self, levels=levels, conditions=self.conditions and self.conditions[rows])

    @property
    def labels(self) -> Groups | None:
        """The finest level."""
        return next(reversed(self.levels.values()), None)

    @property
    def coarser(self) -> dict[str, Groups]:
        return dict(list(self.levels.items())[:-1])

    @property
    def leaves(self) -> Groups | None:
        """The finest label that each cell has. The types of the finest level come first, with their own codes."""
        if (leaves := self.labels) is None:
            return None
        for level in reversed(self.coarser.values()):
            if (needed := (leaves.codes < 0) & (level.codes >= 0)).any():
                codes = np.where(needed, len(leaves.names) + level.codes, leaves.codes)
                leaves = Groups([*leaves.names, *level.names], codes)
        return leaves

    @property
    def states(self) -> Groups | None:
        """Each type under each condition."""
        if self.labels and self.conditions:
            return crossed(self.labels, self.conditions)
        return self.labels or self.conditions

    def pooled_states(self, fewest: int) -> Groups:
        """The states that have this many cells. A type that has no such state is pooled over its conditions."""
        assert self.states is not None
        states = self.states.with_at_least(fewest)
        if self.labels is None:
            return states
        pooled = self.labels[states.codes >= 0].sizes() == 0
        in_pool = np.append(pooled, False)[self.labels.codes]
        codes = np.where(in_pool, len(states.names) + self.labels.codes, states.codes)
        return Groups([*states.names, *self.labels.names], codes)

    def parent_names(self, types: Groups) -> list[list[str]]:
        """From fine to coarse, what each of these types of the finest level is called at each coarser one.

        Beside targets, the coarsest name of every other type says only that it is none of them.
        """
        found = [
            [
                name if code < 0 else coarse.names[code]
                for name, code in zip(types.names, parents(types, coarse), strict=True)
            ]
            for coarse in reversed(self.coarser.values())
        ]
        if self.targets is not None:
            reported = set(self.merged()[0])
            found.append([name if name in reported else OTHERS for name in types.names])
        return found

    def merged(self) -> tuple[list[str], np.ndarray]:
        """The types that are reported on, and the index among them of each of the finest types."""
        assert self.labels is not None
        names = self.labels.names
        if self.targets is None or self.targets.all():
            return names, np.arange(len(names))
        kept = [name for name, wanted in zip(names, self.targets, strict=True) if wanted]
        return [*kept, OTHERS], np.where(self.targets, self.targets.cumsum() - 1, len(kept))


def crossed(first: Groups, second: Groups) -> Groups:
    """Every pairing of their groups, with the second's varying fastest."""
    known = (first.codes >= 0) & (second.codes >= 0)
    names = [f"{one}, {other}" for one in first.names for other in second.names]
    return Groups(names, np.where(known, first.codes * len(second.names) + second.codes, -1))


def parents(fine: Groups, coarse: Groups) -> np.ndarray:
    """For each fine type, the coarse one that holds most of its cells, or -1."""
    known = (fine.codes >= 0) & (coarse.codes >= 0)
    cells = np.ones(np.count_nonzero(known), int), (fine.codes[known], coarse.codes[known])
    both = sparse.csr_matrix(cells, (len(fine.names), len(coarse.names)))
    return np.where(both.getnnz(1) > 0, np.ravel(both.argmax(1)), -1)


def read_design(reference: Reference, options: InputOptions, messages: Messages) -> Design:
    columns = {str(find_column(reference, "--labels", name).name): name for name in options.labels}
    found = {name: _read_labels(reference, name) for name in columns.values()}
    design = Design(dict(sorted(found.items(), key=lambda level: len(level[1].names))))
    if (labels := design.labels) and (unlabelled := int((labels.codes < 0).sum())):
        messages.note(f"{unlabelled:,} cells have no label. They are used for imputation, but not for cell typing.")
    for column, coarse in design.coarser.items():
        assert labels is not None
        known = (labels.codes >= 0) & (coarse.codes >= 0)
        if not known.any() or np.mean((parents(labels, coarse)[labels.codes] == coarse.codes)[known]) < NESTED:
            raise GenepanelError(
                f"the types of --labels {list(design.levels)[-1]} are not nested in those of {column}, so these are "
                "not levels of one hierarchy. Keep one column, or give a treatment or disease as --condition."
            )
    if options.condition and str(find_column(reference, "--condition", options.condition).name) in columns:
        raise GenepanelError(f"{options.condition} is both --labels and --condition. Keep one.")
    conditions = _read_conditions(reference, options.condition) if options.condition else None
    return replace(design, targets=_find_targets(design, options.target_type), conditions=conditions)


def _read_labels(reference: Reference, column: str) -> Groups:
    labels = as_groups(find_column(reference, "--labels", column), NO_LABEL)
    labelled = int((labels.codes >= 0).sum())
    if len(labels.names) < 2:
        raise GenepanelError(f"--labels {column} needs two types or more, but has {len(labels.names)}.")
    if len(labels.names) > min(MOST_TYPES, labelled / 2):
        raise GenepanelError(
            f"--labels {column} has {len(labels.names):,} values for {labelled:,} cells, so it does not look like "
            f"cell types. The limit is {MOST_TYPES:,} types, and one type for every two cells. Choose another column."
        )
    return labels


def _read_conditions(reference: Reference, column: str) -> Groups:
    conditions = as_groups(find_column(reference, "--condition", column))
    if not 2 <= len(conditions.names) <= MOST_CONDITIONS:
        raise GenepanelError(
            f"--condition {column} needs 2 to {MOST_CONDITIONS} values, but has {len(conditions.names):,} "
            f"({listing(conditions.names, 3)}). Choose another column."
        )
    return conditions


def _find_targets(design: Design, wanted: list[str]) -> np.ndarray | None:
    """A coarse type stands for all the fine ones within it."""
    if not wanted or (labels := design.labels) is None:
        return None
    targets = np.zeros(len(labels.names), bool)
    for name in wanted:
        levels = reversed(design.levels.values())
        found = ((groups, code) for groups in levels if (code := groups.find(name)) is not None)
        if (place := next(found, None)) is None:
            known = [own for groups in design.levels.values() for own in groups.names]
            raise GenepanelError(f"--target-type {name} is not a cell type. {suggestion(name, known)}")
        targets |= parents(labels, place[0]) == place[1]
    return targets
