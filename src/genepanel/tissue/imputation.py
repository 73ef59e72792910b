"""Impute all genes and a cell type from a panel's measurements."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np
import pandas as pd
import torch

from genepanel.assay.annotator import FEWEST_COUNTS, Annotator, Labels
from genepanel.assay.measurement import Measurement
from genepanel.assay.typing_model import TypingModel
from genepanel.compute import computing
from genepanel.data.folds import TEST
from genepanel.data.matrix import peek, spans
from genepanel.data.reference import Reference
from genepanel.data.split import preprocess
from genepanel.data.values import DESCRIPTIONS, judge_values
from genepanel.errors import GenepanelError, listing
from genepanel.exports.cell_files import carried_annotations, label_columns, write_imputed
from genepanel.genes.matching import GeneIndex
from genepanel.messages import Messages, Progress, no_progress
from genepanel.models.panel_model import PanelModel
from genepanel.options import ImputeOptions
from genepanel.output.destination import OutputFile
from genepanel.readers.cell_layout import find_layout
from genepanel.readers.gene_sources import GeneSources
from genepanel.readers.load import Data, Source, load_reference
from genepanel.run.replay import read_again
from genepanel.run.run import Run
from genepanel.scoring.gene_accuracy import validation_accuracy
from genepanel.tissue.samples import unique_names


def impute_tissue(
    run: Run,
    source: Source,
    out: OutputFile,
    options: ImputeOptions,
    moved: "Data | None",
    messages: Messages,
    progress: Progress,
) -> None:
    naming, name = GeneSources.read(options.annotation), run.name
    with computing(options) as device:
        model = run.read_model(device)
        data = load_reference(source, options, messages, model.genes.names[model.panel])
        nomenclature = naming.nomenclature_for(model.genes, name, messages, run.read_nomenclature())
        in_panel = np.isin(range(len(model.genes)), model.panel)
        known = model.genes.described_by(nomenclature)
        measured = Measurement(data, GeneIndex(known, name, in_panel).match_probes(data.genes))
        columns = {gene: column for column, genes in measured.probes.items() for gene in genes}
        panel = known[model.panel]
        dropped = model.panel[GeneIndex(panel, f"the panel of {name}").find_all(options.drop)]
        usable = [int(gene) for gene in model.panel if gene in columns and gene not in dropped]
        _check_scale(model, data, [columns[gene] for gene in usable], options)
        if len(usable) < len(model.panel):
            progress("Refitting", 0)
            model = _refit(run, model, usable, data, moved, device, messages)
        elif moved is not None:
            messages.note("--data was not read, because every panel gene was measured and no refit was needed.")
        layout = find_layout(data, options, messages)
        positions, added = layout.positions, pd.DataFrame()
        detection: dict[str, np.ndarray] = {}
        stand_ins: dict[int, np.ndarray] = {}
        refused = False
        if model.values == "counts" and model.typing and options.correct_efficiency is not False:
            known_genes = np.isfinite(model.typing.profiles.means).all(0)  # format 1 has profiles of the panel alone
            known_genes[dropped] = False
            fitted = Measurement(
                data, {column: own for column, own in measured.probes.items() if known_genes[own].all()}
            )
            annotator = _fit_platform(model.typing, model.panel, fitted, options.seed, device, messages)
            detection, refused = _detection(model, fitted, annotator, messages), annotator.mismatch is not None
            labels = fitted.label(annotator, positions, progress)
            stand_ins = _stand_ins(model, fitted, annotator, labels)
            if model.knows_type_profiles:
                added = label_columns(labels, annotator.types)
        inputs = partial(_inputs, model, data, [columns[gene] for gene in model.panel], detection, stand_ins)
        if model.types and added.empty:
            added = _classify(model, inputs(), refused)
        blocks = (block[span] for block, _ in inputs(progress) for span in spans(len(block), len(model.genes)))
        imputed = map(model.impute, blocks)
        names = unique_names(layout.ids, layout.samples, messages)
        added = added if layout.ids.is_unique else added.assign(cell_id=layout.ids)
        carried = carried_annotations(replace(data, samples=data.samples.set_axis(names)), added, messages)
        out.write(lambda path: write_imputed(path, measured, carried, positions, model, imputed, detection))
    messages.note(
        f"Imputed {len(model.genes):,} genes from {len(model.panel):,}, in {data.matrix.shape[0]:,} cells. "
        'Check var["correlation"] before you rely on a gene.'
    )


def _check_scale(model: PanelModel, measured: Reference, columns: list[int], options: ImputeOptions) -> None:
    """By the panel's own columns, whatever else the table holds."""
    if options.correct_efficiency and model.values != "counts":
        raise GenepanelError(
            "--correct-efficiency needs a model fitted on counts, but the reference of this model had no counts."
        )
    kind = options.values or (judge_values(peek(measured.matrix, np.array(columns))).kind if columns else model.values)
    # Scaled values of a few cells need not look centred.
    if kind != model.values and (model.values, kind) != ("scaled", "log"):
        remedy = (
            "Give the raw counts"
            if model.values == "counts"
            else "Give values on that scale, or design the panel from counts"
        )
        raise GenepanelError(
            f"the model was fitted on {DESCRIPTIONS[model.values]}, but {measured.name} holds {DESCRIPTIONS[kind]}, "
            f"which cannot be converted. {remedy}. If the type of values was detected wrongly, give --values."
        )


