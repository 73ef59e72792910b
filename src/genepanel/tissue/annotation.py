"""From measured tissue to cell types, unassigned populations, and a verdict on each probe."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import torch

from genepanel.assay.annotator import Annotator
from genepanel.assay.measurement import Measurement
from genepanel.assay.typing_model import TypingModel
from genepanel.assay.verdicts import NOT_IN_REFERENCE, REPEATED
from genepanel.data.folds import TEST
from genepanel.data.reference import Reference
from genepanel.data.sample import Sample, read_sample
from genepanel.data.split import Split, preprocess
from genepanel.errors import GenepanelError, UsageError, listing
from genepanel.exports.cell_files import carried_annotations, write_counts
from genepanel.genes.features import Genes
from genepanel.genes.matching import GeneIndex
from genepanel.genes.species import differing_species
from genepanel.messages import Messages, Progress
from genepanel.options import BY_CELL, AnnotateOptions, DataOptions, flag, validated
from genepanel.output.destination import OutputFolder
from genepanel.output.manifest import REPORT
from genepanel.readers.gene_sources import GeneSources
from genepanel.readers.load import Data, Source, load_reference
from genepanel.report.annotation_page import annotation_page
from genepanel.report.tables import PAGE, frame_as_tsv, with_report
from genepanel.report.tissue_view import Tissue, leading_level
from genepanel.run.replay import read_again
from genepanel.run.run import Run
from genepanel.run.schema import AnnotateReport, MeasuredInput, Population, Probe
from genepanel.tissue.quality import describe_samples
from genepanel.tissue.samples import Experiment, read_experiment
from genepanel.tissue.tables import (
    at_level,
    cell_table,
    count_types,
    describe_levels,
    describe_populations,
    describe_probes,
    means_by_type,
)
from genepanel.tissue.typing import type_experiment

CELLS, GROUPS, POPULATIONS, SAMPLES = "cells.h5ad", "cell_groups.csv", "populations.tsv", "samples.tsv"
FILES = ("cells.tsv", "probes.tsv", POPULATIONS, SAMPLES, CELLS, GROUPS, PAGE, REPORT)


@dataclass(frozen=True)
class Annotation:
    report: AnnotateReport
    cells: pd.DataFrame
    """As cells.tsv."""

    @property
    def probes(self) -> pd.DataFrame:
        return pd.DataFrame([probe.model_dump() for probe in self.report.probes], columns=list(Probe.model_fields))

    @property
    def populations(self) -> pd.DataFrame:
        rows = [one.model_dump() | {"top_genes": ",".join(one.top_genes)} for one in self.report.populations]
        return pd.DataFrame(rows, columns=list(Population.model_fields))

    @property
    def samples(self) -> pd.DataFrame:
        """As samples.tsv: each sample's quality, and then its cells of each type."""
        quality = [
            one.model_dump(exclude={"composition"}) | {"problems": "; ".join(one.problems)}
            for one in self.report.samples
        ]
        composition = pd.DataFrame([one.composition for one in self.report.samples]).add_prefix("cells: ")
        return pd.concat([pd.DataFrame(quality), composition], axis=1)


