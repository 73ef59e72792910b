"""A measurement, with its probes matched to the genes of a reference."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from genepanel.data.matrix import spans
from genepanel.data.reference import Reference
from genepanel.errors import GenepanelError, listing
from genepanel.genes.features import Genes
from genepanel.genes.names import loose_name
from genepanel.genes.nomenclature import Nomenclature
from genepanel.messages import Progress, no_progress
from genepanel.seeds import derive_seed

FITTED_VALUES, MOST_FITTED_CELLS = 20_000_000, 20_000


@dataclass(frozen=True)
class Measurement:
    data: Reference
    probes: dict[int, list[int]]
    """From a column, in rising order, to the reference's genes that it measures."""

    @property
    def names(self) -> np.ndarray:
        return self.data.genes.names[list(self.probes)]

    def known_to(self, profiles: np.ndarray) -> "Measurement":
        """Without the probes of genes that have no profile."""
        known = np.isfinite(profiles).all(0)
        return Measurement(self.data, {column: genes for column, genes in self.probes.items() if known[genes].all()})

    def means(self, profiles: np.ndarray) -> np.ndarray:
        """From types × the reference's genes to types × probes."""
        return np.column_stack([profiles[:, genes].sum(1, dtype=float) for genes in self.probes.values()])

    def sample(self, seed: int) -> np.ndarray:
        """Cells × probes, of as many cells as a fit needs."""
        rows = np.random.default_rng(derive_seed(seed, "tissue")).permutation(self.data.matrix.shape[0])
        return self._counts(np.sort(rows[: min(MOST_FITTED_CELLS, FITTED_VALUES // len(self.probes))]))

    def blocks(self, progress: Progress = no_progress) -> Iterator[np.ndarray]:
        cells = self.data.matrix.shape[0]
        for span in spans(cells, len(self.probes)):
            progress("Typing cells", span.start / cells)
            yield self._counts(np.arange(span.start, span.stop))

    def _counts(self, rows: np.ndarray) -> np.ndarray:
        counts = self.data.matrix.take(rows)[:, list(self.probes)].toarray()
        if (bad := ~(np.isfinite(counts) & (counts >= 0)).all(0)).any():
            raise GenepanelError(
                f"{self.data.name} has missing or impossible values for {listing(list(self.names[bad]))}. "
                "Remove those cells or genes."
            )
        return counts


def match_probes(
    measured: Genes, known: Genes, brightness: np.ndarray, nomenclature: Nomenclature | None
) -> dict[int, list[int]]:
    """By ID, then by name, then whatever the case if that leaves no doubt. No gene is given two columns.

    Of features that share a name, the one of highest `brightness` stands for it.
    """
    if nomenclature:
        measured, known = _in_current_terms(measured, known, nomenclature)
    order = np.argsort(brightness, kind="stable").tolist()
    by_id = {loose_name(known.ids[gene]): gene for gene in order if known.ids[gene]}
    by_name = {known.names[gene]: gene for gene in order}
    spellings = Counter(map(loose_name, by_name))
    loosely = {loose_name(name): gene for name, gene in by_name.items() if spellings[loose_name(name)] == 1}
    lookups = (
        lambda name, id: [by_id.get(loose_name(id), by_id.get(loose_name(name)))] if not id.isdecimal() else [],
        lambda name, id: [by_name.get(name)],
        lambda name, id: [loosely.get(loose_name(name))],
        lambda name, id: [loosely.get(gene) for gene in _covered(loose_name(name), loosely)],
    )
    probes: dict[int, list[int]] = {}
    taken: set[int] = set()
    for look_up in lookups:
        for column, aliases in enumerate(zip(measured.names, measured.ids, strict=True)):
            if column not in probes and (genes := sorted({g for g in look_up(*aliases) if g is not None} - taken)):
                probes[column] = genes
                taken.update(genes)
    return dict(sorted(probes.items()))


def _in_current_terms(measured: Genes, known: Genes, nomenclature: Nomenclature) -> tuple[Genes, Genes]:
    """A name that both have means what it does in the reference, whose many genes settle more old names."""
    ours, theirs = known.described_by(nomenclature), measured.described_by(nomenclature)
    meanings = dict(zip(known.names, ours.symbols, strict=True))
    names = [meanings.get(name, symbol) for name, symbol in zip(measured.names, theirs.symbols, strict=True)]
    return Genes(np.array(names, object), measured.ids), Genes(ours.symbols, ours.ids)


def _covered(target: str, known: dict[str, int]) -> list[str]:
    """The genes of a target such as Lyz1/2, Tuba1a/b/c, CCL3/L1/L3 or TPSAB1/B2."""
    first, *endings = target.split("/")
    genes = [first] if endings else []
    for ending in filter(None, endings):
        stem = re.sub(r"\d+$" if ending[0].isdecimal() else r"[a-z]\d*$" if first[-1:].isalpha() else "$^", "", first)
        guesses = [
            stem + ending,
            *(first[:-cut] + ending for cut in (2, 3) if len(ending) > 1),
            ending * (len(ending) > 2),
        ]
        genes += [next((guess for guess in guesses if guess in known), "")]
    return genes
