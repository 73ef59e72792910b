"""A panel's codewords or rounds, in the layouts that decoding tools take."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from genepanel.errors import GenepanelError, UsageError, counted, listing
from genepanel.exports.assignment import Assignment
from genepanel.exports.codebook import BLANK_SHARE, peak, random_peak
from genepanel.exports.order import Order
from genepanel.genes.features import Genes
from genepanel.genes.matching import GeneIndex
from genepanel.messages import Messages
from genepanel.options import CodeOptions, ExportOptions
from genepanel.output.tsv import as_tsv
from genepanel.readers.codebook import Codebook, read_codebook
from genepanel.run.schema import EarlierPanel

ROUND_CHANNELS, STARFISH_CHANNELS = 3, 2


@dataclass(frozen=True)
class Coded:
    book: Codebook
    rows: list[int]
    """For each gene of the order, its row."""
    new: list[int]
    """The indices of the genes that are not in the previous panel or codebook."""


def format_codebook(order: Order, options: ExportOptions, messages: Messages) -> str:
    coded = assign_codes(order, options, options.format, messages, options.seed)
    if options.format == "rounds":
        return rounds_table(coded, options)
    book = replace(coded.book, bit_names=options.bit_names or coded.book.bit_names)
    return merlin_codebook(book) if options.format == "merlin" else starfish_codebook(book)


def assign_codes(order: Order, options: CodeOptions, format: str, messages: Messages, seed: int = 0) -> Coded:
    by_rounds, keys = format == "rounds", _keys(order)
    counts = {} if order.expression is None else {str(type): row.tolist() for type, row in enumerate(order.expression)}
    panels = [*order.earlier_panels, EarlierPanel(genes=keys, mean_counts=counts)]
    earlier = read_codebook(options.codebook) if options.codebook else None
    default = ROUND_CHANNELS if by_rounds else STARFISH_CHANNELS
    channels = options.channel_count or (earlier and earlier.channels) or default
    if options.autofluorescent and order.expression is None:
        raise UsageError("--autofluorescent needs the genes' counts. Give a run, or the reference with --data.")
    noisy = options.channel_names.index(options.autofluorescent) if options.autofluorescent else None
    if earlier:
        assignment = _of_file(earlier, order, keys, options, by_rounds, messages)
        ordered = set(assignment.genes)
        assignment = _replayed(replace(assignment, channels=channels, noisy=noisy), panels, order.stock)
    else:
        assignment = (
            Assignment.of_rounds(panels, channels, noisy) if by_rounds else Assignment.of_words(panels, options.bits)
        )
        ordered = set(panels[-2].genes if order.earlier_panels else ())
    if order.stock and not earlier:
        messages.warn(
            "This codebook has only the add-on genes. To avoid the stock panel's codewords, give its --codebook."
        )
    rows = [assignment.genes.index(key) for key in keys]
    _report(assignment, order, rows, channels, seed, messages)

    names, ids = _row_names(assignment, earlier, len(panels[0].genes))
    for gene, row in zip(order.genes, rows, strict=True):
        if not names[row]:
            names[row], ids[row] = gene.name, gene.id
    book = Codebook("", names, ids, assignment.words, earlier.bit_names if earlier else [], channels)
    return Coded(book, rows, [place for place, key in enumerate(keys) if key not in ordered])


def _keys(order: Order) -> list[str]:
    """The names by which a run's earlier panels know the genes. Features that share one are numbered."""
    seen, keys = Counter[str](), []
    for gene in order.genes:
        seen[gene.written] += 1
        keys.append(gene.written if seen[gene.written] == 1 else f"{gene.written} ({seen[gene.written]})")
    return keys


def _of_file(
    book: Codebook, order: Order, own: list[str], options: CodeOptions, by_rounds: bool, messages: Messages
) -> Assignment:
    """`own` are the keys of the order's genes."""
    if (book.words is None) != by_rounds:
        kind, formats = ("a plan of rounds", "rounds") if book.words is None else ("a codebook", "merlin or starfish")
        raise UsageError(f"{book.source} is {kind}, so it needs --format {formats}.")
    bits = None if book.words is None else book.words.shape[1]
    for name, given, fixed in (("--bits", options.bits, bits), ("--channels", options.channel_count, book.channels)):
        if given and fixed and given != fixed:
            raise UsageError(f"{book.source} was made with {name} {fixed}, which cannot change. Remove the option.")
    others = list(dict.fromkeys([*order.stock, *(gene for one in order.earlier_panels for gene in one.genes)]))
    others = [gene for gene in others if gene not in own]
    keys = [*own, *others, *own]
    names = [*(gene.name for gene in order.genes), *others, *(gene.written for gene in order.genes)]
    ids = [*(gene.id for gene in order.genes), *[""] * (len(keys) - len(order.genes))]
    index = GeneIndex(
        Genes(np.array(names, object), np.array(ids, object)).described_by(order.nomenclature), "the panel"
    )
    found = [None if book.is_blank(row) else index.find(name, book.ids[row]) for row, name in enumerate(book.names)]
    if all(place is None for place in found):
        raise GenepanelError(f"{book.source} has no gene of the panel. Its genes are {listing(book.names, 3)}.")
    genes = [
        "" if book.is_blank(row) else book.names[row] if place is None else keys[place]
        for row, place in enumerate(found)
    ]
    kept = len(set(genes) & {*own, *order.stock})
    messages.note(f"{counted(kept, 'gene')} kept from {book.source}, and {len(set(own) - set(genes)):,} new.")
    return Assignment(genes, [""] * len(genes), book.words)