def annotate_tissue(
    reference: "Run | Data",
    sources: Sequence[Source],
    options: AnnotateOptions,
    out: OutputFolder | None,
    device: torch.device,
    progress: Progress,
    command_line: str | None,
) -> Annotation:
    messages, run = Messages(), reference if isinstance(reference, Run) else None
    progress("Reading", 0)
    naming = GeneSources.read(options.annotation)
    known = _stored_model(reference, options) if isinstance(reference, Run) else _read(reference, options, messages)
    with read_experiment(
        sources, options, known.sample.genes if isinstance(known, Split) else known.genes, messages
    ) as experiment:
        data = experiment.data
        model, measurement = _match(known, data, naming, run, messages)
        del known  # a reference's cells may take gigabytes
        typed = type_experiment(experiment, measurement, model, options.seed, device, progress)
        annotator, labels = typed.annotator, typed.labels
        cells, means = cell_table(labels, annotator, experiment), means_by_type(measurement, annotator, labels)
        report = AnnotateReport(
            command_line=command_line,
            options=options.model_dump(mode="json"),
            input=MeasuredInput(name=data.name, format=data.format, samples=len(labels.best), genes=len(data.genes)),
            reference=run.name if run else model.source,
            coordinates=experiment.positions is not None,
            sections=experiment.positions.section_columns if experiment.positions else [],
            distance=annotator.platform.distance,
            negative_counts=typed.negative_counts,
            mean_confidence=float(labels.confidence.mean()),
            too_few_counts=int(labels.too_few_counts.sum()),
            fits_no_type=int((labels.unassigned & ~labels.too_few_counts).sum()),
            types=count_types(cells, annotator.types),
            levels=describe_levels(cells, annotator),
            samples=describe_samples(experiment, typed, measurement.names, cells["predicted_label"]),
            populations=describe_populations(data, labels, annotator.types),
            probes=describe_probes(measurement, annotator, *means),
            notes=messages.notes,
            warnings=messages.warnings,
        )
        _advise(report, run, measurement, annotator, model.genes)
        annotation = Annotation(report, cells)
        if out:
            progress("Writing", 0)
            added = cells.drop(columns="cell")
            carried = carried_annotations(data, added, messages)
            report.notes = list(dict.fromkeys([*report.notes, *messages.notes]))
            shown, types = cells, report.types
            if (level := leading_level(report)) is not None:
                shown, types = at_level(cells, level), report.levels[level].types
                means = means_by_type(measurement, annotator, labels, annotator.parents[-1 - level])
            tissue = Tissue(shown, types, experiment.positions, data.matrix, list(measurement.probes), *means)
            texts = {
                "cells.tsv": frame_as_tsv(cells),
                "probes.tsv": frame_as_tsv(annotation.probes),
                POPULATIONS: frame_as_tsv(annotation.populations),
                SAMPLES: frame_as_tsv(annotation.samples),
                **_viewer_files(experiment, cells["predicted_label"]),
                PAGE: annotation_page(report, tissue),
            }
            files = with_report({name: text.encode() for name, text in texts.items()}, report, [CELLS])
            out.write(files | {CELLS: partial(write_counts, data, carried, experiment.positions)})
    return annotation


def _viewer_files(experiment: Experiment, labels: pd.Series) -> dict[str, str]:
    """A viewer opens one sample, and knows its cells by the vendor's IDs."""
    samples, table = experiment.samples, pd.DataFrame({"cell_id": experiment.ids, "group": labels.array})
    tables = {
        GROUPS: table if len(samples.names) == 1 or experiment.ids.is_unique else table.assign(sample=samples.of_each())
    }
    if len(samples.names) > 1:
        names = [re.sub(r"[^\w.-]+", "_", name)[:100] for name in samples.names]
        numbered = len(set(map(str.casefold, names))) < len(names)
        tables |= {
            f"cell_groups.{f'{code + 1}.' * numbered}{name}.csv": table[samples.codes == code]
            for code, name in enumerate(names)
        }
    return {name: frame_as_tsv(own, ",") for name, own in tables.items()}


def _stored_model(run: Run, options: AnnotateOptions) -> TypingModel | Split:
    """A run of format 1 stores none, and gives its reference's cells."""
    for name in ("labels", "condition", "reference_layer", "reference_metadata"):
        if (given := options.model_dump()[name]) is not None and given != run.report.options.get(name):
            raise UsageError(f"{flag(name)} describes a reference, but {run.name} has its types already. Leave it out.")
    model = run.read_model()
    if not model.types or model.values == "scaled":
        cause = "no cell types" if not model.types else "no expression levels, only scaled values"
        raise GenepanelError(f"{run.name} has {cause}. Give a reference of counts with --labels in its place.")
    if model.typing and model.knows_type_profiles:
        return model.typing
    try:
        return _prepared(*read_again(run))
    except GenepanelError as error:
        raise GenepanelError(
            f"{run.name} is of format 1, which stores no profiles of its types. Give the reference with --labels in "
            f"its place, because {str(error).partition('. ')[0]}."
        ) from error


