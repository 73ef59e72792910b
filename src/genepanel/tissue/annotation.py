"""From measured tissue to cell types and a verdict on each probe."""

import shlex
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from genepanel.annotation.annotator import Annotator, Labels
from genepanel.annotation.measurement import Measurement
from genepanel.annotation.probes import OK
from genepanel.data.folds import TEST
from genepanel.data.sample import Sample, read_sample
from genepanel.data.split import preprocess
from genepanel.data.values import DESCRIPTIONS
from genepanel.errors import GenepanelError, UsageError, listing
from genepanel.exports.cell_files import UNASSIGNED, carried_annotations, write_counts
from genepanel.genes.matching import GeneIndex
from genepanel.messages import Messages, Progress
from genepanel.models.panel_model import TypeProfiles
from genepanel.options import BY_CELL, AnnotateOptions, DataOptions, flag, validated
from genepanel.output.destination import OutputFolder
from genepanel.output.manifest import REPORT
from genepanel.output.tsv import as_tsv
from genepanel.readers.gene_sources import GeneSources
from genepanel.readers.load import Data, Source, load_reference
from genepanel.readers.spatial import find_positions
from genepanel.report.folders import PAGE, frame_as_tsv, with_report
from genepanel.run.replay import read_again
from genepanel.run.run import Run
from genepanel.run.schema import AnnotateReport, MeasuredInput, Probe, TypeCount

if TYPE_CHECKING:
    pass


CELLS, GROUPS = "cells.h5ad", "cell_groups.csv"
FILES = ("cells.tsv", "probes.tsv", CELLS, GROUPS, PAGE, REPORT)
FEWEST_FOR_A_PROFILE = 5
SURE = 0.8  # of the confidence in a coarser label, which a finer one must keep
REPEATED = "repeats another column"


@dataclass(frozen=True)
class Annotation:
    report: AnnotateReport
    cells: pd.DataFrame
    """As cells.tsv."""

    @property
    def probes(self) -> pd.DataFrame:
        return pd.DataFrame([probe.model_dump() for probe in self.report.probes])


def annotate_tissue(
    run: "Run | Data",
    source: Source,
    settings: AnnotateOptions,
    out: OutputFolder | None,
    progress: Progress,
    command_line: str | None,
) -> Annotation:
    messages = Messages()
    progress("Reading", 0)
    naming = GeneSources.read(settings.annotation)
    known = _profiles_of_run(run, settings) if isinstance(run, Run) else read_profiles(run, settings, messages)
    data = load_reference(source, settings, messages, known.genes.names)
    if data.values != "counts":
        raise GenepanelError(
            f"{data.name} holds {DESCRIPTIONS[data.values]}, and annotate needs raw counts. --layer picks another "
            "matrix, and --values overrides this judgement."
        )
    kept = run.read_nomenclature() if isinstance(run, Run) else None
    nomenclature = naming.nomenclature_for(known.genes, known.source, messages, kept)
    probes = GeneIndex(known.genes.described_by(nomenclature), known.source, known.means.max(0)).match_probes(
        data.genes
    )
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
    if out:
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
        out.write(files | {CELLS: partial(write_counts, data, carried, positions, cells.drop(columns="cell"))})
    return Annotation(report, cells)


def _profiles_of_run(run: Run, options: AnnotateOptions) -> TypeProfiles:
    for name in ("labels", "reference_layer", "reference_metadata"):
        if (given := options.model_dump()[name]) is not None and given != run.report.options.get(name):
            raise UsageError(f"{flag(name)} describes a reference, but {run.name} has its types already. Leave it out.")
    model = run.read_model()
    if not model.types or model.values == "scaled":
        cause = "no cell types" if not model.types else "no expression levels, only scaled values"
        raise GenepanelError(f"{run.name} has {cause}. Give a reference of counts with --labels in its place.")
    if model.profiles and model.knows_type_profiles:
        return model.profiles
    try:
        sample, reading = read_again(run)
    except GenepanelError as error:
        raise GenepanelError(
            f"{run.name} is of format 1, which stores no profiles of its types, and its reference has moved or "
            "changed. Give the reference with --labels in its place."
        ) from error
    return _profiles_of_sample(sample, reading)


def read_profiles(reference: Data, options: AnnotateOptions, messages: Messages) -> TypeProfiles:
    if not options.labels:
        raise UsageError("annotate needs a run folder, or a reference with --labels.")
    given = {"layer": options.reference_layer, "metadata": options.reference_metadata, "labels": options.labels}
    reading = validated(DataOptions, given | {"seed": options.seed, "split_by": BY_CELL})
    data = load_reference(reference, reading, messages)
    return _profiles_of_sample(read_sample(data, reading, Messages()), reading)


