"""model.h5: plain arrays and text in HDF5, with nothing that is executed on loading."""

import io
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import h5py
import numpy as np
import torch

from genepanel.assay.calibration import Calibration
from genepanel.assay.profiles import LogMoments, TypeProfiles
from genepanel.assay.typing_model import TypingModel
from genepanel.errors import GenepanelError
from genepanel.genes.features import Genes
from genepanel.models.discriminant import Discriminant
from genepanel.models.imputer import Imputer
from genepanel.models.inputs import Standardiser
from genepanel.models.networks import StackedNetwork
from genepanel.models.panel_model import GeneAccuracy, PanelModel

MODEL = "model.h5"
FORMAT_VERSION = 3
ASSUMED_CELLS = 50  # behind each profile of a format that did not count them
CPU = torch.device("cpu")
ARRAYS = ("panel", "output_mean", "output_spread")
ATTRIBUTES = ("values", "log")
DISCRIMINANT = ("centre", "weights", "lengths", "offsets")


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
            _write_texts(root, name, texts)
        root["decoder"], root["linear"] = model.imputer.decoder.cpu().numpy(), model.imputer.linear.cpu().numpy()
        for name, part in (("imputer", model.imputer.network), ("classifier", model.classifier)):
            if isinstance(part, StackedNetwork):
                _write_network(root.create_group(name), part)
        if isinstance(rule := model.classifier, Discriminant):
            root.create_group("discriminant").attrs["temperature"] = rule.temperature
            for name in DISCRIMINANT:
                root[f"discriminant/{name}"] = getattr(rule, name).cpu().numpy()
        if model.standardiser.projection is not None:
            root["projection"] = model.standardiser.projection.cpu().numpy()
        root.attrs["detection"] = model.detection
        if model.typing:
            _write_typing(root.create_group("profiles"), model.typing)
    return content.getvalue()


def read_model(folder: Path, device: torch.device = CPU) -> PanelModel:
    path = folder / MODEL
    if not folder.exists():
        raise GenepanelError(f"{folder} does not exist. Check the path.")
    if not path.is_file():
        raise GenepanelError(f"{folder} has no {MODEL}. Give a folder written by select or evaluate --out.")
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
            f"{path} is damaged ({error}). Copy it again, or recreate it with evaluate --out."
        ) from error


def _read(root: h5py.File, device: torch.device) -> PanelModel:
    def tensor(key: str) -> torch.Tensor:
        return torch.from_numpy(root[key][()]).to(device)

    def network(name: str) -> StackedNetwork | None:
        layers = range(len(root.get(name, ())))
        weights, biases = ([tensor(f"{name}/{layer}/{part}")[None] for layer in layers] for part in ("weight", "bias"))
        return StackedNetwork(weights, biases) if layers else None

    classifier: Discriminant | StackedNetwork | None = network("classifier")
    if "discriminant" in root:
        centre, weights, lengths, offsets = (tensor(f"discriminant/{name}") for name in DISCRIMINANT)
        classifier = Discriminant(centre, weights, lengths, offsets, float(root["discriminant"].attrs["temperature"]))
    projection = tensor("projection") if "projection" in root else None
    genes = Genes(root["genes"].asstr()[()], root["gene_ids"].asstr()[()])
    model = PanelModel(
        **{name: root.attrs[name] for name in ATTRIBUTES},
        **{name: root[name][()] for name in ARRAYS},
        genes=genes,
        types=list(root["types"].asstr()[()]),
        standardiser=Standardiser(root["input_mean"][()], root["input_spread"][()], device, projection),
        accuracy=GeneAccuracy(root["r2"][()], root["correlation"][()], root.attrs["accuracy_from"]),
        imputer=Imputer(network("imputer"), tensor("decoder"), tensor("linear")),
        classifier=classifier,
        typing=_read_typing(root["profiles"], genes) if "profiles" in root else None,
        detection=root.attrs.get("detection", 1.0),
    )
    return replace(model, typing=_typing_from_states(model, root["states"])) if "states" in root else model


def _write_texts(group: h5py.Group, name: str, texts: Sequence[str] | np.ndarray) -> None:
    group.create_dataset(name, data=np.array(texts, object), dtype=h5py.string_dtype())


def _write_network(group: h5py.Group, network: StackedNetwork) -> None:
    for layer, (weight, bias) in enumerate(zip(network.weights, network.biases, strict=True)):
        group[f"{layer}/weight"], group[f"{layer}/bias"] = weight[0].cpu().numpy(), bias[0].cpu().numpy()


def _write_typing(group: h5py.Group, model: TypingModel) -> None:
    profiles = model.profiles
    group.attrs["source"] = model.source
    group["means"], group["cells"] = profiles.means, profiles.cells
    _write_texts(group, "types", profiles.types)
    for place, names in enumerate(profiles.parents):
        _write_texts(group, f"parents/{place}", names)
    for name, values in asdict(profiles.logs).items() if profiles.logs else ():
        group[f"logs/{name}"] = values
    if model.calibration:
        group.attrs["temperature"] = model.calibration.temperature


def _read_typing(group: h5py.Group, genes: Genes) -> TypingModel:
    """Format 2 stored only the means, the types and their parents."""
    types = list(group["types"].asstr()[()])
    profiles = TypeProfiles(
        types=types,
        means=group["means"][()],
        cells=group["cells"][()] if "cells" in group else np.full(len(types), ASSUMED_CELLS),
        logs=LogMoments(**{name: values[()] for name, values in group["logs"].items()}) if "logs" in group else None,
        parents=[list(group[f"parents/{place}"].asstr()[()]) for place in range(len(group.get("parents", ())))],
    )
    calibration = Calibration(float(group.attrs["temperature"])) if "temperature" in group.attrs else None
    return TypingModel(group.attrs["source"], genes, profiles, calibration)


def _typing_from_states(model: PanelModel, states: h5py.Group) -> TypingModel:
    """Format 1 kept only groups of like cells, which may span types, with their mean counts of the panel."""
    counts = states["means"][()]
    means = np.full((len(counts), len(model.genes)), np.nan, np.float32)
    means[:, model.panel] = counts
    names = [f"state {number}" for number in range(len(means))]
    return TypingModel("its reference", model.genes, TypeProfiles(names, means, np.full(len(means), ASSUMED_CELLS)))
