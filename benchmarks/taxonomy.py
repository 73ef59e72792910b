"""Simulated counts for a tree of cell types, at any size. The benchmarks that use it need no outside data."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
from anndata.io import sparse_dataset, write_elem
from scipy import sparse

LEVELS = ("class", "subclass", "supertype", "cluster")
REGULATED = 0.25  # the share of the genes that can differ between types
MARKERS, FOLD_CHANGE = (200, 80, 40, 20), 1.8  # genes that change at each level, and by how much on the log scale
PROGRAMS, PROGRAM_GENES, PROGRAM_SHARE = 20, 100, 0.15  # what varies within all types
FEWEST_CELLS, BLOCK = 8, 10_000


class Taxonomy:
    def __init__(self, widths: Sequence[int], genes: int = 15_000, seed: int = 0) -> None:
        """`widths` gives the number of types at each level, from coarse to fine."""
        random = np.random.default_rng(seed)
        self.levels, self.genes = LEVELS[-len(widths) :], [f"Gene{number}" for number in range(genes)]
        regulated = random.permutation(genes)[: int(REGULATED * genes)]
        logs = random.normal(0, 1.6, (1, genes)).astype(np.float32)
        self.ancestors = np.zeros((1, 0), int)
        for width, markers in zip(widths, MARKERS[-len(widths) :], strict=True):
            parents = np.sort(np.r_[np.arange(len(logs)), random.integers(len(logs), size=width - len(logs))])
            logs, self.ancestors = logs[parents], np.column_stack([self.ancestors[parents], np.arange(width)])
            for profile in logs:
                profile[random.choice(regulated, markers)] += FOLD_CHANGE * random.choice([-1, 1, 1, 1.5], markers)
        self.profiles = np.exp(logs.clip(max=6))
        self.programs = random.integers(genes, size=(PROGRAMS, PROGRAM_GENES))
        self.abundance = random.lognormal(0, 1, widths[-1])

    def annotations(self, cells: int, seed: int) -> pd.DataFrame:
        """The cells of a type are next to each other."""
        shares, spare = self.abundance / self.abundance.sum(), cells - FEWEST_CELLS * len(self.abundance)
        sizes = FEWEST_CELLS + np.random.default_rng(seed).multinomial(spare, shares)
        columns = {
            level: pd.Categorical.from_codes(codes, [f"{level} {code}" for code in range(codes.max() + 1)])
            for level, codes in zip(self.levels, self.ancestors.repeat(sizes, 0).T, strict=True)
        }
        return pd.DataFrame(columns, [f"cell-{number}" for number in range(cells)])

    def counts(self, types: np.ndarray, depth: int, seed: int) -> Iterator[sparse.csr_matrix]:
        """Blocks of cells of these sorted types, with about `depth` molecules in each cell."""
        random = np.random.default_rng(seed)
        for block in np.split(types, np.arange(BLOCK, len(types), BLOCK)):
            sizes = (depth * random.lognormal(0, 0.4, len(block))).astype(int)
            present, starts = np.unique(block, return_index=True)
            pools = (
                np.arange(len(own), dtype=np.int32).repeat(random.multinomial(total, own / own.sum()))
                for own, total in zip(self.profiles[present].astype(float), np.add.reduceat(sizes, starts), strict=True)
            )
            genes = np.concatenate([random.permutation(pool) for pool in pools])
            cells = np.arange(len(block), dtype=np.int32).repeat(sizes)
            # Some molecules come from one of the three programs that a cell runs.
            moved = np.flatnonzero(random.random(len(genes), np.float32) < PROGRAM_SHARE)
            running = random.integers(PROGRAMS, size=(len(block), 3))[cells[moved], moved % 3]
            genes[moved] = self.programs[running, random.integers(PROGRAM_GENES, size=len(moved))]
            molecules = np.ones(len(genes), np.float32), (genes, cells)
            yield sparse.csr_matrix(molecules, (len(self.genes), len(block))).T.tocsr()

    def write(self, path: Path, cells: int, depth: int = 2500, seed: int = 0) -> Path:
        obs = self.annotations(cells, seed)
        with h5py.File(path, "w") as root:
            for number, block in enumerate(self.counts(obs["cluster"].cat.codes.to_numpy(), depth, seed)):
                sparse_dataset(root["X"]).append(block) if number else write_elem(root, "X", block)
            write_elem(root, "obs", obs)
            write_elem(root, "var", pd.DataFrame(index=self.genes))
        return path

    def tissue(self, panel: Sequence[str], cells: int, depth: int = 600, seed: int = 1) -> anndata.AnnData:
        """New cells on a platform with an efficiency of its own for each probe. `obs` holds their true types."""
        random, obs = np.random.default_rng(seed), self.annotations(cells, seed)
        rates = self.profiles[:, pd.Index(self.genes).get_indexer(panel)] * random.lognormal(0, 0.5, len(panel))
        rates += 0.05 * rates.mean(0)
        rates *= depth / rates.sum(1).mean()
        types = obs["cluster"].cat.codes.to_numpy()
        blocks = [
            sparse.csr_matrix(random.poisson(rates[own] * random.lognormal(0, 0.3, (len(own), 1))), dtype=np.float32)
            for own in np.split(types, np.arange(BLOCK, cells, BLOCK))
        ]
        centres = 100 * random.random((len(rates), 2))
        places = {"spatial": centres[types] + random.normal(0, 10, (cells, 2))}
        return anndata.AnnData(sparse.vstack(blocks, "csr"), obs, pd.DataFrame(index=list(panel)), obsm=places)
