"""Inputs in the shapes of public bug reports."""

from pathlib import Path

import pytest
from planted import select

import genepanel
from genepanel.readers.gene_list import read_gene_list

CLEAN = "soupx-fractional/clean.h5ad"


@pytest.fixture
def cases(shared, monkeypatch):
    monkeypatch.chdir(shared / "cases")


@pytest.mark.parametrize(
    ("path", "cells", "genes", "matrix", "scale"),
    [
        ("moffitt-numeric-metadata/moffitt.csv", 150, 150, "table", "linear"),
        ("fly-genes-y-z/fly.csv.gz", 400, 376, "table", "counts"),
        ("transposed-h5ad/transposed.h5ad", 200, 376, "X", "counts"),
        ("soupx-fractional/soupx.h5ad", 300, 376, "X", "counts"),
        ("soupx-shallow-as-log/soupx_shallow.h5ad", 400, 376, "X", "counts"),
        ("values-counts-hits-log-x/soupx_layer.h5ad", 160, 376, "counts", "counts"),
        ("persist-bin-layer/persist_bin.h5ad", 400, 376, "X", "log"),
        ("spliced-as-counts/velo.h5ad", 300, 376, "X", "log"),
        ("scaled-uncentred-as-log/tms.h5ad", 160, 376, "raw", "log"),
        ("seuratdisk-raw-var/seuratdisk.h5ad", 200, 376, "raw", "counts"),
        ("parse-folder/parse", 120, 376, "count_matrix.mtx", "counts"),
        ("../data/ansur2.csv", 6068, 93, "table", "linear"),
        ("../data/mnist_1000.csv", 1000, 785, "table", "linear"),
    ],
)
def test_the_reading(cases, path, cells, genes, matrix, scale):
    found = genepanel.inspect(path)
    assert (found.samples, found.genes, found.matrix, found.scale) == (cells, genes, matrix, scale)


@pytest.mark.parametrize(
    ("path", "labels"),
    [
        ("bd-cell-index/bd_rna_RSEC_MolsPerCell.csv.gz", "bd-cell-index/bd_labels_sorted.csv"),
        ("bd-abseq/bd_RSEC_MolsPerCell.csv.gz", "bd-abseq/bd_labels.csv"),
        ("mito-dots/dots.csv.gz", None),
        ("genome-prefix/barnyard", "genome-prefix/labels.csv"),
        ("ids-only-no-exclusions/stereopy.h5ad", None),
        ("barcode-suffix/clean.h5ad", "barcode-suffix/nosuffix.csv"),
    ],
)
def test_the_panel_is_that_of_the_clean_twin(cases, path, labels):
    options = {"k": 30, "labels": "cell_type", "method": "markers"}
    assert select(path, metadata=labels, **options).panel == select(CLEAN, **options).panel


def test_names_labels_and_refusals(cases):
    def groups(path):
        return {column.name: list(column.counts) for column in genepanel.inspect(path).columns}

    assert "NKG7" in select("cellxgene-suffixed-symbol/cxg.h5ad", k=3, include="cellxgene-suffixed-symbol/mk.txt").panel
    assert "44622" not in select("excel-serial/excel_serial.csv", k=100, method="variance").panel
    assert "CD14+ Mono" in groups("seuratdisk-label-codes/seuratdisk_meta.h5ad")["cell_type"]
    assert groups("geo-two-channels/GSE1_series_matrix.txt")["tissue"] == ["normal", "tumor"]
    assert groups("gct-missing-marker/a.gct")["cell_id"] == ["A375", "MCF7"]
    assert read_gene_list(Path("nsforest-results/nsf_results.csv")).genes == ["MS4A1", "CD79A", "GNLY", "GZMB"]
    with pytest.raises(genepanel.GenepanelError, match="two scales"):
        genepanel.inspect("mixed-counts-and-tpm/mixed.h5ad")
