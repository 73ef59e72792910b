"""From measured tissue to cell types and a verdict on each probe."""

import shlex
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import torch

from genepanel.annotation.annotator import Annotator, Labels
from genepanel.annotation.measurement import Measurement
from genepanel.annotation.probes import OK
from genepanel.api.arguments import Input, as_data
from genepanel.data.folds import TEST
from genepanel.data.sample import Sample, read_sample
from genepanel.data.split import preprocess
from genepanel.errors import GenepanelError, UsageError, listing
from genepanel.exports.cell_files import UNASSIGNED
from genepanel.messages import Messages
from genepanel.models.model_file import read_model
from genepanel.models.panel_model import TypeProfiles
from genepanel.options import BY_CELL, AnnotateOptions, DataOptions, flag, validated
from genepanel.output.folder import CELLS, REPORT
from genepanel.readers.load import load_reference
from genepanel.report.folders import PAGE
from genepanel.run.replay import read_again
from genepanel.run.run import Run
from genepanel.run.schema import AnnotateReport, Probe, TypeCount

if TYPE_CHECKING:
    pass


GROUPS = "cell_groups.csv"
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


def _profiles_of_run(run: Run, options: AnnotateOptions) -> TypeProfiles:
    for name in ("labels", "reference_layer", "reference_metadata"):
        if (given := options.model_dump()[name]) is not None and given != run.report.options.get(name):
            raise UsageError(f"{flag(name)} describes a reference, but {run.name} has its types already. Leave it out.")
    model = run.model or (run.folder and read_model(run.folder, torch.device("cpu")))
    if not model:
        raise UsageError("this result has no model. Use select with its report, or evaluate with out.")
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


def read_profiles(reference: Input, options: AnnotateOptions, messages: Messages) -> TypeProfiles:
    if not options.labels:
        raise UsageError("annotate needs a run folder, or a reference with --labels.")
    given = {"layer": options.reference_layer, "metadata": options.reference_metadata, "labels": options.labels}
    reading = validated(DataOptions, given | {"seed": options.seed, "split_by": BY_CELL})
    data = load_reference(as_data(reference), reading, messages)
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