def _replayed(assignment: Assignment, panels: list[EarlierPanel], stock: Sequence[str]) -> Assignment:
    """A file may be older than the last order, as a stock panel's is. The panels since then are replayed on it."""
    ordered = set(assignment.genes) - {"", *stock}
    likeness = [len(ordered & set(one.genes)) / len(ordered | set(one.genes)) for one in panels]
    for one in panels[int(np.argmax(likeness)) :]:
        assignment = assignment.revised(one, [*stock, *(ordered & set(panels[-1].genes))])
    return assignment


def _row_names(assignment: Assignment, earlier: Codebook | None, first_size: int) -> tuple[list[str], list[str]]:
    """Names and IDs of blanks and of rows unchanged from an earlier file, else empty. Blanks keep their number."""
    rows = len(assignment.genes)
    names, ids = [""] * rows, [""] * rows
    unused = (name for number in count(1) if (name := f"Blank-{number}") not in (earlier.names if earlier else ()))
    for row, (gene, former) in enumerate(zip(assignment.genes, assignment.former, strict=True)):
        if earlier and row < len(earlier.names) and not former and earlier.is_blank(row) == (not gene):
            names[row], ids[row] = earlier.names[row], earlier.ids[row]
        elif not gene and assignment.words is not None:
            names[row] = ids[row] = next(unused) if earlier else f"Blank-{(row - first_size) % rows + 1}"
    return names, ids


def _report(
    assignment: Assignment, order: Order, rows: list[int], channels: int, seed: int, messages: Messages
) -> None:
    if (words := assignment.words) is None:
        rounds = np.array(rows) // channels
        image, own, every = "round", *[np.eye(rounds.max() + 1)[rounds]] * 2
    else:
        image, own, every, blanks = "bit", words[rows], words, assignment.genes.count("")
        messages.note(f"{words.shape[1]} bits: {counted(len(words) - blanks, 'gene')} and {counted(blanks, 'blank')}.")
        if blanks < BLANK_SHARE * len(words):
            left = f"Only {blanks} of {len(words):,} codewords are blanks" if blanks else "No blanks are left"
            messages.warn(f"{left}, so the false detection rate cannot be measured well.")
        if reused := [f"{new} has the codeword of {old}" for new, old in assignment.reused.items()]:
            messages.warn(
                f"No blank was left, so codewords are reused: {listing(reused)}. Remove the old probes from the pool."
            )
        if freed := list(assignment.freed):
            messages.note(
                f"The codewords of {listing(freed)} are now blanks. They will show counts if those probes stay in the "
                "pool."
            )
    if order.expression is None:
        messages.note(
            "Without counts, bright genes could not be spread out. For a gene list, give the counts with --data."
        )
    elif order.expression.any():
        ours, chance = peak(order.expression, own), random_peak(order.expression, every, seed)
        messages.note(
            f"The brightest {image} in any cell type has {ours:.3g} counts per cell, compared with {chance:.3g} for a "
            f"random assignment ({ours / chance - 1:+z.0%})."
        )


def merlin_codebook(book: Codebook) -> str:
    assert book.words is not None
    bits = book.words.shape[1]
    if len(book.bit_names) not in (0, bits):
        raise UsageError(
            f"--bit-names has {len(book.bit_names)} names, but the codebook has {bits} bits. Give {bits} names, or "
            f"give --bits {len(book.bit_names)}, which changes the codewords."
        )
    rows = (
        [name, id, *word] for name, id, word in zip(book.names, book.ids, book.words.astype(int).tolist(), strict=True)
    )
    return as_tsv(["name", "id", *(book.bit_names or (f"bit{bit + 1}" for bit in range(bits)))], rows, ",")


def starfish_codebook(book: Codebook) -> str:
    assert book.words is not None
    channels = book.channels or STARFISH_CHANNELS
    mappings = [
        {
            "codeword": [{"r": bit // channels, "c": bit % channels, "v": 1} for bit in np.flatnonzero(word).tolist()],
            "target": name,
        }
        for name, word in zip(book.names, book.words, strict=True)
    ]
    return json.dumps({"version": "0.0.0", "mappings": mappings}, indent=1) + "\n"


def channel_name(channel: int, options: CodeOptions) -> str | int:
    return options.channel_names[channel] if options.channel_names else channel + 1


def rounds_table(coded: Coded, options: CodeOptions) -> str:
    book, channels = coded.book, coded.book.channels or ROUND_CHANNELS
    ranks, named = {row: rank for rank, row in enumerate(coded.rows, 1)}, bool(options.channel_names)
    rows = (
        [
            row // channels + 1,
            row % channels + 1,
            name,
            book.ids[row],
            ranks.get(row),
            *[channel_name(row % channels, options)] * named,
        ]
        for row, name in enumerate(book.names)
        if name
    )
    return as_tsv(["round", "channel", "gene", "gene_id", "rank", *["channel_name"] * named], rows)
