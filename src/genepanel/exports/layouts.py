"""A panel in the layouts that probe-design and decoding tools take."""

import json
from collections.abc import Sequence

import numpy as np

from genepanel.output.tsv import as_tsv


def xenium_table(genes: Sequence[str], ids: Sequence[str]) -> str:
    rows = ([gene, id, "", ""] for gene, id in zip(genes, ids, strict=True))
    return as_tsv(["Gene", "Ensembl ID", "Probe sets", "Force"], rows, ",")


def merlin_codebook(genes: Sequence[str], ids: Sequence[str], words: np.ndarray) -> str:
    """Words beyond the genes become blanks."""
    names = _with_blanks(genes, len(words))
    rows = (
        [name, id, *word]
        for name, id, word in zip(names, [*ids, *names[len(ids) :]], words.astype(int).tolist(), strict=True)
    )
    return as_tsv(["name", "id", *(f"bit{bit + 1}" for bit in range(words.shape[1]))], rows, ",")


def starfish_codebook(genes: Sequence[str], words: np.ndarray, channels: int) -> str:
    mappings = [
        {
            "codeword": [{"r": bit // channels, "c": bit % channels, "v": 1} for bit in np.flatnonzero(word).tolist()],
            "target": name,
        }
        for name, word in zip(_with_blanks(genes, len(words)), words, strict=True)
    ]
    return json.dumps({"version": "0.0.0", "mappings": mappings}, indent=1) + "\n"


def rounds_table(genes: Sequence[str], ids: Sequence[str], rounds: np.ndarray, channels: int) -> str:
    order = np.argsort(rounds, kind="stable").tolist()
    rows = (
        [int(rounds[gene]) + 1, slot % channels + 1, genes[gene], ids[gene], gene + 1]
        for slot, gene in enumerate(order)
    )
    return as_tsv(["round", "channel", "gene", "gene_id", "rank"], rows)


def _with_blanks(genes: Sequence[str], words: int) -> list[str]:
    return [*genes, *(f"Blank-{number + 1}" for number in range(words - len(genes)))]
