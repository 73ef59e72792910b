"""A lab's readouts, primers and amplifiers, and the code that follows from them."""

import re
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path

from genepanel.errors import GenepanelError, UsageError, counted, listing
from genepanel.exports.codebook_layouts import Coded, assign_codes
from genepanel.exports.order import Order
from genepanel.messages import Messages
from genepanel.options import ProbeOptions
from genepanel.probes.bases import reverse_complement
from genepanel.probes.hcr import AMPLIFIERS
from genepanel.readers.sequences import SHORTEST, read_sequences
from genepanel.readers.table import read_tables

T7_PROMOTER = "TAATACGACTCACTATAGGG"
FORWARD_NAME = re.compile(r"forw|fwd|(?<![a-z])fw?(?![a-z])", re.I)
REVERSE_NAME = re.compile(r"rev|(?<![a-z])rv?(?![a-z])", re.I)
SHARED_RUN = 14  # bases, with which one readout would bind the site of another


@dataclass(frozen=True)
class Reagents:
    """What the lab has, and the code that follows. They are checked before any transcript is read."""

    readouts: dict[str, str]
    primers: tuple[str, str]
    amplifiers: list[str]
    coded: Coded

    @classmethod
    def of(cls, order: Order, options: ProbeOptions, messages: Messages) -> "Reagents":
        readouts = _read_readouts(options) if options.readouts else {}
        channels = options.channel_count or len(options.amplifiers) or None
        format = "merlin" if options.chemistry == "merfish" else "rounds"
        said = messages if options.chemistry != "smfish" or readouts or channels else Messages()
        coded = assign_codes(order, options.model_copy(update={"channels": channels}), format, said)
        book = coded.book
        amplifiers = _amplifiers(options, book.channels or 1, messages) if options.chemistry == "hcr" else []
        needed = max(coded.rows) + 1 if book.words is None else book.words.shape[1]
        if options.readouts and len(readouts) < needed:
            unit = "genes in their rounds" if book.words is None else "bits"
            raise GenepanelError(
                f"{options.readouts.name} has {counted(len(readouts), 'readout')}, but the {needed} {unit} need one "
                "each."
            )
        if book.words is not None:
            readouts = _for_the_bits(readouts, book.bit_names, needed, messages)
            coded = replace(coded, book=replace(book, bit_names=book.bit_names or list(readouts)))
        return cls(readouts, _read_primers(options, readouts, messages), amplifiers, coded)


def _read_readouts(options: ProbeOptions) -> dict[str, str]:
    assert options.readouts is not None
    readouts = read_sequences(options.readouts)
    words = {name: _words(bases) for name, bases in readouts.items()}
    complements = {name: _words(reverse_complement(bases)) for name, bases in readouts.items()}
    for first, second in combinations(readouts, 2):
        if words[first] & (words[second] | complements[second]):
            raise GenepanelError(
                f"the readouts {first} and {second} of {options.readouts.name} are repeats or complements of each "
                f"other, in {SHARED_RUN} bases or more. Each bit needs its own."
            )
    return readouts


def _for_the_bits(readouts: dict[str, str], bit_names: list[str], bits: int, messages: Messages) -> dict[str, str]:
    """An earlier codebook names its readouts, and then their order in the file does not count."""
    if missing := [name for name in bit_names if name not in readouts]:
        if not all(re.fullmatch(r"bit\d+", name) for name in bit_names):
            raise GenepanelError(f"--readouts lacks {listing(missing)}. Name the readouts as --codebook does.")
        messages.note("The codebook does not name its readouts, so they were taken in the order of --readouts.")
    return {name: readouts[name] for name in (bit_names if bit_names and not missing else list(readouts)[:bits])}


def _amplifiers(options: ProbeOptions, channels: int, messages: Messages) -> list[str]:
    """For each channel. An earlier order keeps its own."""
    earlier = _earlier_amplifiers(options.codebook) if options.codebook else {}
    spare = (name for name in AMPLIFIERS if name not in earlier.values())
    defaults = [earlier.get(channel) or next(spare, "") for channel in range(channels)]
    chosen = [name.upper() for name in options.amplifiers] or defaults
    if set(chosen) - set(AMPLIFIERS) or not len(set(chosen)) == len(chosen) == channels:
        raise UsageError(f"each of the {channels} channels needs its own amplifier, from {', '.join(AMPLIFIERS)}.")
    if any(chosen[channel] != name for channel, name in earlier.items()):
        raise UsageError(f"--codebook was ordered with --amplifiers {','.join(defaults)}, which cannot change.")
    messages.note(f"The amplifiers are {', '.join(chosen)}, in the order of the channels.")
    return chosen


def _earlier_amplifiers(path: Path) -> dict[int, str]:
    rows = ([cell.strip().upper() for cell in cells] for _, cells in read_tables(path)[0].rows())
    header = next((cells for cells in rows if {"CHANNEL", "AMPLIFIER"} <= set(cells)), [])
    named = (dict(zip(header, cells, strict=False)) for cells in rows)
    return {int(row["CHANNEL"]) - 1: row["AMPLIFIER"] for row in named if row.get("AMPLIFIER")}


def _words(bases: str) -> set[str]:
    return {bases[start : start + SHARED_RUN] for start in range(len(bases) - SHARED_RUN + 1)}


def _read_primers(options: ProbeOptions, readouts: dict[str, str], messages: Messages) -> tuple[str, str]:
    """One file with the forward and the reverse primer, or a file for each, whose first primer is taken."""
    if not options.primers:
        return "", ""
    files = [list(read_sequences(path).items()) for path in options.primers]
    named = [own[0] for own in files] if len(files) == 2 else files[0]
    if len(files) > 2 or len(named) != 2 or named[0][1] == named[1][1]:
        raise GenepanelError(
            "--primers needs one file with a forward and a reverse primer, or two files with the forward primers first."
        )
    named.sort(key=lambda primer: T7_PROMOTER in primer[1] or bool(REVERSE_NAME.search(primer[0])))
    (_, forward), (_, reverse) = named
    if T7_PROMOTER in forward or FORWARD_NAME.search(named[1][0]):
        raise GenepanelError(
            f"cannot tell which of {named[0][0]} and {named[1][0]} is the reverse primer. Name them forward and "
            "reverse. Only the reverse primer may have the T7 promoter, or the probes would be of the wrong strand."
        )
    # The PCR adds the promoter, so the oligo holds only the part that the primer binds.
    promoter = " The T7 promoter of the reverse primer is not part of the oligos." * (T7_PROMOTER in reverse)
    messages.note(f"The forward primer is {named[0][0]}, and the reverse primer {named[1][0]}.{promoter}")
    primers = forward, reverse.rpartition(T7_PROMOTER)[2]
    if len(primers[1]) < SHORTEST:
        raise GenepanelError(f"the reverse primer {named[1][0]} needs {SHORTEST} bases or more after its T7 promoter.")
    for name, bases in readouts.items():
        if any(_words(bases) & (_words(primer) | _words(reverse_complement(primer))) for primer in primers):
            raise GenepanelError(f"the readout {name} matches a primer, and would bind every oligo. Use other primers.")
    return primers
