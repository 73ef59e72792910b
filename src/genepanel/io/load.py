"""From a path or an AnnData to a Reference."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from genepanel.feedback import Messages
from genepanel.io.formats.annotated import read_anndata
from genepanel.io.formats.detect import read_contents
from genepanel.io.layers import choose_layer
from genepanel.io.metadata import Metadata
from genepanel.io.orientation import Hints
from genepanel.io.reference import Reference
from genepanel.io.table import display_name
from genepanel.options import InputOptions

if TYPE_CHECKING:
    from anndata import AnnData

Data: TypeAlias = "Path | AnnData"


def load_reference(data: Data, options: InputOptions, messages: Messages) -> Reference:
    metadata = Metadata.read(options.metadata) if options.metadata else None
    if isinstance(data, Path):
        columns = [name for name in (options.labels, options.batch, options.split_by) if name]
        hints = Hints(options.genes_in, columns, metadata.cells() if metadata else frozenset())
        reference = choose_layer(read_contents(data, hints), display_name(data), options.layer)
    else:
        reference = choose_layer(read_anndata(data), "the AnnData", options.layer)
    if reference.dropped:
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in reference.dropped.items())
        messages.note(f"Left out features that are not genes: {kinds}.")
    if metadata:
        reference = replace(reference, samples=metadata.join(reference.samples, messages))
    return replace(reference, values=options.values or reference.values)
