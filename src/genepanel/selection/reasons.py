"""Why each gene is in a panel, based on its expression in the training cells."""

from dataclasses import dataclass, replace

import numpy as np

from genepanel.data.design import Design
from genepanel.data.matrix import spans
from genepanel.data.profiles import Profiles
from genepanel.errors import listing
from genepanel.selection.protocol import highest
from genepanel.selection.space import SearchSpace

LEAST_CONTRAST, LEAST_ERRORS = 0.25, 3  # deviations within types, and standard errors
MIN_SHARE = 0.2  # of the evidence that the whole panel has for a pair
MOST_PAIRS, NAMED, RIVALS = 5, 3, 6
STRONG_RESPONSE = 2.0  # deviations within a type
MIN_COEXPRESSION = 0.15  # correlation across cells


@dataclass(frozen=True)
class Role:
    reason: str
    separates: list[str]
    """As "higher > lower"."""


def describe_roles(space: SearchSpace, panel: list[int]) -> list[Role]:
    profiles, cells = space.profiles, space.split.train
    levels = [Profiles(space.split, replace(cells, design=Design({n: own}))) for n, own in cells.design.coarser.items()]
    reasons, separates = [], []
    wanted = (
        {*cells.design.merged()[0], *(name for own in levels for name in own.groups.names)} if cells.labels else set()
    )
    for gene, pairs in zip(panel, _pairs(profiles, panel), strict=True):
        marked = profiles.marked(gene) if cells.labels else []
        # Coarse types say in fewer words what their fine types would.
        coarse = (own for level in reversed(levels) if 0 < len(own := level.marked(gene)) < len(marked))
        marked = next((own for own in coarse if len(own) == 1 or len(marked) > NAMED), marked)
        key_pairs = [pair for pair in pairs if pair[2]][:MOST_PAIRS]
        marked = [name for name in marked if name in wanted]
        marks = f"marks {listing(marked, NAMED)}" if marked else _highest_pair(key_pairs)
        response, widespread = _response(profiles, gene)
        parts = [response, f"marks {listing(marked, NAMED)}" * bool(marked)] if widespread else [marks or response]
        reasons.append("; ".join(filter(None, parts)) or _highest_pair(pairs))
        separates.append([f"{higher} > {lower}" for higher, lower, _ in key_pairs])
    coexpression = _coexpression_reasons(
        space, [gene for gene, reason in zip(panel, reasons, strict=True) if not reason]
    )
    return [Role(reason or coexpression[g], own) for g, reason, own in zip(panel, reasons, separates, strict=True)]


def _highest_pair(pairs: list[tuple[str, str, bool]]) -> str:
    rivals = [lower for higher, lower, _ in pairs if higher == pairs[0][0]]
    return f"is higher in {pairs[0][0]} than in {' or '.join(rivals[:2])}" if pairs else ""


def _pairs(profiles: Profiles, panel: list[int]) -> list[list[tuple[str, str, bool]]]:
    """For each gene: the similar pairs of types that it separates, and whether it is a key gene for each."""
    labels, targets = profiles.cells.labels, profiles.cells.design.targets
    if labels is None or len(profiles.groups.names) < 2:
        return [[] for _ in panel]
    moments, names = profiles.moments, profiles.groups.names
    sizes, means = moments.sizes[:, None], moments.means[:, panel].astype(np.float32)
    variances = (moments.squares[:, panel] / sizes).astype(np.float32)
    variances += variances.mean(0) / sizes  # a type of a few cells can seem to have none
    points = means / np.sqrt(variances.mean(0)).clip(1e-12)
    wanted = np.arange(len(names)) if targets is None else np.flatnonzero(targets[labels.sizes() > 0])
    rivals = _nearest(points, wanted)
    higher, lower = wanted.repeat(rivals.shape[1]), rivals.ravel()
    gaps = means[higher] - means[lower]
    errors = np.sqrt(variances[higher] / sizes[higher] + variances[lower] / sizes[lower])
    contrast = gaps / np.sqrt((variances[higher] + variances[lower]) / 2).clip(1e-6)
    evidence = np.where((contrast > LEAST_CONTRAST) & (gaps > LEAST_ERRORS * errors), contrast**2, 0)
    parts = evidence / evidence.sum(1, keepdims=True).clip(1e-12)
    is_key = (parts >= MIN_SHARE) | (parts == parts.max(1, keepdims=True))
    orders = (np.argsort(-own, kind="stable")[: min(np.count_nonzero(own), 50)] for own in parts.T)
    return [[(names[higher[p]], names[lower[p]], bool(is_key[p, g])) for p in own] for g, own in enumerate(orders)]


def _nearest(points: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """For each of these rows, its nearest others."""
    lengths, found = np.square(points).sum(1), [np.zeros((0, min(RIVALS, len(points) - 1)), int)]
    for own in (rows[span] for span in spans(len(rows), len(points))):
        distances = lengths - 2 * points[own] @ points.T
        distances[np.arange(len(own)), own] = np.inf
        found.append(np.array([highest(-row, found[0].shape[1]) for row in distances]))
    return np.vstack(found)


def _response(profiles: Profiles, gene: int) -> tuple[str, bool]:
    """The gene's response as text, and whether it is strong or common enough to be the main reason."""
    response, design = profiles.response[..., gene], profiles.cells.design
    if not response.any() or design.conditions is None:
        return "", False
    condition = response.sum(0).argmax()
    types = [code for code in np.argsort(-response[:, condition], kind="stable") if response[code, condition]]
    where = f" in {listing([design.labels.names[code] for code in types], NAMED)}" if design.labels else ""
    main = 3 * len(types) >= len(response) or response.max() >= STRONG_RESPONSE
    return f"is higher under {design.conditions.names[condition]}{where}", bool(main)


def _coexpression_reasons(space: SearchSpace, genes: list[int]) -> dict[int, str]:
    cells, names, found = space.split.train, space.split.sample.genes.names, {}
    least = max(MIN_COEXPRESSION, cells.chance_correlation)
    for gene, together in zip(genes, cells.correlations(genes), strict=True):
        correlated = np.flatnonzero((together >= least) & (names != names[gene]))
        named = list(dict.fromkeys(names[correlated[np.argsort(-together[correlated], kind="stable")]]))
        alone = (
            "varies independently of other genes, so it cannot be imputed" if cells.variances[gene] else "does not vary"
        )
        found[gene] = f"is co-expressed with {listing(named, NAMED)}" if named else alone
    return found
