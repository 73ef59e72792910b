"""From the design options to the genes that must be, may be and cannot be in the panel."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import translate

import numpy as np
import pandas as pd

from genepanel.data.groups import Groups
from genepanel.data.profiles import Profiles
from genepanel.data.sample import Sample
from genepanel.data.split import Split
from genepanel.errors import GenepanelError, UsageError, counted, listing, suggestion
from genepanel.genes.lists import GeneList
from genepanel.genes.matching import GeneIndex, Matched
from genepanel.genes.names import NO_SYMBOL, share, split_name
from genepanel.messages import Messages
from genepanel.options import ConstraintOptions, flag
from genepanel.selection.gene_filters import apply_rules, default_rules, matching

# The gene lists of a revision, beside those of the options.
ADDED, DROPPED = "add", "drop"  # by the user, in this revision or an earlier one
BEFORE, KEPT, LOST = "before", "kept", "lost"
UNSTORED = (BEFORE, KEPT, LOST)
DEFAULT_RULES = "the default filter (see --keep-abundant)"
DETECTABLE = 0.1  # mean counts in a cell of some type
NEAR_TIE = 1.15  # a preferred gene wins unless another gains this many times as much


@dataclass(frozen=True)
class Preferences:
    """Preferences of a search, which are not constraints. Genes are columns of the sample."""

    priorities: np.ndarray | None = None
    """A weight for each cell type."""
    preferred: list[int] = field(default_factory=list)
    focus: list[int] = field(default_factory=list)
    """Genes to impute well."""

    def favour(self, candidates: np.ndarray) -> np.ndarray:
        return np.where(np.isin(candidates, self.preferred), NEAR_TIE, 1.0)


@dataclass(frozen=True)
class ProbeSites:
    fewest: int
    genes: Mapping[str, tuple[int, str]]
    """How many probes each gene would get and, if too few, why. Only genes that were counted are chosen."""


@dataclass(frozen=True)
class WantedSet:
    name: str
    genes: list[int]
    usable: list[int]
    """Those that are detectable, and may be in the panel."""
    needed: int


@dataclass(frozen=True)
class Constraints:
    """Genes are columns of the sample."""

    allowed: np.ndarray
    """For each gene, whether it could be added to the panel."""
    searched: np.ndarray
    """The same, except that a revision which trims the panel chooses only among the genes that it has."""
    included: list[int]
    forced: list[int]
    """The included genes that the user requires. A revision also includes the genes that it keeps."""
    unscored: list[str]
    """Included genes that the reference lacks."""
    stock: list[int]
    """Genes measured together with the panel, but not part of it."""
    unscored_stock: list[str]
    preferences: Preferences
    sets: list[WantedSet]
    sites: ProbeSites | None
    rules: dict[str, np.ndarray]
    """The genes that each of the user's options rules out."""
    default_rules: dict[str, np.ndarray]
    removed: dict[str, int]
    """How many genes each constraint ruled out, in the order applied."""
    before: list[int]
    """The panel that is being revised."""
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
    sites: ProbeSites | None,
) -> Constraints:
    """`lists` are by the name of their option. Unless `strict`, an included gene overrules any rule."""
    sample, names = split.sample, pd.Series(split.sample.genes.names)
    _check_counts(sample, options, strict)
    index = GeneIndex(sample.genes, sample.name, split.variances) if lists else None
    found = defaultdict(lambda: Matched({}), _match(index, lists, options, messages, strict) if index else {})

    def named(*options: str) -> np.ndarray:
        """Features that share a symbol share its probes, so the same rule applies to all of them."""
        return names.isin(names[[gene for option in options for gene in found[option].columns]]).to_numpy()

    def outside_stock(*options: str) -> list[int]:
        in_stock = named("stock")
        return list(dict.fromkeys(gene for option in options for gene in found[option].columns if not in_stock[gene]))

    rules = _rules(sample, profiles, options, {option: named(option) for option in lists}, messages)
    # A fold of an included run may hold a gene that the run itself does not.
    withdrawn = named(DROPPED) if strict else named(DROPPED, "exclude")
    withdrawn_names = {_identity(index, name) for name in found[DROPPED].missing}
    for option in ("include", KEPT, ADDED):
        listed = found[option].found.items()
        found[option] = Matched(
            {
                name: at
                for name, at in listed
                if (_identity(index, name) not in withdrawn_names if at is None else not withdrawn[at])
            }
        )
    forced, kept = outside_stock("include", ADDED), outside_stock(KEPT)
    if repeated := list(names[forced][names[forced].duplicated()]):
        raise GenepanelError(
            f"--include has two features called {listing(repeated)}. A panel can have only one. Remove the other."
        )
    for rule, broken in rules.items():
        overruled = rule == "--candidates" or rule.startswith("--exclude-pattern")
        if strict and not overruled and (clash := [names[gene] for gene in outside_stock("include") if broken[gene]]):
            raise GenepanelError(f"--include and {rule} conflict over {listing(clash)}. Change one of the two options.")
    missing = [name for option in (KEPT, "include", ADDED) for name in found[option].missing]
    unscored = list({_identity(index, name): name for name in reversed(missing)}.values())
    unscored, included = sorted(unscored, key=missing.index), outside_stock(KEPT, "include", ADDED)
    trimmed = KEPT in lists and len(included) + len(unscored) > options.largest_k
    included = forced if trimmed else included

    allowed, removed = ~named("stock") & ~names.isin(names[included]).to_numpy(), {}
    applied = rules | ({"an earlier revision": named(DROPPED)} if DROPPED in lists else {})
    if failed_in_pilot:
        applied["--pilot"] = names.isin(names[failed_in_pilot]).to_numpy() & ~named("prefer")
    if sites:
        counts = np.array([sites.genes.get(name, (-1, ""))[0] for name in names])
        applied[f"--min-probes {sites.fewest}"] = (counts >= 0) & (counts < max(1, sites.fewest))
        allowed &= counts >= 0
        if short := [
            f"{names[gene]} has {counts[gene]}: {sites.genes[names[gene]][1]}"
            for gene in forced
            if 0 <= counts[gene] < max(1, sites.fewest)
        ]:
            messages.warn(f"These included genes have fewer than {max(1, sites.fewest)} probes. {'. '.join(short)}.")
    left_out: dict[str, np.ndarray] = {}
    if not options.keep_abundant:
        candidates = allowed & ~np.any([split.variances <= 0, *applied.values()], 0)
        left_out = _apply_defaults(profiles, candidates, named("prefer"), options.largest_k - len(included), messages)
    for rule, broken in (applied | ({DEFAULT_RULES: np.any(list(left_out.values()), 0)} if left_out else {})).items():
        removed[rule], allowed = int((allowed & broken).sum()), allowed & ~broken
    in_reach = np.isin(range(len(names)), list(set(kept) - set(forced))) if trimmed else allowed

    usable = (allowed | named("stock", BEFORE, "include", ADDED)) & (split.variances > 0)
    return Constraints(
        allowed=allowed,
        searched=in_reach,
        included=included,
        forced=forced,
        unscored=unscored,
        stock=found["stock"].columns,
        unscored_stock=found["stock"].missing,
        preferences=Preferences(_priorities(sample.labels, options), found["prefer"].columns, found["focus"].columns),
        sites=sites,
        sets=_wanted_sets(index, lists["gene_sets"], usable, profiles, options, messages)
        if index and "gene_sets" in lists
        else [],
        rules=applied,
        default_rules=left_out,
        removed=removed,
        before=found[BEFORE].columns,
        lost=found[LOST].columns,
    )


