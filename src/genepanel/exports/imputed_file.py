"""Writing imputed expression as h5ad, a block of cells at a time."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import h5py

from genepanel.readers.formats.annotated import open_hdf5, open_zarr
from genepanel.readers.load import Source

CARRIED = ("obsm", "obsp", "uns")


def carried_annotations(source: Source) -> dict[str, dict[str, Any]]:
    """What an AnnData holds about its cells, beyond obs."""
    from anndata.io import read_elem

    if not isinstance(source, Path):
        return {name: dict(getattr(source, name)) for name in CARRIED}
    stored = source.is_file() and h5py.is_hdf5(source)
    if not stored and not (source / "obs").is_dir():
        return {name: {} for name in CARRIED}
    with warnings.catch_warnings(), (open_hdf5 if stored else open_zarr)(source) as root:
        warnings.simplefilter("ignore")
        if stored and isinstance(root.get("obs"), h5py.Dataset):
            import anndata

            return carried_annotations(anndata.read_h5ad(source))
        return {name: dict(read_elem(root[name])) if name in root else {} for name in CARRIED}


def is_imputed_file(path: Path) -> bool:
    with suppress(OSError), open_hdf5(path) as root:
        return "uns/genepanel_impute" in root
    return False


@contextmanager
def h5ad_writer(path: Path, shape: tuple[int, int], parts: Mapping[str, Any]) -> Iterator[h5py.Dataset]:
    """Gives X to be filled. `parts` is written last, so it may grow meanwhile."""
    import anndata
    from anndata.io import write_elem

    with h5py.File(path, "w") as root, anndata.settings.override(allow_write_nullable_strings=True):
        root.attrs.update({"encoding-type": "anndata", "encoding-version": "0.1.0"})
        values = root.create_dataset("X", shape, "float32")
        values.attrs.update({"encoding-type": "array", "encoding-version": "0.2.0"})
        yield values
        for name, part in parts.items():
            write_elem(root, name, part)