def _read(reference: Data, options: AnnotateOptions, messages: Messages) -> Split:
    if not options.labels:
        raise UsageError("annotate needs a run folder, or a reference with --labels.")
    given = options.model_dump(include={"labels", "condition", "seed"})
    given |= {"layer": options.reference_layer, "metadata": options.reference_metadata, "split_by": BY_CELL}
    reading = validated(DataOptions, given)
    found = Messages()  # its notes are about choosing and scoring genes
    sample = read_sample(load_reference(reference, reading, messages), reading, found)
    messages.warnings += found.warnings
    if sample.labels and (unlabelled := round(sample.weights[sample.labels.codes < 0].sum())):
        messages.note(f"{unlabelled:,} cells of {sample.name} have no label, and were not used.")
    if sample.values == "scaled":
        raise GenepanelError(f"{sample.name} holds scaled values. Name its counts with --reference-layer.")
    return _prepared(sample, reading)


def _prepared(sample: Sample, options: DataOptions) -> Split:
    return preprocess(sample, sample.parts == TEST, options, Messages())


def _match(
    known: TypingModel | Split, data: Reference, naming: GeneSources, run: Run | None, messages: Messages
) -> tuple[TypingModel, Measurement]:
    """Reference cells are modelled only now, since the covariance and the calibration are of the measured genes."""
    if isinstance(known, Split):
        name, genes, brightness = known.sample.name, known.sample.genes, known.mean
    else:
        name, genes, brightness = known.source, known.genes, known.profiles.means.max(0)
    nomenclature = naming.nomenclature_for(genes, name, messages, run.read_nomenclature() if run else None)
    probes = GeneIndex(genes.described_by(nomenclature), name, brightness).match_probes(data.genes)
    if len(probes) < 2:
        raise GenepanelError(
            f"the reference knows {len(probes)} of the genes of {data.name} ({listing(list(data.genes.names), 3)}). "
            f"Its own have names like {listing(list(genes.names[:3]))}; check the species and the kind of name, or "
            "give --annotation."
        )
    sides = data.genes[np.array(list(probes))], genes[np.array([own[0] for own in probes.values()])]
    if species := differing_species(*sides):
        messages.warn(
            f"{data.name} seems to have {species[0]} genes ({sides[0].names[0]}), and the reference {species[1]} ones "
            f"({sides[1].names[0]}). They were matched by name, which misses some genes and mistakes a few."
        )
    panel = [gene for own in probes.values() for gene in own]
    model = TypingModel.of(known, panel) if isinstance(known, Split) else known
    assert model is not None
    return model, Measurement(data, probes)


def _advise(
    report: AnnotateReport, run: Run | None, measurement: Measurement, annotator: Annotator, known: Genes
) -> None:
    def with_verdict(verdict: str) -> list[str]:
        return [probe.gene for probe in report.probes if probe.verdict == verdict]

    report.warnings += [
        f"Check the sample {one.sample}: {'; '.join(one.problems)}." for one in report.samples if one.problems
    ]
    if unknown := with_verdict(NOT_IN_REFERENCE):
        report.notes.append(f"The reference lacks {len(unknown):,} of the measured genes: {listing(unknown)}.")
    if repeated := with_verdict(REPEATED):
        report.warnings.append(f"Only the first of several columns was used for {listing(repeated)}.")
    failed = annotator.probes.failed
    if failed.any():
        report.warnings.append(
            f"These probes failed, and were left out of the typing: {listing(list(measurement.names[failed]), 12)}."
        )
    if unused := int((~annotator.used & ~failed).sum()):
        report.notes.append(f"{unused:,} genes that differ least between the types were not used for typing.")
    if run is None:
        return
    measured = [set(known.names[genes]) for genes in measurement.probes.values()]
    scored = [gene.gene for gene in run.report.genes if gene.column is not None]
    if absent := [gene for gene in scored if not any(gene in genes for genes in measured)]:
        report.warnings.append(f"These genes of the panel were not measured: {listing(absent)}.")
    broken = set().union(*(genes for genes, wrong in zip(measured, failed, strict=True) if wrong))
    if run.folder and (genes := [gene for gene in scored if gene in broken]):
        report.replace_command = shlex.join(["genepanel", "replace", str(run.folder), *genes])