def _identity(index: GeneIndex | None, name: str) -> str:
    """The same for all names of a gene that the reference lacks."""
    return (index and index.identify(name).symbol) or name


def detectable(profiles: Profiles) -> np.ndarray:
    """Groups × genes. Without counts, there is no level at which a gene would be missed."""
    return profiles.counts >= DETECTABLE if profiles.cells.counts else np.ones(profiles.means.shape, bool)


def _check_counts(sample: Sample, options: ConstraintOptions, strict: bool) -> None:
    for name in ("min_mean", "max_mean", "budget"):
        if getattr(options, name) is not None and sample.values != "counts":
            raise GenepanelError(f"{flag(name)} needs raw counts, but {sample.name} has none. Remove the option.")
        if getattr(options, name) is not None and sample.partial and strict:
            raise GenepanelError(
                f"{flag(name)} needs each cell's complete counts, but this matrix has only part of them. Check --layer."
            )


def _match(
    index: GeneIndex, lists: Mapping[str, GeneList], options: ConstraintOptions, messages: Messages, strict: bool
) -> dict[str, Matched]:
    found = {}
    for name, listed in lists.items():
        # The lists of an earlier run were checked when it was made.
        if name == "gene_sets" or BEFORE in lists:
            found[name] = index.look_up(listed.genes, listed.ids)
        elif name == "stock":  # no reference has every gene of a vendor's panel, and the report counts the others
            found[name] = index.match(listed, True, Messages(), not strict)
        else:
            lenient, kept = options.ignore_missing or not strict, name == "include"
            found[name] = index.match(listed, lenient, messages, name != "candidates" or not strict, kept)
    return found


