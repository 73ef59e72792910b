"""model.h5: plain arrays and text in HDF5, with nothing that is executed on loading."""

import io
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import torch

from genepanel.errors import GenepanelError
from genepanel.genes.features import Genes
from genepanel.models.imputer import Imputer
from genepanel.models.inputs import Standardiser
from genepanel.models.networks import StackedNetwork
from genepanel.models.panel_model import GeneAccuracy, PanelModel, TypeProfiles

MODEL = "model.h5"
FORMAT_VERSION = 2
CPU = torch.device("cpu")
ARRAYS = ("panel", "output_mean", "output_spread")
ATTRIBUTES = ("values", "log")


def model_bytes(model: PanelModel) -> bytes:
    content = io.BytesIO()
    with h5py.File(content, "w") as root:
        root.attrs.update({name: getattr(model, name) for name in ATTRIBUTES}, format_version=FORMAT_VERSION)
        for name in ARRAYS:
            root[name] = getattr(model, name)
        root["input_mean"], root["input_spread"] = model.standardiser.mean, model.standardiser.spread
        root["r2"], root["correlation"] = model.accuracy.r2, model.accuracy.correlation
        root.attrs["accuracy_from"] = model.accuracy.source
        for name, texts in (("genes", model.genes.names), ("gene_ids", model.genes.ids), ("types", model.types)):
            root.create_dataset(name, data=np.array(texts, object), dtype=h5py.string_dtype())
        root["decoder"], root["linear"] = model.imputer.decoder.cpu().numpy(), model.imputer.linear.cpu().numpy()
        for name, network in (("imputer", model.imputer.network), ("classifier", model.classifier)):
            for layer, (weight, bias) in enumerate(
                zip(network.weights, network.biases, strict=True) if network else ()
            ):
                root[f"{name}/{layer}/weight"], root[f"{name}/{layer}/bias"] = (
                    weight[0].cpu().numpy(),
                    bias[0].cpu().numpy(),
                )
        if model.standardiser.projection is not None:
            root["projection"] = model.standardiser.projection.cpu().numpy()
        root.attrs["detection"] = model.detection
        if model.profiles:
            root["profiles/means"], root["profiles"].attrs["source"] = model.profiles.means, model.profiles.source
            root.create_dataset(
                "profiles/types", data=np.array(model.profiles.types, object), dtype=h5py.string_dtype()
            )
            for place, names in enumerate(model.profiles.parents):
                root.create_dataset(
                    f"profiles/parents/{place}", data=np.array(names, object), dtype=h5py.string_dtype()
                )
    return content.getvalue()


def read_model(folder: Path, device: torch.device = CPU) -> PanelModel:
    path = folder / MODEL
    if not folder.exists():
        raise GenepanelError(f"{folder} does not exist. Check the path.")
    if not path.is_file():
        raise GenepanelError(f"{folder} has no {MODEL}. Give a folder that select or evaluate --out wrote.")
    try:
        with h5py.File(path, "r") as root:
            if root.attrs["format_version"] > FORMAT_VERSION:
                raise GenepanelError(
                    f"{path} was written by a newer genepanel (model format {root.attrs['format_version']}; this one "
                    f"reads up to {FORMAT_VERSION}). Upgrade genepanel."
                )
            return _read(root, device)
    except (OSError, KeyError, ValueError) as error:
        raise GenepanelError(
            f"{path} is damaged ({error}). Copy it again, or make it anew with evaluate --out."
        ) from error


def _read(root: h5py.File, device: torch.device) -> PanelModel:
    def tensor(key: str) -> torch.Tensor:
        return torch.from_numpy(root[key][()]).to(device)

    def network(name: str) -> StackedNetwork | None:
        layers = range(len(root.get(name, ())))
        weights, biases = ([tensor(f"{name}/{layer}/{part}")[None] for layer in layers] for part in ("weight", "bias"))
        return StackedNetwork(weights, biases) if layers else None

    projection = tensor("projection") if "projection" in root else None
    genes = Genes(root["genes"].asstr()[()], root["gene_ids"].asstr()[()])
    profiles = None
    if stored := root.get("profiles"):
        parents = [list(stored[f"parents/{place}"].asstr()[()]) for place in range(len(stored.get("parents", ())))]
        profiles = TypeProfiles(
            stored.attrs["source"], genes, list(stored["types"].asstr()[()]), stored["means"][()], parents
        )
    model = PanelModel(
        **{name: root.attrs[name] for name in ATTRIBUTES},
        **{name: root[name][()] for name in ARRAYS},
        genes=genes,
        types=list(root["types"].asstr()[()]),
        standardiser=Standardiser(root["input_mean"][()], root["input_spread"][()], device, projection),
        accuracy=GeneAccuracy(root["r2"][()], root["correlation"][()], root.attrs["accuracy_from"]),
        imputer=Imputer(network("imputer"), tensor("decoder"), tensor("linear")),
        classifier=network("classifier"),
        profiles=profiles,
        detection=root.attrs.get("detection", 1.0),
    )
    return replace(model, profiles=_profiles_from_states(model, root["states"])) if "states" in root else model


def _profiles_from_states(model: PanelModel, states: h5py.Group) -> TypeProfiles:
    """Version 1 kept only groups of like cells, which may span types, with their mean counts of the panel."""
    counts = states["means"][()]
    means = np.full((len(counts), len(model.genes)), np.nan, np.float32)
    means[:, model.panel] = counts
    return TypeProfiles("its reference", model.genes, [f"state {number}" for number in range(len(means))], means)
