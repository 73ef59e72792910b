"""From a panel's measurements to every gene and a cell type."""

from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse

from genepanel import __version__
from genepanel.assay.efficiency import Efficiencies, estimate_efficiencies
from genepanel.compute import computing, derive_seed
from genepanel.errors import GenepanelError, UsageError, listing
from genepanel.exports.imputed_file import carried_annotations, h5ad_writer, is_imputed_file
from genepanel.feedback import Messages, Progress, no_progress
from genepanel.models.assay_model import AssayModel
from genepanel.models.model_file import read_model
from genepanel.options import EvaluateOptions, ImputeOptions
from genepanel.output.folder import check_file, staged_file
from genepanel.readers.gene_match import GeneIndex
from genepanel.readers.load import Data, Source, load_reference
from genepanel.readers.matrix import peek, spans
from genepanel.readers.reference import Reference
from genepanel.readers.strays import is_annotation
from genepanel.readers.values import DESCRIPTIONS, judge_values
from genepanel.report.stored_run import read_run
from genepanel.workflows.dossier import assay_model
from genepanel.workflows.replay import locate_data, replay_dataset, replay_options

CELLS_FOR_EFFICIENCY, FEWEST_FOR_EFFICIENCY = 20_000, 100


def run_impute(
    folder: Path,
    source: Source,
    out: Path,
    options: ImputeOptions,
    messages: Messages,
    force: bool = False,
    moved_data: "Data | None" = None,
    progress: Progress = no_progress,
) -> None:
    if out.suffix != ".h5ad":
        raise UsageError(f"--out {out} must end in .h5ad, which is what impute writes.")
    check_file(out, force, is_imputed_file)
    with computing(options) as device:
        model = read_model(folder, device)
        measured = load_reference(source, options, messages, model.genes.names[model.panel])
        located = _locate(model, measured)
        dropped = GeneIndex(model.genes[model.panel], f"the panel of {folder}").find_all(options.drop)
        usable = [int(gene) for place, gene in enumerate(model.panel) if gene in located and place not in dropped]
        _check_scale(model, measured, [located[gene] for gene in usable], options)
        if len(usable) < len(model.panel):
            progress("Refitting", 0)
            model = _refit(folder, model, usable, measured, moved_data, device, messages)
        columns = [located[gene] for gene in model.panel]
        efficiencies = _efficiencies(model, measured, columns, options, messages)
        with staged_file(out) as path:
            _Writer(model, measured, located, efficiencies).write(path, source, progress)
    messages.note(f"Imputed {len(model.genes):,} genes from {len(columns):,}, in {measured.matrix.shape[0]:,} cells.")


def _check_scale(model: AssayModel, measured: Reference, columns: list[int], options: ImputeOptions) -> None:
    """By the panel's own columns, whatever else the table holds."""
    if options.correct_efficiency and model.states is None:
        raise GenepanelError("--correct-efficiency needs a model of counts, and this one's reference had none.")
    kind = options.values or (judge_values(peek(measured.matrix, np.array(columns))) if columns else model.values)
    # Scaled values of a few cells need not look centred.
    if kind != model.values and (model.values, kind) != ("scaled", "log"):
        remedy = (
            "Give the raw counts" if model.values == "counts" else "Give values on that scale, or design from counts"
        )
        raise GenepanelError(
            f"the model was fitted on {DESCRIPTIONS[model.values]}, but {measured.name} holds "
            f"{DESCRIPTIONS[kind]}, which it cannot convert. {remedy}; --values overrides this judgement."
        )


def _locate(model: AssayModel, measured: Reference) -> dict[int, int]:
    """For each gene of the model that was measured, its column in the measurement."""
    index, located = GeneIndex(measured.genes, measured.name), {}
    for gene, (name, id) in enumerate(zip(model.genes.names, model.genes.ids, strict=True)):
        column = index.find(id) if id else None
        if (column := index.find(name) if column is None else column) is not None:
            located[gene] = column
    return located


def _refit(
    folder: Path,
    model: AssayModel,
    usable: list[int],
    measured: Reference,
    moved_data: "Data | None",
    device: torch.device,
    messages: Messages,
) -> AssayModel:
    missing = listing([model.genes.names[gene] for gene in model.panel if gene not in usable])
    if not usable:
        raise GenepanelError(
            f"{measured.name} has none of the panel's genes ({missing}). "
            f"Its own are {listing(list(measured.genes.names), 3)}."
        )
    run = read_run(folder)
    try:
        options = replay_options(EvaluateOptions, run, {})
        dataset = replay_dataset(run, locate_data(run, moved_data), options, Messages())
    except GenepanelError as error:
        raise GenepanelError(
            f"without {missing}, the model must be refitted from the reference, but {error}"
        ) from error
    messages.warn(f"The model was refitted from {dataset.reference.name} without {missing}.")
    return assay_model(dataset, usable, None, options, device)


