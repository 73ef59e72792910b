"""A panel in the layouts that probe-design and decoding tools take."""

import json
from collections.abc import Sequence

import numpy as np

from genepanel.errors import UsageError
from genepanel.exports.order import OrderedGene
from genepanel.output.tsv import as_tsv


def xenium_table(genes: Sequence[OrderedGene]) -> str:
    rows = ([gene.name, gene.id, "", "forced" * gene.forced] for gene in genes)
    return as_tsv(["Gene", "Ensembl ID", "Probe sets", "Force"], rows, ",")


def order_table(genes: Sequence[OrderedGene]) -> str:
    """Our own layout, for vendors whose upload format is not public."""
    rows = ([gene.name, gene.id, "yes" * gene.forced, gene.length, "; ".join(gene.cautions)] for gene in genes)
    return as_tsv(["gene", "ensembl_id", "required", "transcript_length", "cautions"], rows, ",")


def merlin_codebook(genes: Sequence[str], ids: Sequence[str], words: np.ndarray, bit_names: Sequence[str]) -> str:
    """Words beyond the genes become blanks."""
    names, bits = _with_blanks(genes, len(words)), words.shape[1]
    if len(bit_names) not in (0, bits):
        raise UsageError(
            f"--bit-names has {len(bit_names)} names, and the codebook {bits} bits. Name {bits}, or give "
            f"--bits {len(bit_names)}, which changes the words."
        )
    rows = (
        [name, id, *word]
        for name, id, word in zip(names, [*ids, *names[len(ids) :]], words.astype(int).tolist(), strict=True)
    )
    return as_tsv(["name", "id", *(bit_names or (f"bit{bit + 1}" for bit in range(bits)))], rows, ",")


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
