"""What a run folder holds about one panel, beyond its scores: tables, pictures and the saved model."""

from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from genepanel.assay.efficiency import summarise_states
from genepanel.compute import derive_seed
from genepanel.data.dataset import Dataset
from genepanel.data.profiles import Profiles
from genepanel.feedback import Messages
from genepanel.models.assay_model import AssayModel
from genepanel.options import EvaluateOptions
from genepanel.report.results import PanelResult
from genepanel.scoring.portrait import portray
from genepanel.workflows.scoring import Scored, Scorer


def complete(
    result: PanelResult,
    profiles: Profiles,
    panel: list[int],
    scored: Scored | None,
    options: EvaluateOptions,
    device: torch.device,
) -> None:
    """`scored` is None if there are no test cells."""
    dataset = profiles.dataset
    result.portrait = portray(profiles, panel)
    result.model = assay_model(dataset, panel, scored, options, device)
    if scored:
        result.imputation = _imputation_table(dataset, scored)
        confusion = (scored.assayed or scored.reference).confusion
        if dataset.test.labels and confusion is not None:
            result.confusion = pd.DataFrame(confusion, dataset.test.labels.names, dataset.test.labels.names)


def assay_model(
    dataset: Dataset, panel: list[int], scored: Scored | None, options: EvaluateOptions, device: torch.device
) -> AssayModel:
    """The very models that were scored: as assayed for counts. Without `scored` they are fitted now."""
    if scored is None:
        held_out = dataset if len(dataset.test) else replace(dataset, test=dataset.validation)
        scored = Scorer(held_out, options, device, Messages()).fit_for_use(panel)
    view, counts = scored.assayed or scored.reference, dataset.known.counts
    assert view.imputer is not None
    assert view.errors is not None
    inputs, genes = view.inputs, view.inputs.genes
    # Without counts the model's inputs were preprocessed, and that shift and scale must be redone at use.
    shift, scale = (0, 1) if counts else (dataset.mean[genes], dataset.spread[genes])
    seed = derive_seed(options.seed, "states")
    return AssayModel(
        values=dataset.values,
        log=counts is not None or dataset.normaliser.log,
        genes=dataset.genes,
        panel=np.array(genes),
        input_mean=shift + inputs.mean * scale,
        input_spread=inputs.spread * scale,
        projection=inputs.projection,
        imputer=view.imputer,
        output_mean=dataset.mean.astype(np.float32),
        output_spread=dataset.spread.astype(np.float32),
        r2=view.errors.explained_by_gene(),
        correlation=view.errors.correlation,
        accuracy_from="test" if len(dataset.test) else "validation",
        types=dataset.train.labels.names if dataset.train.labels and view.classifier else [],
        classifier=view.classifier,
        states=summarise_states(counts.columns(genes), options.detection, seed) if counts else None,
    )


def _imputation_table(dataset: Dataset, scored: Scored) -> pd.DataFrame:
    table = pd.DataFrame({"gene": dataset.genes.names, "gene_id": dataset.genes.ids})
    table["in_panel"] = np.isin(np.arange(len(table)), scored.columns)
    for prefix, view in (("", scored.reference), ("assayed_", scored.assayed)):
        if view and view.errors:
            table[f"{prefix}r2"], table[f"{prefix}correlation"] = (
                view.errors.explained_by_gene(),
                view.errors.correlation,
            )
    return table.assign(variance=dataset.variances)
