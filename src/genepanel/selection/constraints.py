"""From the design options to the genes that must be, may be and cannot be in the panel."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import translate

import numpy as np
import pandas as pd

from genepanel.data.groups import Groups
from genepanel.data.profiles import Profiles
from genepanel.data.split import Split
from genepanel.errors import GenepanelError, UsageError, listing, suggestion
from genepanel.genes.lists import GeneList
from genepanel.genes.matching import GeneIndex, Matched
from genepanel.genes.names import NO_SYMBOL, share, split_name
from genepanel.messages import Messages
from genepanel.options import LIST_OPTIONS, ConstraintOptions, flag
from genepanel.selection.gene_filters import apply_rules, default_rules, matching

LOST = "lost"  # among the gene lists, beside those of the options
NEAR_TIE = 1.15  # a preferred gene wins unless another gains this many times as much


@dataclass(frozen=True)
class Preferences:
    """What a search should lean towards, without being bound to it. Genes are columns of the sample."""

    priorities: np.ndarray | None = None
    """A weight for each cell type."""
    preferred: list[int] = field(default_factory=list)
    focus: list[int] = field(default_factory=list)
    """Genes to impute well."""

    def favour(self, candidates: np.ndarray) -> np.ndarray:
        return np.where(np.isin(candidates, self.preferred), NEAR_TIE, 1.0)


@dataclass(frozen=True)
class Constraints:
    """Genes are columns of the sample."""

    allowed: np.ndarray
    """For each gene, whether the search may add it."""
    included: list[int]
    forced: list[int]
    """Those of them that the user insists on. A revision also includes the genes that it keeps."""
    unscored: list[str]
    """Included genes that the reference lacks."""
    preferences: Preferences
    removed: dict[str, int]
    """How many genes each constraint ruled out, in the order applied."""
    lost: list[int]
    """Genes that are to be replaced by substitutes."""

    def free_slots(self, k: int) -> int:
        return k - len(self.included) - len(self.unscored)


def resolve_constraints(
    split: Split,
    profiles: Profiles,
    options: ConstraintOptions,
    lists: Mapping[str, GeneList],
    messages: Messages,
    strict: bool,
    failed_in_pilot: list[int],
) -> Constraints:
    """`lists` are by the name of their option. Unless `strict`, an included gene overrules any rule."""
    sample = split.sample
    for name in ("min_mean", "max_mean", "budget"):
        if getattr(options, name) is not None and sample.values != "counts":
            raise GenepanelError(f"{flag(name)} is in raw counts, but {sample.name} has none. Leave it out.")
        if getattr(options, name) is not None and sample.partial and strict:
            raise GenepanelError(
                f"{flag(name)} needs a cell's whole counts, and this matrix has a part. Check --layer."
            )
    index = GeneIndex(sample.genes, sample.name, split.variances) if lists else None
    found = {
        name: index.match(
            genes, options.ignore_missing or not strict, messages, name != "candidates" or not strict, name == "include"
        )
        for name, genes in lists.items()
        if index
    }
    columns = {name: found.get(name, Matched({})).columns for name in LIST_OPTIONS}
    names, included = pd.Series(sample.genes.names), columns["include"]
    if repeated := list(names[included][names[included].duplicated()]):
        raise GenepanelError(
            f"--include has two features called {listing(repeated)}. A panel takes one; drop the other."
        )

    def named(option: str) -> np.ndarray:
        """Features that share a symbol share its probes, and so its fate."""
        return names.isin(names[columns[option]]).to_numpy()

    rules = {"--exclude": named("exclude")} if "exclude" in lists else {}
    if "candidates" in lists:
        rules["--candidates"] = ~named("candidates") & ~named("include")
    for pattern in options.exclude_pattern:
        spellings = dict.fromkeys([pattern, split_name(pattern)[0], pattern.replace(".", "-")])
        glob = re.compile("|".join(map(translate, spellings)), re.I)
        matches = matching(glob, list(names)) | matching(glob, list(sample.genes.symbols))
        rules[f"--exclude-pattern {pattern}"] = matches & ~named("include")
        if not matches.any():
            messages.warn(f"--exclude-pattern {pattern} matches no gene.")
    if options.min_mean is not None:
        rules[f"--min-mean {options.min_mean:g}"] = profiles.by_state.counts.max(0) < options.min_mean
    if options.max_mean is not None:
        rules[f"--max-mean {options.max_mean:g}"] = profiles.by_state.counts.max(0) > options.max_mean
    if options.min_length is not None:
        lengths = np.array([record.length or np.inf for record in sample.genes.records])
        rules[f"--min-length {options.min_length}"] = lengths < options.min_length
        if np.isinf(lengths).all():
            raise GenepanelError("--min-length needs an --annotation that has lengths, such as a GTF.")
    for rule, broken in rules.items():
        if not strict and rule == "--exclude":  # a sibling of an included run may hold what the run does not
            included = [gene for gene in included if not broken[gene]]
        if strict and (clash := [names[gene] for gene in included if broken[gene]]):
            raise GenepanelError(f"--include and {rule} clash over {listing(clash)}. Drop one of the two.")
    if failed_in_pilot:
        rules["--pilot"] = names.isin(names[failed_in_pilot]).to_numpy() & ~named("include") & ~named("prefer")
    if not options.keep_abundant:
        defaults = default_rules(
            sample.genes, profiles.by_state.levels, profiles.response.sum((0, 1)) > 0, split.cells.single_cell
        )
        candidates = ~np.any([named("include"), split.variances <= 0, *rules.values()], 0)
        left_out, notes = apply_rules(defaults, candidates, named("prefer"), options.largest_k - len(included))
        if left_out:
            rules["the default that --keep-abundant lifts"] = np.any(list(left_out.values()), 0)
        for note in notes:
            messages.note(note)
        if share(list(names), NO_SYMBOL) > 0.5 and not all(map(str.isdecimal, names)):
            messages.warn(
                f"The genes of {sample.name} have IDs and no symbols ({listing(list(names), 2)}), so mitochondrial, "
                "ribosomal, sex and stress genes could not be recognised. Give --annotation for their symbols."
            )

    allowed, removed = ~named("include"), {}
    for rule, broken in rules.items():
        removed[rule], allowed = int((allowed & broken).sum()), allowed & ~broken
    unscored = index.distinct(lists["include"], found["include"].missing) if index and "include" in found else []
    lost = found[LOST].columns if LOST in found else []
    preferences = Preferences(_priorities(sample.labels, options), columns["prefer"], columns["focus"])
    return Constraints(
        allowed,
        included,
        included,
        unscored,
        preferences,
        removed,
        lost,
    )


def _priorities(labels: Groups | None, options: ConstraintOptions) -> np.ndarray | None:
    if not options.type_weight:
        return None
    if labels is None:
        raise UsageError("--type-weight needs --labels.")
    types = labels.names
    weights = np.ones(len(types))
    for assignment in options.type_weight:
        name, _, weight = (part.strip() for part in assignment.rpartition("="))
        if not name or not re.fullmatch(r"\d*\.?\d+", weight) or not 0 < float(weight) <= 1000:
            raise UsageError(f"--type-weight {assignment} must be TYPE=WEIGHT, with a weight above 0 and up to 1000.")
        if (code := labels.find(name)) is None:
            raise GenepanelError(f"--type-weight {name} is not a cell type. {suggestion(name, types)}")
        weights[code] = float(weight)
    return weights
