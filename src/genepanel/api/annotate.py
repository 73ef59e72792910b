"""From measured tissue to cell types and a verdict on each probe."""

from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from genepanel.annotation.annotator import Annotator
from genepanel.annotation.measurement import Measurement, match_probes
from genepanel.api.arguments import Input, PathLike, as_data, as_source, check_one_stdin, is_path, warn
from genepanel.data.values import DESCRIPTIONS
from genepanel.errors import GenepanelError, listing
from genepanel.exports.cell_files import carried_annotations, write_counts
from genepanel.messages import Messages, Progress, no_progress
from genepanel.options import AnnotateOptions, validated
from genepanel.output.folder import CELLS, check_output, write_output
from genepanel.output.tsv import as_tsv
from genepanel.readers.gene_sources import GeneSources
from genepanel.readers.load import load_reference
from genepanel.readers.spatial import find_positions
from genepanel.report.folders import PAGE, frame_as_tsv, with_report
from genepanel.run.run import Run, is_run_folder, read_run
from genepanel.run.schema import AnnotateReport, MeasuredInput
from genepanel.tissue.annotation import (
    FILES,
    GROUPS,
    Annotation,
    _advise,
    _cell_table,
    _count_types,
    _describe_probes,
    _profiles_of_run,
    _tissue_means,
    read_profiles,
)

if TYPE_CHECKING:
    from anndata import AnnData


def annotate(
    reference: "Input | Run",
    measured: "AnnData | PathLike",
    *,
    out: PathLike | None = None,
    force: bool = False,
    progress: Progress = no_progress,
    command_line: str | None = None,
    **options: Any,
) -> Annotation:
    """Type the cells of a measurement by a run, or by a reference with `labels`, and judge its probes."""
    settings, source, messages = validated(AnnotateOptions, options, str), as_source(measured), Messages()
    check_one_stdin(reference, source, settings.metadata, settings.reference_metadata)
    if out is not None:
        references = [] if isinstance(reference, Run) else as_data(reference)
        tables = [settings.metadata, settings.reference_metadata]
        _check_folder(Path(out), {"measurement": [source], "reference": references, "metadata": tables}, force)
    progress("Reading", 0)
    naming = GeneSources.read(settings.annotation)
    stored = is_path(reference) and is_run_folder(Path(str(reference)))
    run = read_run(Path(str(reference))) if stored else reference
    known = _profiles_of_run(run, settings) if isinstance(run, Run) else read_profiles(run, settings, messages)
    data = load_reference(source, settings, messages, known.genes.names)
    if data.values != "counts":
        raise GenepanelError(
            f"{data.name} holds {DESCRIPTIONS[data.values]}, and annotate needs raw counts. --layer picks another "
            "matrix, and --values overrides this judgement."
        )
    kept = run.read_nomenclature() if isinstance(run, Run) else None
    nomenclature = naming.nomenclature_for(known.genes, known.source, messages, kept)
    probes = match_probes(data.genes, known.genes, known.means.max(0), nomenclature)
    measurement = Measurement(data, probes).known_to(known.means)
    if len(measurement.probes) < 2:
        raise GenepanelError(
            f"the reference knows {len(measurement.probes)} of the genes of {data.name} "
            f"({listing(list(data.genes.names), 3)}). Its own have names like {listing(list(known.genes.names[:3]))}; "
            "check the species and the kind of name, or give --annotation."
        )
    progress("Fitting the platform", 0)
    means, sample = measurement.means(known.means), measurement.sample(settings.seed)
    annotator = Annotator.fit(means, sample, settings.seed)
    if annotator.mismatch:
        raise GenepanelError(f"{data.name} cannot be typed, as {annotator.mismatch}.")
    carried = carried_annotations(data)
    positions = find_positions(data.samples, carried["obsm"])
    labels = annotator.label(measurement.blocks(progress), positions, known.parents)
    cells = _cell_table(labels, known, data.samples.index)

    report = AnnotateReport(
        command_line=command_line,
        options=settings.model_dump(mode="json"),
        input=MeasuredInput(name=data.name, format=data.format, samples=len(labels.best), genes=len(data.genes)),
        reference=run.name if isinstance(run, Run) else known.source,
        coordinates=positions is not None,
        sections=positions.section_columns if positions else [],
        mean_confidence=float(labels.confidence.mean()),
        too_few_counts=int(labels.too_few_counts.sum()),
        fits_no_type=int(labels.fits_no_type.sum()),
        types=_count_types(cells, known.types),
        probes=_describe_probes(measurement, annotator),
        notes=messages.notes,
        warnings=messages.warnings,
    )
    _advise(report, run if isinstance(run, Run) else None, measurement, annotator, known)
    if out is not None:
        from genepanel.report.annotation_page import annotation_page  # matplotlib is slow to import

        progress("Writing", 0)
        reference_means, tissue_means = pd.DataFrame(means, known.types), _tissue_means(annotator, sample, known.types)
        texts = {
            "cells.tsv": frame_as_tsv(cells),
            "probes.tsv": frame_as_tsv(Annotation(report, cells).probes),
            GROUPS: as_tsv(["cell_id", "group"], zip(cells["cell"], cells["predicted_label"], strict=True), ","),
            PAGE: annotation_page(report, cells, positions, measurement.names, reference_means, tissue_means),
        }
        files = with_report({name: text.encode() for name, text in texts.items()}, report, [CELLS])
        write_output(
            Path(out),
            files | {CELLS: partial(write_counts, data, carried, positions, cells.drop(columns="cell"))},
            force,
        )
    warn(report.warnings)
    return Annotation(report, cells)


def _check_folder(out: Path, inputs: Mapping[str, Iterable[object]], force: bool) -> None:
    check_output(out, FILES, force)
    written = [out / name for name in FILES if (out / name).exists()]
    for role, sources in inputs.items():
        paths = [source for source in sources if isinstance(source, Path) and source.exists()]
        if any(path.samefile(file) for path in paths for file in written):
            raise GenepanelError(f"--out {out} holds the {role} itself. Choose another --out.")
