"""From a panel's measurements to every gene and a cell type."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from genepanel.api.arguments import Input, PathLike, as_data, as_run, as_source, warn
from genepanel.assay.efficiency import Efficiencies, estimate_efficiencies
from genepanel.compute import computing
from genepanel.data.folds import TEST
from genepanel.data.split import preprocess
from genepanel.errors import GenepanelError, UsageError, listing
from genepanel.exports.imputed_file import ImputedFile, checked_values, is_imputed_file
from genepanel.feedback import Messages, Progress, no_progress
from genepanel.models.model_file import read_model
from genepanel.models.panel_model import PanelModel
from genepanel.options import EvaluateOptions, ImputeOptions, validated
from genepanel.output.folder import check_file, staged_file
from genepanel.readers.gene_match import GeneIndex
from genepanel.readers.load import Data, load_reference
from genepanel.readers.matrix import peek
from genepanel.readers.reference import Reference
from genepanel.readers.values import DESCRIPTIONS, judge_values
from genepanel.run.replay import locate_data, replay_options, replay_sample
from genepanel.run.run import Run
from genepanel.scoring.gene_accuracy import validation_accuracy
from genepanel.seeds import derive_seed

if TYPE_CHECKING:
    from anndata import AnnData

CELLS_FOR_EFFICIENCY, FEWEST_FOR_EFFICIENCY = 20_000, 100


def impute(
    run: PathLike | Run,
    measured: "AnnData | PathLike",
    *,
    out: PathLike | None = None,
    force: bool = False,
    reference: "Input | None" = None,
    progress: Progress = no_progress,
    **options: Any,
) -> "AnnData":
    """Predict every gene and a cell type. With `out` the result stays on disk, and comes back in backed mode.

    `reference` is needed only to refit when a panel gene is missing and the run's data has moved.
    """
    import anndata

    messages, settings = Messages(), validated(ImputeOptions, options, str)
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(out or Path(scratch, "imputed.h5ad"))
        impute_to_file(run, measured, path, settings, messages, force, reference, progress)
        warn(messages.warnings)
        return anndata.read_h5ad(path, backed="r" if out else None)


def impute_to_file(
    run: PathLike | Run,
    measurement: "AnnData | PathLike",
    out: Path,
    options: ImputeOptions,
    messages: Messages,
    force: bool = False,
    reference: "Input | None" = None,
    progress: Progress = no_progress,
) -> None:
    """Without reading the result back, whose layers may be large."""
    if out.suffix != ".h5ad":
        raise UsageError(f"--out {out} must end in .h5ad, which is what impute writes.")
    check_file(out, force, is_imputed_file)
    source, name = as_source(measurement), run.name if isinstance(run, Run) else run
    with computing(options) as device:
        model = run.model if isinstance(run, Run) else read_model(Path(run), device)
        if model is None:
            raise UsageError("this result has no model. Use select with its report, or evaluate with out.")
        measured = load_reference(source, options, messages, model.genes.names[model.panel])
        located = _locate(model, measured)
        dropped = GeneIndex(model.genes[model.panel], f"the panel of {name}").find_all(options.drop)
        usable = [int(gene) for place, gene in enumerate(model.panel) if gene in located and place not in dropped]
        _check_scale(model, measured, [located[gene] for gene in usable], options)
        if len(usable) < len(model.panel):
            progress("Refitting", 0)
            moved = None if reference is None else as_data(reference)
            model = _refit(as_run(run), model, usable, measured, moved, device, messages)
        columns = [located[gene] for gene in model.panel]
        efficiencies = _efficiencies(model, measured, columns, options, messages)
        with staged_file(out) as path:
            ImputedFile(model, measured, located, efficiencies).write(path, source, progress)
    messages.note(f"Imputed {len(model.genes):,} genes from {len(columns):,}, in {measured.matrix.shape[0]:,} cells.")


def _check_scale(model: PanelModel, measured: Reference, columns: list[int], options: ImputeOptions) -> None:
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


def _locate(model: PanelModel, measured: Reference) -> dict[int, int]:
    """For each gene of the model that was measured, its column in the measurement."""
    index, located = GeneIndex(measured.genes, measured.name), {}
    for gene, (name, id) in enumerate(zip(model.genes.names, model.genes.ids, strict=True)):
        column = index.find(id) if id else None
        if (column := index.find(name) if column is None else column) is not None:
            located[gene] = column
    return located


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
            f"{measured.name} has none of the panel's genes ({missing}). "
            f"Its own are {listing(list(measured.genes.names), 3)}."
        )
    try:
        options = replay_options(EvaluateOptions, run, {})
        sample = replay_sample(run, locate_data(run, moved_data), options, Messages())[1]
    except GenepanelError as error:
        raise GenepanelError(
            f"without {missing}, the model must be refitted from the reference, but {error}"
        ) from error
    messages.warn(f"The model was refitted from {sample.name} without {missing}.")
    split = preprocess(sample, sample.parts == TEST, options, Messages())
    return PanelModel.fit(split, usable, validation_accuracy(split, usable, options, device), options, device)


def _efficiencies(
    model: PanelModel, measured: Reference, columns: list[int], options: ImputeOptions, messages: Messages
) -> Efficiencies | None:
    if model.states is None:
        return None
    cells = measured.matrix.shape[0]
    rows = np.sort(
        np.random.default_rng(derive_seed(options.seed, "efficiency")).permutation(cells)[:CELLS_FOR_EFFICIENCY]
    )
    counts = checked_values(measured.matrix.take(rows)[:, columns].toarray(), model, measured)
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
