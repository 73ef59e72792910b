"""Convert a caller's arguments for the core, and pass the core's messages back."""

import os
import re
import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from genepanel.errors import GenepanelError, GenepanelWarning, UsageError
from genepanel.genes.lists import GeneList, join_lists
from genepanel.options import LIST_OPTIONS, Options
from genepanel.output.destination import OutputFile, OutputFolder
from genepanel.readers.gene_list import read_gene_sets
from genepanel.readers.load import Source
from genepanel.readers.table import STDIN
from genepanel.run.lists import RunList, panel_list, read_panel
from genepanel.run.run import Run, is_run_folder, read_run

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
    groups = {str(group): list(own) for group, own in genes.items()} if isinstance(genes, Mapping) else {}
    return GeneList(name, list(dict.fromkeys(map(str, names))), groups=groups)


def as_named_genes(name: str, given: Any) -> GeneList:
    """Gene names, which may be comma-separated, and any files that list more genes."""
    items = [given] if is_path(given) else list(given)
    files = [item for item in items if isinstance(item, os.PathLike) or (not item.isalnum() and Path(item).is_file())]
    names = [gene for item in items if item not in files for gene in re.split(r"[,\s]+", item) if gene]
    return join_lists([GeneList(name, list(dict.fromkeys(names))), *(read_panel(Path(file)) for file in files)])


def take_lists(options: dict[str, Any], data: "Sequence[Source]") -> dict[str, list[GeneList]]:
    """Read the gene lists among the options. Only file paths stay in the options, to be recorded."""
    given = {name: _separate_lists(options[name]) for name in LIST_OPTIONS if options.get(name) is not None}
    check_one_stdin(*data, options.get("metadata"), *(genes for lists in given.values() for genes in lists))
    options.update({name: list(filter(is_path, lists)) for name, lists in given.items()})
    return {name: [_as_option(name, genes) for genes in lists] for name, lists in given.items()}


def _as_option(name: str, genes: Genes) -> GeneList:
    if name == "gene_sets" and isinstance(genes, str | os.PathLike):
        return read_gene_sets(Path(genes))
    return as_gene_list(name, genes)


def _separate_lists(given: Any) -> list[Genes]:
    """A Python list may hold gene names, or several gene lists, as a repeated option does."""
    if is_path(given) or isinstance(given, Run | Mapping):
        return [given]
    lists, names = [], []
    for item in given:
        is_file_name = isinstance(item, str) and not item.isalnum() and os.path.exists(item)  # noqa: PTH110
        if is_file_name or isinstance(item, os.PathLike | Run | list | tuple):
            lists.append(item)
        else:
            names.append(item)
    return [*lists, names] if names or not lists else lists


def paths_among(*arguments: object) -> list[Path]:
    """Every file or folder that these arguments may name, for the check that no input is overwritten."""
    paths = []
    for argument in arguments:
        if isinstance(argument, Run):
            paths += paths_among(argument.folder, argument.report.input.paths)
        elif isinstance(argument, Options):
            values = [value if isinstance(value, list) else [value] for _, value in argument]
            paths += paths_among([item for items in values for item in items if isinstance(item, Path)])
        elif isinstance(argument, RunList):
            paths += paths_among(argument.run)
        elif isinstance(argument, Mapping | list | tuple):
            paths += paths_among(*(argument.values() if isinstance(argument, Mapping) else argument))
        elif isinstance(argument, str | os.PathLike):
            text = "/dev/stdin" if Path(argument) == STDIN else os.fspath(argument)
            # FILE:NAME is a part of FILE.
            ends = [place for place, letter in enumerate(f"{text}:") if letter == ":" and place]
            paths += [Path(text[:end]) for end in ends if os.path.exists(text[:end])]  # noqa: PTH110
        elif filename := getattr(argument, "filename", None):  # an AnnData in backed mode
            paths.append(Path(filename))
    return paths


def output_folder(
    out: PathLike | None, command: str, force: bool, names: Collection[str], *inputs: object
) -> OutputFolder | None:
    """The destination, checked for the files that the command will write."""
    if out is None:
        return None
    folder = OutputFolder(Path(out), command, force, paths_among(*inputs))
    folder.check(names)
    return folder


def output_file(out: PathLike, command: str, suffix: str, force: bool, *inputs: object) -> OutputFile:
    if Path(out).suffix != suffix:
        raise UsageError(f"--out {out} must end in {suffix}, because {command} writes that format.")
    file = OutputFile(Path(out), command, force, paths_among(*inputs))
    file.check()
    return file


def check_one_stdin(*inputs: Any) -> None:
    if sum(is_path(one) and Path(one) == STDIN for one in inputs) > 1:
        raise UsageError("only one input can come from stdin.")


def warn(texts: Sequence[str]) -> None:
    """Raise the warnings at the line that called the API."""
    for text in texts:
        warnings.warn(text, GenepanelWarning, stacklevel=3)


def as_run_or_data(given: "Input | Run") -> "Run | list[Source]":
    if isinstance(given, Run):
        return given
    sources = as_data(given)
    first, *rest = sources
    if isinstance(first, Path) and first != STDIN and not first.exists():
        raise GenepanelError(f"{first} does not exist. Check the path.")
    return read_run(first) if isinstance(first, Path) and not rest and is_run_folder(first) else sources