def _profiles_of_sample(sample: Sample, reading: DataOptions) -> TypeProfiles:
    if (profiles := TypeProfiles.of(preprocess(sample, sample.parts == TEST, reading, Messages()))) is None:
        raise GenepanelError(f"{sample.name} holds scaled values. Name its counts with --reference-layer.")
    return profiles


def _tissue_means(annotator: Annotator, sample: np.ndarray, types: list[str]) -> pd.DataFrame:
    """Of the types that have a few cells."""
    labels = annotator.label([sample])
    grouped = pd.DataFrame(sample[~labels.unassigned]).groupby(np.array(types)[labels.best[~labels.unassigned]])
    return grouped.mean()[grouped.size() >= FEWEST_FOR_A_PROFILE]


def _cell_table(labels: Labels, known: TypeProfiles, names: pd.Index) -> pd.DataFrame:
    """A cell whose type is unsure takes the finest label that is nearly as sure as the next coarser one."""
    best = pd.Categorical.from_codes(labels.best, known.types)
    predicted, sure = np.array(known.types, object)[labels.best], labels.confidence.copy()
    for parents, confidence in zip(known.parents, labels.coarser, strict=True):
        wider = sure < SURE * confidence
        predicted[wider], sure[wider] = np.array(parents, object)[labels.best[wider]], confidence[wider]
    predicted[labels.unassigned] = UNASSIGNED
    categories = dict.fromkeys([*known.types, *(name for level in known.parents for name in level), UNASSIGNED])
    columns = {"cell": names.astype(str), "predicted_label": pd.Categorical(predicted, list(categories))}
    columns |= {"best_label": best, "confidence": labels.confidence}
    return pd.DataFrame(columns | ({"predicted_confidence": sure} if known.parents else {}))


def _count_types(cells: pd.DataFrame, types: list[str]) -> list[TypeCount]:
    groups = cells.iloc[:, -1].groupby(cells["predicted_label"], observed=False)
    found = pd.DataFrame({"cells": groups.size(), "mean": groups.mean()}).drop(UNASSIGNED)
    return [
        TypeCount(type=name, cells=count, mean_confidence=mean if count else None, coarse=name not in types)
        for name, count, mean in found.sort_values("cells", ascending=False, kind="stable").itertuples()
        if count or name in types
    ]


def _describe_probes(measurement: Measurement, annotator: Annotator) -> list[Probe]:
    used = set(measurement.names)
    probes = [
        Probe(gene=name, verdict=REPEATED if name in used else "not in the reference")
        for name in measurement.data.genes.names
    ]
    for place, column in enumerate(measurement.probes):
        probes[column] = Probe(
            gene=probes[column].gene,
            efficiency=annotator.efficiency[place],
            background=annotator.background[place],
            verdict=annotator.verdicts[place],
        )
    return probes


def _advise(
    report: AnnotateReport, run: Run | None, measurement: Measurement, annotator: Annotator, known: TypeProfiles
) -> None:
    if unknown := [probe.gene for probe in report.probes if probe.efficiency is None and probe.verdict != REPEATED]:
        report.notes.append(f"The reference lacks {len(unknown):,} of the measured genes: {listing(unknown)}.")
    if repeated := [probe.gene for probe in report.probes if probe.verdict == REPEATED]:
        report.warnings.append(f"Only the first of several columns was used for {listing(repeated)}.")
    failed = annotator.verdicts != OK
    if failed.any():
        report.warnings.append(
            f"These probes failed, and were left out of the typing: {listing(list(measurement.names[failed]), 12)}."
        )
    if idle := int((~annotator.used & ~failed).sum()):
        report.notes.append(f"{idle:,} genes that differ least between types were not needed, and were not judged.")
    if annotator.mixture.purity > 0.5:
        report.notes.append(
            "The sample is nearly all of one type, so only a probe without any count can be found at fault."
        )
    if run is None:
        return
    measured = [set(known.genes.names[genes]) for genes in measurement.probes.values()]
    scored = [gene.gene for gene in run.report.genes if gene.column is not None]
    if absent := [gene for gene in scored if not any(gene in genes for genes in measured)]:
        report.warnings.append(f"These genes of the panel were not measured: {listing(absent)}.")
    broken = set().union(*(genes for genes, wrong in zip(measured, failed, strict=True) if wrong))
    if run.folder and (genes := [gene for gene in scored if gene in broken]):
        report.replace_command = shlex.join(["genepanel", "replace", str(run.folder), *genes])
