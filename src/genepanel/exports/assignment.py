"""Assign genes to codewords, or to channels of a round. A gene that was ordered before keeps its assignment."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import count
from statistics import median

import numpy as np

from genepanel.errors import GenepanelError, counted, listing
from genepanel.exports.codebook import assign_rounds, assign_words, cheapest_word, code_for
from genepanel.run.schema import EarlierPanel


@dataclass(frozen=True)
class Assignment:
    """A row is a codeword, or in a plan of rounds a channel of a round."""

    genes: list[str]
    """For each row, its gene, or empty if it is free."""
    former: list[str]
    """For each row, the dropped gene that had it last, or empty."""
    words: np.ndarray | None
    """Rows × bits. None for rounds."""
    channels: int = 1
    noisy: int | None = None
    """The channel of a round that only a bright gene should have."""

    @classmethod
    def of_words(cls, panels: Sequence[EarlierPanel], bits: int | None) -> "Assignment":
        """`panels` are a first design and its revisions. The first one sets the code."""
        genes, expression = panels[0].genes, _expression(panels[0])
        code = code_for(len(genes), bits)
        words = code[assign_words(np.ones((1, len(genes))) if expression is None else expression, code)]
        return cls([*genes, *[""] * (len(words) - len(genes))], [""] * len(words), words)._through(panels[1:])

    @classmethod
    def of_rounds(cls, panels: Sequence[EarlierPanel], channels: int, noisy: int | None = None) -> "Assignment":
        rounds = assign_rounds(_expression(panels[0]), len(panels[0].genes), channels)
        genes = [panels[0].genes[gene] for gene in np.argsort(rounds, kind="stable")]
        if noisy is not None:
            genes = _with_brightest_at(genes, noisy, channels, _peaks(panels[0]))
        return cls(genes, [""] * len(genes), None, channels, noisy)._through(panels[1:])

    def _through(self, panels: Sequence[EarlierPanel]) -> "Assignment":
        return self.revised(panels[0])._through(panels[1:]) if panels else self

    def revised(self, panel: EarlierPanel, also_kept: Collection[str] = ()) -> "Assignment":
        """A dropped gene's codeword is reused last, because its probes may still be in the pool."""
        kept = {*panel.genes, *also_kept}
        genes = [gene if gene in kept else "" for gene in self.genes]
        former = [
            old if now or not before else before
            for old, before, now in zip(self.former, self.genes, genes, strict=True)
        ]
        new = [gene for gene in panel.genes if gene not in set(genes)]
        for gene in [gene for gene in new if gene in former and not genes[former.index(gene)]]:
            row = former.index(gene)
            genes[row], former[row] = gene, ""
            new.remove(gene)
        if self.words is None:
            peaks = _peaks(panel)
            for gene in new:
                avoided = self.noisy if peaks and peaks[gene] < median(peaks.values()) and self.channels > 1 else None
                row = next(row for row in count() if not any(genes[row : row + 1]) and row % self.channels != avoided)
                genes += [""] * (row + 1 - len(genes))
                genes[row] = gene
            return replace(self, genes=genes, former=former + [""] * (len(genes) - len(former)))

        free = np.array([not gene for gene in genes]) & self.words.any(1)
        if len(new) > free.sum():
            raise GenepanelError(
                f"the codebook has {counted(int(free.sum()), 'free codeword')}, but {len(new):,} genes are new "
                f"({listing(new, 5)}). Drop genes, or order all probes again with more --bits."
            )
        expression = _expression(panel)
        levels = dict(
            zip(panel.genes, np.ones((len(panel.genes), 1)) if expression is None else expression.T, strict=True)
        )
        loads = sum(
            np.outer(levels[gene], word) for gene, word in zip(genes, self.words, strict=True) if gene in levels
        )
        loads = np.zeros((len(levels[panel.genes[0]]), self.words.shape[1])) + loads
        unused = np.array([not gene for gene in former])
        for gene in sorted(new, key=lambda gene: -levels[gene].max()):
            row = cheapest_word(loads, levels[gene], self.words, free & unused if (free & unused).any() else free)
            genes[row], free[row] = gene, False
            loads += np.outer(levels[gene], self.words[row])
        return replace(self, genes=genes, former=former)

    @property
    def freed(self) -> dict[str, int]:
        """The row of each dropped gene that no other gene took."""
        return {old: row for row, (old, now) in enumerate(zip(self.former, self.genes, strict=True)) if old and not now}

    @property
    def reused(self) -> dict[str, str]:
        """For each gene that took the row of a dropped one, that gene."""
        return {now: old for old, now in zip(self.former, self.genes, strict=True) if old and now}


def _with_brightest_at(genes: list[str], noisy: int, channels: int, peaks: dict[str, float]) -> list[str]:
    """The genes by round and channel. The noisy channel gets the spare places, and then the brightest genes."""
    rounds, quiet = -(-len(genes) // channels), channels - 1
    brightest = set(sorted(genes, key=peaks.__getitem__, reverse=True)[: max(0, len(genes) - rounds * quiet)])
    bright, dim = iter([g for g in genes if g in brightest]), iter([g for g in genes if g not in brightest])
    return [next(bright if channel == noisy else dim, "") for _ in range(rounds) for channel in range(channels)]


def _peaks(panel: EarlierPanel) -> dict[str, float]:
    expression = _expression(panel)
    return {} if expression is None else dict(zip(panel.genes, expression.max(0).tolist(), strict=True))


def _expression(panel: EarlierPanel) -> np.ndarray | None:
    return np.array(list(panel.mean_counts.values())) if panel.mean_counts else None
