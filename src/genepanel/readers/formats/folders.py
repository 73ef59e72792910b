"""Finding the counts in the output folder of an instrument, a pipeline or a segmentation tool."""

import re
from pathlib import Path

from genepanel.errors import GenepanelError, listing
from genepanel.messages import Messages

# The most reliable kind first. The text before the ending is the sample's name.
KINDS = tuple(
    re.compile(rf"(?!\.)(?P<prefix>.*?)({ending})(\.gz)?")
    for ending in (
        r"((raw|filtered)_\w+|cell_feature)_matri(x|ces_h5)\.h5|_matrix\.h5|(\w*matrix|counts|DGE)?\.mtx"
        r"|(cell_by_gene|exprMat_file)\.(csv|parquet)",
        r"(expected-)?counts\.(loom|csv|tsv|parquet)",
        r"\.h5ad|\.loom",
    )
)
# Raw matrices hold empty droplets beside the cells, kallisto writes each part of the counts beside their total, and
# Visium HD writes several sizes of bin.
PREFERRED = (r"(?<!un)filtered|cell_feature_matrix", r"all-(sample|well)", r"\.total\.mtx", r"square_008um")


def is_folder_of_files(path: Path) -> bool:
    """A zarr store counts as one file."""
    return path.is_dir() and not any((path / mark).exists() for mark in (".zgroup", "zarr.json"))


def sample_prefix(counts: Path) -> str | None:
    """What the names of the other files of this sample start with. None if no pipeline names its counts so."""
    match = next(filter(None, (kind.fullmatch(counts.name) for kind in KINDS[:2])), None)
    return match and match["prefix"]


def find_counts(folder: Path, messages: Messages) -> list[Path]:
    """One matrix for each sample, from the folder or the usual places below it."""
    depths = [
        sorted(path.relative_to(folder).as_posix() for path in folder.glob(depth)) for depth in ("*", "*/*", "*/*/*")
    ]
    for kind in KINDS:
        by_depth = [[name for name in names if kind.fullmatch(Path(name).name)] for names in depths]
        every = [name for names in by_depth for name in names]
        if not (found := next(filter(None, by_depth), [])):
            continue
        found = [name for name in found if name == name.removesuffix(".gz") or name.removesuffix(".gz") not in found]
        for pattern in PREFERRED:
            found = [name for name in found if re.search(pattern, name)] or found
        # The same counts in another format are not a second matrix.
        copies = tuple(re.sub(r"(\.\w+)(\.gz)?$", "", name) for name in found)
        if others := [name for name in every if not name.startswith(copies) and "raw_" not in name]:
            messages.note(
                f"In {folder}, read {listing(found, 3)}. The folder also holds {listing(others, 3)}. To use that "
                "instead, give its path."
            )
        return [folder / name for name in found]
    raise GenepanelError(
        f"the folder {folder} has no matrix.mtx or table of counts, and is not a zarr store. Give the path of the "
        "data file."
    )
