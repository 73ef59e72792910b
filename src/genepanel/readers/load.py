"""From a path or an AnnData to a Reference."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from genepanel.data.reference import Reference
from genepanel.errors import GenepanelError, UsageError, listing
from genepanel.genes.names import date_advice, loose_name, share
from genepanel.messages import Messages
from genepanel.options import ReadOptions
from genepanel.readers.formats.detect import read_layers
from genepanel.readers.formats.h5ad import read_anndata
from genepanel.readers.join import join_references
from genepanel.readers.layer_choice import choose_layer
from genepanel.readers.metadata import Metadata
from genepanel.readers.numbers import are_row_numbers
from genepanel.readers.orientation import BARCODE, Hints
from genepanel.readers.table import STDIN, display_name

if TYPE_CHECKING:
    from anndata import AnnData

Source: TypeAlias = "Path | AnnData"
Data: TypeAlias = "Source | list[Source] | list[Path]"


def as_sources(data: Data) -> "list[Source]":
    return list(data) if isinstance(data, list) else [data]


def load_reference(data: Data, options: ReadOptions, messages: Messages, genes: Iterable[str] = ()) -> Reference:
    """`genes` are some that it is known to hold, which settles the orientation of a table."""
    sources = as_sources(data)
    paths = [source.resolve() for source in sources if isinstance(source, Path)]
    if repeated := [path for path in paths if paths.count(path) > 1]:
        raise UsageError(f"{repeated[0].name} is given twice, which would put test cells among the training cells.")
    if options.metadata == STDIN and any(isinstance(source, Path) and source == STDIN for source in sources):
        raise UsageError("only one input can come from stdin.")
    sheets = Metadata.read(options.metadata) if options.metadata else []
    hints = Hints(
        options.genes_in,
        {column.strip().casefold() for column in options.columns},
        frozenset().union(*(sheet.cells() for sheet in sheets)),
        set(map(loose_name, genes)),
    )
    references = []
    for source in sources:
        stored = isinstance(source, Path)
        layers = read_layers(source, hints, options.layer, messages) if stored else read_anndata(source)
        name = display_name(source) if stored else "the AnnData"
        references.append(choose_layer(layers, name, options, hints, messages))
        _check_names(references[-1], stored, messages)
    reference = references[0] if len(references) == 1 else join_references(references, messages)
    if sheets:
        names = {str(name).casefold() for name in reference.samples.index}
        metadata = max(sheets, key=lambda sheet: len(names & sheet.cells()))
        reference = replace(reference, samples=metadata.join(reference.samples, messages))
    return reference


def _check_names(reference: Reference, stored: bool, messages: Messages) -> None:
    """Reject barcodes and row numbers as gene names. Numbers are allowed in Python calls and in GEO files."""
    names = list(reference.genes.names)
    if share(names, BARCODE) > 0.5:
        raise GenepanelError(
            f"the gene names of {reference.name} would be {listing(names, 3)}, which look like cell or sample names. "
            "Check --genes-in."
        )
    if stored and are_row_numbers(names) and not reference.format.startswith("GEO"):
        raise GenepanelError(
            f"the gene names of {reference.name} are row numbers ({listing(names, 3)}). Save it with gene symbols or "
            "IDs, or check --genes-in."
        )
    if dates := date_advice(names):
        messages.warn(f"In {reference.name}:{dates}")
    if repeats := len(names) - len(set(names)):
        messages.note(f"Features with a duplicate name: {repeats:,}. A panel uses each name at most once.")
