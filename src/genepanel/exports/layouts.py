"""A panel in the layouts that probe-design and decoding tools take."""

import json
from collections import Counter
from collections.abc import Sequence

import numpy as np

from genepanel.errors import GenepanelError, UsageError, counted, listing
from genepanel.exports import layouts
from genepanel.exports.codebook import assign_rounds, assign_words, code_for, peak, random_peak
from genepanel.exports.order import Order, OrderedGene
from genepanel.genes.names import ENSEMBL
from genepanel.messages import Messages
from genepanel.options import ExportOptions
from genepanel.output.tsv import as_tsv

ROUND_CHANNELS, STARFISH_CHANNELS = 3, 2
REMEDY = "Give an --annotation that has them, or correct those rows by hand."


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


def format_order(panel: Order, options: ExportOptions, messages: Messages) -> str:
    names, ids = [gene.name for gene in panel.genes], [gene.id for gene in panel.genes]
    unknown = [gene.name for gene in panel.genes if not gene.id]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        messages.warn(f"Several features of the panel are one gene, which is written twice: {listing(repeated)}.")
    if lacking := [gene.name for gene in panel.genes if gene.has_probes is False]:
        messages.warn(f"The vendor's list lacks {listing(lacking)}, so there may be no probes to order.")
    if options.format == "list":
        if options.ids and unknown:
            raise GenepanelError(
                f"no Ensembl ID is known for {listing(unknown)}. Give --annotation with them, or leave out --ids."
            )
        return "".join(f"{name}\n" for name in (ids if options.ids else names))
    if not options.coded:
        if unknown:
            messages.warn(f"No Ensembl ID is known for {listing(unknown)}. {REMEDY}")
        if nameless := list(filter(ENSEMBL.fullmatch, names)):
            messages.warn(f"No symbol is known for {listing(nameless)}. {REMEDY}")
        return (layouts.xenium_table if options.format == "xenium" else layouts.order_table)(panel.genes)
    if panel.expression is None:
        messages.note("Without counts, bright genes could not be spread out. For a bare list, --data gives them.")
    if options.format == "rounds":
        channels = options.channels or ROUND_CHANNELS
        rounds = assign_rounds(panel.expression, len(panel.genes), channels)
        _report_gain(panel.expression, np.eye(rounds.max() + 1)[rounds], "round", options.seed, messages)
        return layouts.rounds_table(names, ids, rounds, channels)
    words = code_for(len(panel.genes), options.bits)
    words = words[assign_words(np.ones((1, len(panel.genes))) if panel.expression is None else panel.expression, words)]
    blanks = counted(len(words) - len(names), "blank")
    messages.note(f"{words.shape[1]} bits: {counted(len(names), 'gene')} and {blanks}.")
    _report_gain(panel.expression, words, "bit", options.seed, messages)
    if options.format == "merlin":
        return layouts.merlin_codebook(names, ids, words, options.bit_names)
    return layouts.starfish_codebook(names, words, options.channels or STARFISH_CHANNELS)


def _report_gain(expression: np.ndarray | None, words: np.ndarray, image: str, seed: int, messages: Messages) -> None:
    if expression is not None and expression.any():
        ours, chance = peak(expression, words[: expression.shape[1]]), random_peak(expression, words, seed)
        messages.note(
            f"The brightest {image} of any cell type has {ours:.3g} counts a cell, against {chance:.3g} for a random "
            f"assignment ({ours / chance - 1:+z.0%})."
        )