def _rules(
    sample: Sample, profiles: Profiles, options: ConstraintOptions, named: Mapping[str, np.ndarray], messages: Messages
) -> dict[str, np.ndarray]:
    rules = {"--exclude": named["exclude"]} if "exclude" in named else {}
    if "candidates" in named:
        rules["--candidates"] = ~named["candidates"]
    for pattern in options.exclude_pattern:
        spellings = dict.fromkeys([pattern, split_name(pattern)[0], pattern.replace(".", "-")])
        glob = re.compile("|".join(map(translate, spellings)), re.I)
        matches = matching(glob, list(sample.genes.names)) | matching(glob, list(sample.genes.symbols))
        rules[f"--exclude-pattern {pattern}"] = matches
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
    return rules


def _apply_defaults(
    profiles: Profiles, candidates: np.ndarray, asked: np.ndarray, places: int, messages: Messages
) -> dict[str, np.ndarray]:
    sample, responsive = profiles.split.sample, profiles.response.sum((0, 1)) > 0
    defaults = default_rules(sample.genes, profiles.by_state.levels, responsive, profiles.split.cells.single_cell)
    left_out, notes = apply_rules(defaults, candidates, asked, places)
    for note in notes:
        messages.note(note)
    names = list(sample.genes.names)
    if share(names, NO_SYMBOL) > 0.5 and not all(map(str.isdecimal, names)):
        messages.warn(
            f"The genes of {sample.name} have IDs and no symbols ({listing(names, 2)}), so mitochondrial, ribosomal, "
            "sex and stress genes could not be recognised. Give --annotation to add the symbols."
        )
    return left_out


def _wanted_sets(
    index: GeneIndex,
    listed: GeneList,
    usable: np.ndarray,
    profiles: Profiles,
    options: ConstraintOptions,
    messages: Messages,
) -> list[WantedSet]:
    usable, sets = usable & detectable(profiles.by_state).any(0), []
    for name, genes in listed.sets.items():
        columns = index.look_up(genes, listed.ids).columns
        own = [gene for gene in columns if usable[gene]]
        sets.append(WantedSet(name, columns, own, min(options.min_per_set, len(own))))
    if not any(one.genes for one in sets):
        raise GenepanelError(
            f"no gene of {listed.name} ({listing(listed.genes, 3)}) is in {index.source}. Check the species."
        )
    if short := [f"{one.name} ({one.needed})" for one in sets if one.needed < options.min_per_set]:
        messages.warn(
            f"These gene sets have fewer than {counted(options.min_per_set, 'gene')} that can be detected and are "
            f"allowed, so the panel includes all such genes: {listing(short)}."
        )
    return sets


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
