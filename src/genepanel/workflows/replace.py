"""Replace genes whose probes failed, and keep the rest of the panel."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from genepanel.compute import computing
from genepanel.feedback import Messages, Progress, no_progress
from genepanel.options import SelectOptions
from genepanel.readers.features import ENSEMBL
from genepanel.readers.gene_list import GeneList
from genepanel.readers.gene_match import GeneIndex
from genepanel.readers.load import Data
from genepanel.readers.reference import Genes
from genepanel.report.results import Selection
from genepanel.report.stored_run import read_run
from genepanel.run.schema import PanelGene
from genepanel.workflows.brief import Brief
from genepanel.workflows.methods import configure
from genepanel.workflows.replay import locate_data, replay_dataset, replay_options
from genepanel.workflows.select import select_within


def run_replace(
    folder: Path,
    failed: Sequence[str],
    given: Mapping[str, Any],
    moved_data: "Data | None" = None,
    progress: Progress = no_progress,
) -> Selection:
    """The search runs again under the run's own options, with every other gene fixed."""
    run, messages = read_run(folder), Messages()
    genes = run.report.genes
    panel = Genes(*(np.array([getattr(gene, key) for gene in genes], object) for key in ("gene", "gene_id")))
    places = GeneIndex(panel, f"the panel of {folder}").find_all(failed)
    implied = {"k": len(genes)} | ({"ignore_missing": True} if len(run.columns) < len(genes) else {})
    options = replay_options(SelectOptions, run, {**given, **implied})
    data = locate_data(run, moved_data)
    (method,) = configure([options.method], options)
    lists = run.report.lists | {
        "include": [_surest_name(gene) for place, gene in enumerate(genes) if place not in places],
        # Kept in the new run, so that a later replacement cannot bring a failed gene back.
        "exclude": [*run.report.lists.get("exclude", []), *(genes[place].gene for place in places)],
    }
    with computing(options) as device:
        progress("Reading", 0)
        dataset = replay_dataset(run, data, options, messages)
        named = {name: GeneList(f"--{name} of {folder}", names) for name, names in lists.items() if names}
        brief = Brief.of(dataset, options, named, device, messages)

        def in_the_gaps(columns: list[int]) -> list[int]:
            kept = len(brief.constraints.included)
            arranged = columns[:kept]
            for place, column in zip(sorted(places), columns[kept:], strict=True):
                arranged.insert(place, column)
                messages.note(f"{dataset.genes.names[column]} replaces {genes[place].gene}.")
            return arranged

        return select_within(brief, data, method, options, True, messages, progress, arrange=in_the_gaps)


def _surest_name(gene: PanelGene) -> str:
    return gene.gene_id if ENSEMBL.fullmatch(gene.gene_id) else gene.gene
