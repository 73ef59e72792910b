"""From what a caller passes to what the core takes, and from its messages back to the caller."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from genepanel.errors import GenepanelWarning, UsageError
from genepanel.genes.lists import GeneList
from genepanel.options import LIST_OPTIONS
from genepanel.readers.load import Source
from genepanel.readers.table import STDIN
from genepanel.run.lists import panel_list, read_panel
from genepanel.run.run import Run, read_run

if TYPE_CHECKING:
    from anndata import AnnData

PathLike: TypeAlias = str | os.PathLike[str]
Input: TypeAlias = "AnnData | PathLike | Sequence[AnnData | PathLike]"
Genes: TypeAlias = PathLike | Run | Iterable[str] | Mapping[str, Iterable[str]]
"""The path of a gene list or a run, an earlier result, the names themselves, or the names by cell type."""


def is_path(given: object) -> bool:
    return isinstance(given, str | os.PathLike)


def as_source(data: Any) -> Source:
    if not is_path(data) and not hasattr(data, "obs"):
        raise UsageError(
            f"the data must be an AnnData or a path, not {type(data).__name__}. Try anndata.AnnData(data)."
        )
    return Path(data) if is_path(data) else data


def as_data(data: Input) -> "list[Source]":
    return [as_source(one) for one in (data if isinstance(data, list | tuple) else [data])]


def as_run(run: PathLike | Run) -> Run:
    return run if isinstance(run, Run) else read_run(Path(run))


def as_gene_list(name: str, genes: Genes) -> GeneList:
    if isinstance(genes, str | os.PathLike):
        return read_panel(Path(genes))
    if isinstance(genes, Run):
        return panel_list(genes, name)
    names = [gene for group in genes.values() for gene in group] if isinstance(genes, Mapping) else list(genes)
    if not all(isinstance(gene, str) for gene in names):
        raise UsageError(f"{name} must hold gene names. Give several panels as a dict, by name.")
    return GeneList(name, list(dict.fromkeys(map(str, names))))


def take_lists(options: dict[str, Any], data: "Sequence[Source]") -> dict[str, GeneList]:
    """Read the gene lists among the options. Only those that are files stay there, to be recorded."""
    given = {name: options[name] for name in LIST_OPTIONS if options.get(name) is not None}
    check_one_stdin(*data, options.get("metadata"), *given.values())
    options.update({name: None for name, genes in given.items() if not is_path(genes)})
    return {name: as_gene_list(name, genes) for name, genes in given.items()}


def check_one_stdin(*inputs: Any) -> None:
    if sum(is_path(one) and Path(one) == STDIN for one in inputs) > 1:
        raise UsageError("only one input can come from stdin.")


def warn(texts: Sequence[str]) -> None:
    """At the line that called the API."""
    for text in texts:
        warnings.warn(text, GenepanelWarning, stacklevel=3)
