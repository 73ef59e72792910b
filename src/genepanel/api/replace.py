"""Replace genes whose probes failed, and keep the rest of the panel."""

import dataclasses
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from genepanel.api.arguments import Input, PathLike, as_data, as_run, warn
from genepanel.errors import UsageError
from genepanel.genes.features import Genes
from genepanel.genes.matching import GeneIndex
from genepanel.messages import Messages, Progress, no_progress
from genepanel.options import ReplaceOptions, SelectOptions, validated
from genepanel.readers.gene_sources import GeneSources
from genepanel.report.folders import check_run_folder, write_run
from genepanel.run.replay import locate_data, replay_options
from genepanel.run.run import Run
from genepanel.run.schema import Replacement
from genepanel.selection.backups import substitutes
from genepanel.selection.registry import configure
from genepanel.study.replacement import _lists_without, _report_swaps
from genepanel.study.selection import design
from genepanel.study.study import Study, start_job


def replace(
    run: PathLike | Run,
    genes: str | Iterable[str],
    *,
    reference: "Input | None" = None,
    out: PathLike | None = None,
    force: bool = False,
    progress: Progress = no_progress,
    **options: Any,
) -> Run:
    """Put a substitute in each gene's place, or failing one the best gene to add, under the run's own options.

    `reference` is needed only if the run's data has moved, or was never a file.
    """
    naming = GeneSources.read(validated(ReplaceOptions, options, str).annotation)
    earlier = as_run(run)
    panel = earlier.report.genes
    if not panel:
        raise UsageError("this result was made without its report, which replace needs.")
    own = Genes(np.array(earlier.panel, object), np.array([gene.gene_id for gene in panel], object))
    title = f"the panel of {earlier.name}"
    nomenclature = naming.nomenclature_for(own, title, Messages(), earlier.read_nomenclature())
    places = sorted(
        GeneIndex(own.described_by(nomenclature), title).find_all([genes] if isinstance(genes, str) else list(genes))
    )
    implied = {"k": len(panel)} | ({"ignore_missing": True} if any(gene.column is None for gene in panel) else {})
    settings = replay_options(SelectOptions, earlier, options | implied)
    data = locate_data(earlier, None if reference is None else as_data(reference))
    lists = _lists_without(earlier, [panel[place].gene for place in places])
    (method,) = configure([settings.method], settings, lists)
    check_run_folder(out, force)
    with start_job(settings, progress) as job:
        study = Study.open(data, settings, lists, job, earlier, measured=settings.pilot, naming=naming)
        study = dataclasses.replace(study, recommended_k=getattr(earlier.report, "recommended_k", None))
        names, kept = study.sample.genes.names, len(study.whole.constraints.included)
        found = substitutes(study.whole, len(panel))
        index = GeneIndex(study.sample.genes, study.sample.name, study.whole.split.variances)
        swaps: list[Replacement] = []

        def in_the_gaps(columns: list[int]) -> list[int]:
            arranged, fillers = columns[:kept], iter(columns[kept + len(found) :])
            for place in places:
                old = index.find(panel[place].gene, panel[place].gene_id)
                arranged.insert(place, new := found[old] if old in found else next(fillers))
                swaps.append(Replacement(old=panel[place].gene, new=names[new], substitute=old in found))
            return arranged

        result = design(study, method, job, arrange=in_the_gaps)
    forced = set(earlier.forced) - {swap.old for swap in swaps}
    result.report.forced = [gene.gene for gene in result.report.genes if forced & {gene.gene, gene.gene_id}]
    _report_swaps(result, swaps)
    if out is not None:
        write_run(result, Path(out), force)
    warn(result.report.warnings)
    return result
