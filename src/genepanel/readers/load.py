"""From a path or an AnnData to a Reference."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from genepanel.errors import UsageError
from genepanel.feedback import Messages
from genepanel.options import ReadOptions
from genepanel.readers.formats.annotated import read_anndata
from genepanel.readers.formats.detect import read_contents
from genepanel.readers.gene_match import date_advice
from genepanel.readers.join import join_references
from genepanel.readers.layers import choose_layer
from genepanel.readers.metadata import Metadata
from genepanel.readers.orientation import Hints
from genepanel.readers.reference import Reference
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
        options.columns,
        frozenset().union(*(sheet.cells() for sheet in sheets)),
        {gene.casefold() for gene in genes},
    )
    references = [_load_one(source, options, hints, messages) for source in sources]
    reference = references[0] if len(references) == 1 else join_references(references, messages)
    if sheets:
        names = {str(name).casefold() for name in reference.samples.index}
        metadata = max(sheets, key=lambda sheet: len(names & sheet.cells()))
        reference = replace(reference, samples=metadata.join(reference.samples, messages))
    return reference


def _load_one(source: Source, options: ReadOptions, hints: Hints, messages: Messages) -> Reference:
    if isinstance(source, Path):
        contents = read_contents(source, hints, options.layer)
        reference = choose_layer(contents, display_name(source), options.layer)
        for warning in contents.warnings:
            messages.warn(warning)
    else:
        reference = choose_layer(read_anndata(source), "the AnnData", options.layer)
    if reference.dropped:
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in reference.dropped.items())
        messages.note(f"Left out features of {reference.name} that are not genes: {kinds}.")
    if dates := date_advice(list(reference.genes.names)):
        messages.warn(f"In {reference.name}:{dates}")
    if repeats := len(reference.genes) - len(set(reference.genes.names)):
        messages.note(f"Features that repeat another's name: {repeats:,}. A panel takes each name once at most.")
    return replace(reference, values=options.values or reference.values)