def _refit(
    run: Run,
    model: PanelModel,
    usable: list[int],
    measured: Reference,
    moved_data: "Data | None",
    device: torch.device,
    messages: Messages,
) -> PanelModel:
    missing = listing([model.genes.names[gene] for gene in model.panel if gene not in usable])
    if not usable:
        raise GenepanelError(
            f"{measured.name} has none of the panel's genes ({missing}). Its genes have names like "
            f"{listing(list(measured.genes.names), 3)}."
        )
    try:
        sample, options = read_again(run, moved_data)
    except GenepanelError as error:
        raise GenepanelError(
            f"without {missing}, the model must be refitted from the reference, but {error}"
        ) from error
    messages.warn(f"The model was refitted from {sample.name} without {missing}.")
    split = preprocess(sample, sample.parts == TEST, options, Messages())
    return PanelModel.fit(split, usable, validation_accuracy(split, usable, options, device), options, device)


def _fit_platform(
    model: TypingModel, panel: np.ndarray, measured: Measurement, seed: int, device: torch.device, messages: Messages
) -> Annotator:
    annotator = measured.fit(model, seed, device)
    if annotator.mismatch:
        messages.warn(
            f"No cell of {measured.data.name} is assigned a type, and its imputation is unreliable, because "
            f"{annotator.mismatch}."
        )
    if failed := list(measured.names[annotator.probes.failed]):
        advice = " For a panel gene, give --drop GENE to refit the model without it. This is more accurate."
        in_panel = any(
            gene in panel for genes in compress(measured.probes.values(), annotator.probes.failed) for gene in genes
        )
        messages.warn(f"These probes failed, and their counts were not used: {listing(failed)}.{advice * in_panel}")
    return annotator


def _detection(
    model: PanelModel, measured: Measurement, annotator: Annotator, messages: Messages
) -> dict[str, np.ndarray]:
    """Each gene's efficiency and background, and the accuracy that still holds for it."""
    assert model.typing is not None
    efficiency, background = np.full((2, len(model.genes)), np.nan)
    r2, correlation = model.accuracy.r2.copy(), model.accuracy.correlation.copy()
    for place, genes in enumerate(measured.probes.values()):
        # A probe for several genes overcounts each gene by the ratio of their total to that gene.
        levels = model.typing.profiles.means[:, genes].sum(0) + 1e-9
        efficiency[genes] = annotator.efficiency[place] * levels.sum() / levels
        background[genes] = annotator.background[place]
        if annotator.probes.failed[place]:  # its accuracy was that of a probe that works
            r2[genes] = correlation[genes] = np.nan
    low, high = np.quantile(efficiency[model.panel], [0, 1])
    messages.note(f"Corrected for each probe's efficiency, which ranged from {low:.2g} to {high:.2g}.")
    return {"efficiency": efficiency, "background": background, "r2": r2, "correlation": correlation}


def _stand_ins(model: PanelModel, measured: Measurement, annotator: Annotator, labels: Labels) -> dict[int, np.ndarray]:
    """For each failed probe of the panel, by its place there: the count that each cell's type would give.

    Its own counts are noise, which the correction for its low efficiency would amplify.
    """
    assert model.typing is not None
    profiles, probes = model.typing.profiles, zip(measured.probes.values(), annotator.probes.failed, strict=True)
    failed = {gene for genes, has_failed in probes if has_failed for gene in genes}
    return {
        place: model.detection * profiles.means[annotator.first_profiles, gene][labels.best]
        for place, gene in enumerate(model.panel.tolist())
        if gene in failed
    }


def _inputs(
    model: PanelModel,
    data: Reference,
    columns: list[int],
    detection: dict[str, np.ndarray],
    stand_ins: dict[int, np.ndarray],
    progress: Progress = no_progress,
) -> Iterator[tuple[torch.Tensor, np.ndarray]]:
    """A block of cells at a time, with a flag for those that have too few counts."""
    cells = data.matrix.shape[0]
    for span in spans(cells, max(len(columns), len(model.types))):
        progress("Imputing", span.start / cells)
        values = data.matrix.take(np.arange(span.start, span.stop))[:, columns].toarray()
        if (bad := (~np.isfinite(values) | ((values < 0) & (model.values == "counts"))).any(0)).any():
            genes = listing(list(model.genes.names[model.panel[bad]]))
            raise GenepanelError(
                f"{data.name} has missing or invalid values for {genes}. Remove those cells, or give --drop GENE."
            )
        few = values.sum(1) < FEWEST_COUNTS if model.values == "counts" else ~values.any(1)
        if detection:
            # The model was fitted on reference counts that were thinned to its own detection.
            scales = model.detection / detection["efficiency"][model.panel]
            values = (values - detection["background"][model.panel]).clip(0) * scales
        for place, counts in stand_ins.items():
            values[:, place] = counts[span]
        yield model.inputs(values), few


def _classify(model: PanelModel, blocks: Iterator[tuple[torch.Tensor, np.ndarray]], refused: bool) -> pd.DataFrame:
    """Use the classifier that was scored, if the platform is not fitted to the types."""
    pieces = [
        ((probabilities := model.type_probabilities(inputs)).argmax(1), probabilities.max(1), few)
        for inputs, few in blocks
    ]
    best, confidence, few = (np.concatenate(part) for part in zip(*pieces, strict=True))
    confidence[few | refused] = 1 / len(model.types)
    return label_columns(Labels(best, confidence, few, np.full(len(few), -1), np.full(len(few), refused)), model.types)