def _efficiencies(
    model: AssayModel, measured: Reference, columns: list[int], options: ImputeOptions, messages: Messages
) -> Efficiencies | None:
    if model.states is None:
        return None
    cells = measured.matrix.shape[0]
    rows = np.sort(
        np.random.default_rng(derive_seed(options.seed, "efficiency")).permutation(cells)[:CELLS_FOR_EFFICIENCY]
    )
    counts = _checked(measured.matrix.take(rows)[:, columns].toarray(), model, measured)
    if silent := list(model.genes.names[model.panel[counts.sum(0) == 0]]):
        messages.warn(
            f"No count was seen of {listing(silent)}. If a probe failed, give --drop GENE to refit without it."
        )
    if empty := float(np.mean(counts.sum(1) == 0)):
        messages.warn(f"{empty:.1%} of cells have no count of any panel gene. Their predictions rest on that alone.")
    if options.correct_efficiency is False:
        return None
    if cells < FEWEST_FOR_EFFICIENCY:
        messages.warn(f"Detection was not corrected, which takes {FEWEST_FOR_EFFICIENCY} cells.")
        return None
    found = estimate_efficiencies(counts, model.states)
    low, high = np.quantile(found.efficiency, [0, 1])
    messages.note(f"Corrected for detection, which ran from {low:.2g} to {high:.2g} times what the model expected.")
    return found


def _checked(values: np.ndarray, model: AssayModel, measured: Reference) -> np.ndarray:
    bad = ~np.isfinite(values) | ((values < 0) & (model.values == "counts"))
    if bad.any():
        genes = listing(list(model.genes.names[model.panel[bad.any(0)]]))
        raise GenepanelError(
            f"{measured.name} has missing or impossible values for {genes}. Remove those cells, or give --drop GENE."
        )
    return values


@dataclass(frozen=True)
class _Writer:
    model: AssayModel
    measured: Reference
    located: dict[int, int]
    efficiencies: Efficiencies | None

    def write(self, path: Path, source: Source, progress: Progress) -> None:
        model, matrix = self.model, self.measured.matrix
        cells, genes = matrix.shape[0], len(model.genes)
        parts: dict[str, Any] = carried_annotations(source)
        blocks, verdicts = [], []
        with h5ad_writer(path, (cells, genes), parts) as imputed:
            for span in spans(cells, len(model.panel)):
                blocks.append(matrix.take(np.arange(span.start, span.stop)))
                values = _checked(blocks[-1][:, [self.located[g] for g in model.panel]].toarray(), model, self.measured)
                inputs = model.inputs(self.efficiencies.corrected(values) if self.efficiencies else values)
                for piece in spans(len(values), genes):
                    imputed[span.start + piece.start : span.start + piece.stop] = model.impute(inputs[piece])
                    if model.classifier:
                        verdicts.append(model.classifier(inputs[None, piece])[0].softmax(1).cpu().max(1))
                    progress("Imputing", (span.start + piece.stop) / cells)
            parts["obs"], parts["var"] = self._cells(verdicts), self._genes()
            self._add_measured(parts, sparse.vstack(blocks, "csr"))

    def _cells(self, verdicts: list[Any]) -> pd.DataFrame:
        cells = self.measured.samples.set_axis(self.measured.samples.index.astype(str))
        for name in [
            name for name, kind in cells.dtypes.items() if pd.api.types.is_string_dtype(kind)
        ]:  # a table's columns arrive as text
            numbers = pd.to_numeric(cells[name], errors="coerce")
            coordinate = numbers.notna().all() and (is_annotation(str(name)) or numbers.dtype.kind == "f")
            cells[name] = numbers if coordinate else cells[name].fillna("").astype(str)
        if cells.index.name in cells:
            cells = cells.rename_axis(None)
        if verdicts:
            for name in {"predicted_label", "confidence"} & set(cells):
                cells = cells.rename(
                    columns={name: next(n for i in count(1) if (n := "input_" * i + name) not in cells)}
                )
            confidence, codes = (torch.cat(part).numpy() for part in zip(*verdicts, strict=True))
            cells["predicted_label"], cells["confidence"] = (
                pd.Categorical.from_codes(codes, self.model.types),
                confidence,
            )
        return cells

    def _genes(self) -> pd.DataFrame:
        model, numbers = self.model, np.arange(len(self.model.genes))
        genes = pd.DataFrame({"gene_id": model.genes.ids}, pd.Index(model.genes.names, dtype=object))
        genes["in_panel"], genes["measured"] = np.isin(numbers, model.panel), np.isin(numbers, list(self.located))
        genes["r2"], genes["correlation"] = model.r2, model.correlation
        if self.efficiencies:
            for name in ("efficiency", "background"):
                column = np.full(len(genes), np.nan)
                column[model.panel] = getattr(self.efficiencies, name)
                genes[name] = column
        return genes

    def _add_measured(self, parts: dict[str, Any], values: sparse.csr_matrix) -> None:
        """In a layer if the reference has the gene, and otherwise in obsm, so that nothing is lost."""
        places = list(self.located.values()), list(self.located)
        spread = sparse.csr_matrix(
            (np.ones(len(self.located), np.float32), places), (values.shape[1], len(self.model.genes))
        )
        parts["layers"] = {"measured": values @ spread}
        others = np.setdiff1d(np.arange(values.shape[1]), places[0])
        record = {"version": __version__, "accuracy_from": self.model.accuracy_from}
        if len(others):
            parts["obsm"]["measured_only"] = values[:, others]
        parts["uns"]["genepanel_impute"] = record | {"measured_only": self.measured.genes.names[others].astype(str)}
