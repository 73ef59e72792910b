"""One table of cells × genes, written as each pipeline would write it."""

import gzip
import lzma
import warnings
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
import r_files
import zarr
from anndata.io import write_elem
from scipy import sparse
from scipy.io import mmwrite


def write_anndata(frame, path, storage):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        adata = anndata.AnnData(storage(frame.to_numpy()), frame[[]], frame.T[[]])
        adata.write_zarr(path) if path.endswith("zarr") else adata.write_h5ad(path, compression="gzip")
    return path


def write_10x_h5(frame):
    values = sparse.csc_matrix(frame.T.to_numpy())
    with h5py.File("m.h5", "w") as root:
        for key in ("data", "indices", "indptr", "shape"):
            root[f"matrix/{key}"] = getattr(values, key)
        root["matrix/barcodes"] = np.array(frame.index, "S")
        root["matrix/features/name"] = np.array(frame.columns, "S")
        root["matrix/features/id"] = np.array([f"ENSG{j:011}" for j in range(frame.shape[1])], "S")
        root["matrix/features/feature_type"] = np.array(["Gene Expression"] * frame.shape[1], "S")
    return "m.h5"


def write_mtx(frame):
    folder = Path("outs/filtered_feature_bc_matrix")
    folder.mkdir(parents=True)
    Path("outs/raw_feature_bc_matrix").mkdir()
    Path("outs/raw_feature_bc_matrix/matrix.mtx").touch()
    mmwrite(folder / "GSM1_matrix.mtx", sparse.coo_matrix(frame.T.to_numpy()))
    (folder / "GSM1_barcodes.tsv").write_text("\n".join(frame.index))
    features = "".join(f"ENSG{j:011}\t{name}\tGene Expression\n" for j, name in enumerate(frame.columns))
    (folder / "GSM1_features.tsv.gz").write_bytes(gzip.compress(features.encode()))
    return "outs"


def write_loom(frame):
    with h5py.File("m.loom", "w") as root:
        root["matrix"] = frame.T.to_numpy()
        root["row_attrs/Gene"], root["col_attrs/CellID"] = np.array(frame.columns, "S"), np.array(frame.index, "S")
    return "m.loom"


def write_xlsx(frame):
    with pd.ExcelWriter("m.xlsx") as book:
        pd.DataFrame({"Notes": ["see the next sheet"]}).to_excel(book, sheet_name="About", index=False)
        frame.T.to_excel(book, sheet_name="Counts", startrow=2)
    return "m.xlsx"


def text(content):
    Path("m.txt").write_text(content)
    return "m.txt"


def tsv(frame, **options):
    return frame.to_csv(sep="\t", **options)


def write_parse(frame):
    for part in ("DGE_unfiltered", "DGE_filtered"):
        (folder := Path("parse/all-sample", part)).mkdir(parents=True)
        mmwrite(folder / "count_matrix.mtx", sparse.coo_matrix(frame.to_numpy() * (part == "DGE_filtered")))
        genes = {
            "gene_id": [f"ENSG{j:011}" for j in range(frame.shape[1])],
            "gene_name": frame.columns,
            "genome": "hg38",
        }
        pd.DataFrame(genes).to_csv(folder / "all_genes.csv", index=False)
        pd.DataFrame({"bc_wells": frame.index, "sample": "s1"}).to_csv(folder / "cell_metadata.csv", index=False)
    return "parse"


def write_kallisto(frame):
    (folder := Path("kb/counts_unfiltered")).mkdir(parents=True)
    for part, share in (("total", 1), ("mature", 0), ("nascent", 0)):
        mmwrite(folder / f"cells_x_genes.{part}.mtx", sparse.coo_matrix(frame.to_numpy() * share))
    ids = [f"ENSG{j:011}.3" for j in range(frame.shape[1])]
    for kind, names in (("genes", ids), ("genes.names", frame.columns), ("barcodes", frame.index)):
        (folder / f"cells_x_genes.{kind}.txt").write_text("\n".join(names))
    return "kb"


def write_h5mu(frame):
    with warnings.catch_warnings(action="ignore"), h5py.File("m.h5mu", "w") as root:
        write_elem(root, "obs", pd.DataFrame({"kind": frame.index.str[0]}, frame.index)[::-1])
        for name, table in (("rna", frame), ("prot", pd.concat([frame, frame], axis=1))):
            write_elem(root.require_group("mod"), name, anndata.AnnData(table.to_numpy(), table[[]], table.T[[]]))
    return "m.h5mu"


def write_spatialdata(frame):
    zarr.open_group("s.zarr", mode="w").create_group("tables")
    with warnings.catch_warnings(action="ignore"):
        adata = anndata.AnnData(frame.to_numpy(), {"cell_id": frame.index}, frame.T[[]])
        adata.obsm["spatial"] = np.arange(2.0 * len(frame)).reshape(-1, 2)
        adata.write_zarr("s.zarr/tables/cells")
        zarr.open_group("s.zarr/tables/cells", mode="r+").attrs["instance_key"] = "cell_id"
    return "s.zarr"


def packed(content, pack=gzip.compress):
    Path("m.rds").write_bytes(pack(content))
    return "m.rds"


WRITERS = {
    "parse": write_parse,
    "kallisto": write_kallisto,
    "h5mu": write_h5mu,
    "spatialdata": write_spatialdata,
    "seurat 4": lambda f: packed(r_files.rds(r_files.seurat(f, RNA=r_files.assay(f)))),
    "seurat 5": lambda f: packed(r_files.rds(r_files.seurat(f, RNA=r_files.split_assay([f[1::2], f[::2]])))),
    "experiment": lambda f: packed(r_files.rda(sce=r_files.experiment(f), note=["x"]), lzma.compress),
    "r matrix": lambda f: packed(r_files.rds(r_files.sparse_matrix(f)), bytes),
    "h5ad csr": lambda f: write_anndata(f, "m.h5ad", sparse.csr_matrix),
    "h5ad csc": lambda f: write_anndata(f, "m.h5ad", sparse.csc_matrix),
    "zarr dense": lambda f: write_anndata(f, "m.zarr", np.asarray),
    "zarr csr": lambda f: write_anndata(f, "m.zarr", sparse.csr_matrix),
    "10x h5": write_10x_h5,
    "10x folder": write_mtx,
    "loom": write_loom,
    "xlsx": write_xlsx,
    "csv": lambda f: text(f.to_csv()),
    "european": lambda f: text(f.T.to_csv(sep=";", decimal=",")),
    "write.table": lambda f: text(f.T.to_csv(sep=" ", index_label=False, quoting=2)),
    "drop-seq": lambda f: text("#DGE\tVERSION:1.1\n" + tsv(f.T, index_label="GENE")),
    "gct": lambda f: text(
        f"#1.3\n{f.shape[1]}\t{len(f)}\t0\t1\n"
        + tsv(pd.concat([pd.DataFrame(7, ["dose"], f.index), f.T]), index_label="id")
    ),
    "geo": lambda f: text(
        f'!Series_title\t"A"\n!series_matrix_table_begin\n{tsv(f.T, index_label="ID_REF")}!series_matrix_table_end\n'
    ),
    "featurecounts": lambda f: text(
        "# Program:featureCounts\n" + tsv(f.T.assign(Chr=1, Start=5, End=9, Strand="+", Length=4), index_label="Geneid")
    ),
}
