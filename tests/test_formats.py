"""A random matrix in each format comes back the same, and so do public files as labs saved them."""

import gzip
import json
import shlex
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from conftest import SHARED
from planted import planted_counts, select
from writers import WRITERS, text

from genepanel import limits
from genepanel.data import matrix
from genepanel.errors import GenepanelError
from genepanel.messages import Messages
from genepanel.options import InputOptions
from genepanel.readers.formats import h5ad
from genepanel.readers.load import load_reference

AWKWARD_NAMES = ["NA", "NaN", "null", "001", "7SK", "1110002E22Rik", "Aph1b/c", "HLA-A", "TRUE", "ACTB", "ACTB", "Gad1"]
EXPECTED = SHARED / "formats/expected.json"


def load(*paths, messages=None, **options):
    return load_reference([Path(path) for path in paths], InputOptions(**options), messages or Messages())


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("writer", WRITERS)
def test_a_random_matrix_comes_back_the_same(writer, seed, monkeypatch):
    monkeypatch.setattr(matrix, "BLOCK_VALUES", 40)
    random = np.random.default_rng(seed)
    cells = ["".join(random.choice(list("ACGT"), 16)) + "-1" for _ in range(random.integers(3, 30))]
    genes = list(random.permutation([*AWKWARD_NAMES, "ERCC-00002", "Blank-7"]))
    values = random.poisson(0.3 + seed, (len(cells), len(genes))) * [1, 0.25, 1000][seed]
    frame = pd.DataFrame(values.astype(float), cells, genes)
    reference = load(WRITERS[writer](frame), values="linear" if seed == 1 else None)
    expected = frame.drop(columns=["ERCC-00002", "Blank-7"])
    assert reference.dropped == {"spike-ins": 1, "blanks": 1}
    # A file that has IDs too falls back on them where a symbol reads as missing.
    assert all(name == gene or "ENSG" in name for name, gene in zip(reference.genes.names, expected, strict=True))
    assert list(reference.samples.index) == cells
    np.testing.assert_array_equal(reference.matrix.take(np.arange(len(cells))).toarray(), expected)
    tiled = np.zeros((len(cells), expected.shape[1] + 1))
    for tile in (read() for read in reference.matrix.tile_readers()):
        tiled[tile.rows, tile.columns] += tile.values.toarray()
    np.testing.assert_array_equal(tiled[:, :-1], expected)


def test_every_format_and_orientation_gives_one_panel(tmp_path, monkeypatch):
    random = np.random.default_rng(7)
    frame = planted_counts(cells=80, genes=30, seed=7).to_df()
    frame.index = ["".join(random.choice(list("ACGT"), 16)) + "-1" for _ in frame.index]
    expected = select(anndata.AnnData(frame), k=5).panel
    for number, (writer, write) in enumerate(WRITERS.items()):
        # Formats that label their features as genes, or split their cells, cannot hold the other orientation.
        for turned in (
            (False,) if writer in ("10x h5", "10x folder", "parse", "kallisto", "featurecounts") else (False, True)
        ):
            (folder := tmp_path / f"{number}{turned}").mkdir()
            monkeypatch.chdir(folder)
            assert select(write(frame.T if turned else frame), k=5).panel == expected, (writer, turned)


@pytest.mark.parametrize(
    ("writer", "stored"), [("h5ad csr", "rows"), ("zarr dense", "rows"), ("loom", "columns"), ("seurat 4", "columns")]
)
def test_genes_in_settles_any_format_whose_names_say_nothing(writer, stored):
    frame = pd.DataFrame(np.arange(6.0).reshape(2, 3), ["p", "q"], ["a", "b", "c"])
    path = WRITERS[writer](frame.T)
    assert list(load(path).genes.names) == ["p", "q"]
    reference = load(path, genes_in=stored)
    assert list(reference.genes.names) == ["a", "b", "c"]
    np.testing.assert_array_equal(reference.matrix.take(np.arange(2)).toarray(), frame)


@pytest.mark.parametrize(("writer", "other"), [("10x folder", "columns"), ("kallisto", "rows")])
def test_a_square_matrix_market_file_follows_its_pipeline_or_the_option(writer, other):
    frame = pd.DataFrame([[1.0, 2], [3, 4]], ["p", "q"], ["a", "b"])
    path = WRITERS[writer](frame)
    for options, expected in (({}, frame), ({"genes_in": other}, frame.T)):
        np.testing.assert_array_equal(load(path, **options).matrix.take(np.arange(2)).toarray(), expected)


def test_no_panel_is_of_barcodes_or_row_numbers():
    frame = planted_counts(cells=30).to_df()
    with pytest.raises(GenepanelError, match="look like cell or sample names"):
        load(WRITERS["h5ad csr"](frame), genes_in="rows")
    for writer in ("h5ad csr", "csv"):
        with pytest.raises(GenepanelError, match="are row numbers"):
            load(WRITERS[writer](frame.set_axis(list(map(str, range(60))), axis=1)))


def test_containers_bring_their_shared_labels_and_their_coordinates():
    frame = planted_counts(cells=30).to_df().rename(lambda name: name[::-1])
    assert list(load(WRITERS["h5mu"](frame)).samples["kind"]) == [name[0] for name in frame.index]
    assert load(WRITERS["spatialdata"](frame)).slots()["obsm"]["spatial"][1].tolist() == [2, 3]


@pytest.mark.parametrize(
    "entry", json.loads(EXPECTED.read_text()) if EXPECTED.exists() else [], ids=lambda e: e["path"]
)
def test_public_files(cli, shared, entry):
    path = shared / "formats" / entry["path"]
    if entry.get("should_refuse"):
        assert "holds no" in cli("inspect", path, status=1).stderr
        return
    found = json.loads(cli("inspect", path, "--json").stdout)
    for key in ("samples", "genes", "matrix", "values"):
        assert found[key] == entry[key]
    assert found["total"] == pytest.approx(entry["total"], rel=1e-6)
    assert found["first_genes"][0] == entry.get("first_gene_symbol", entry["first_gene"])
    assert found["first_gene_ids"][0] == entry.get("first_gene_id", found["first_gene_ids"][0])


@pytest.mark.parametrize(
    ("data", "sheet", "column"),
    [
        ("text/cellmix1.count.csv.gz", "metadata/cellmix1.metadata.csv.gz", "H1975"),
        ("text/merscope_Liver1Slice1_cell_by_gene.csv", "metadata/merscope_Liver1Slice1_cell_metadata.csv", "volume"),
        ("text/GSE285754_series_matrix.txt.gz", "text/GSE285754_series_matrix.txt.gz", "ev treatment"),
    ],
)
def test_public_metadata(shared, data, sheet, column):
    samples = load(shared / "formats" / data, metadata=shared / "formats" / sheet).samples
    assert samples[column].notna().all()
    assert samples[column].nunique() > 1


def test_cosmx_cells_are_named_by_field_and_the_unassigned_are_dropped():
    Path("cells.csv").write_text("fov,cell_ID,kind\n2,1,B\n1,1,A\n")
    reference = load(text("fov,cell_ID,A1,NegPrb1\n1,0,99,9\n1,1,3,0\n2,1,4,1\n"), metadata="cells.csv")
    assert reference.matrix.take(np.arange(2)).toarray().tolist() == [[3], [4]]
    assert list(reference.samples["kind"]) == ["A", "B"]


def test_cellxgene_symbols_sit_beside_ids(cli):
    adata = planted_counts(genes=12)
    adata.var = pd.DataFrame({"feature_name": list(adata.var_names)}, [f"ENSG{j:011}" for j in range(12)])
    adata.write_h5ad("cells.h5ad")
    cli("select", "cells.h5ad", "--k", 3, "--trials", 1, "--test-fraction", 0, "--out", "run")
    panel = pd.read_csv("run/panel.tsv", sep="\t")
    assert list(panel["gene"]) == list(adata.var["feature_name"][panel["gene_id"]])


def test_references_are_joined_on_shared_genes_with_each_file_a_batch(cli):
    first, second = planted_counts(seed=0), planted_counts(seed=1)[:, 50::-1].copy()
    first.write_h5ad("a.h5ad")
    second.to_df().rename(columns=str.upper).to_csv("b.csv")
    reference = load("a.h5ad", "b.csv")
    assert list(reference.genes.names) == list(first.var_names[:51])
    rows = reference.matrix.take(np.array([7, 309])).toarray()
    np.testing.assert_array_equal(rows, [first.X[7, :51].toarray()[0], second.X[9].toarray()[0][::-1]])
    result = cli("select", "a.h5ad", "b.csv", "--k", 3, "--trials", 1, "--split-by", "none", "--out", "run")
    assert "Genes lost: 9 of a.h5ad, 0 of b.csv" in result.stderr
    scores = json.loads(cli("evaluate", "run", "--json").stdout)["panels"][0]
    assert set(scores["imputation"]["loss_by_batch"]) == {"a.h5ad", "b.csv"}

    second.to_df().add_suffix("x").to_csv("other.csv")
    assert "share only 0 genes" in cli("inspect", "a.h5ad", "other.csv", status=1).stderr
    np.log1p(second.to_df()).to_csv("log.csv")
    assert "different scales" in cli("inspect", "a.h5ad", "log.csv", status=1).stderr
    assert "given twice" in cli("inspect", "a.h5ad", "./a.h5ad", status=2).stderr


def test_inspect_suggests_a_command_that_runs(cli):
    adata = planted_counts(cells=100)
    adata.obs = adata.obs.rename(columns={"cell_type": "Cell Type"})
    adata.write_h5ad("my cells.h5ad")
    shown = cli("inspect", "my cells.h5ad").stdout
    assert "Cell Type: type 0 25, type 1 25" in shown
    command = shlex.split(shown.partition("Try: genepanel")[2])
    assert command[-4:] == ["--labels", "Cell Type", "--split-by", "donor"]
    assert len(cli(*command, "--trials", 1, "--no-report").stdout.split()) == 20


def test_awkward_labels_and_empty_cells_and_genes(cli):
    adata = planted_counts()
    values, kinds = adata.X.toarray(), (np.arange(300) % 4).astype(float)
    values[:5], values[:, 20:25] = 0, 0
    kinds[10:40], kinds[50:53] = np.nan, 17
    adata.X, adata.obs["my groups (v2)"] = values, kinds
    adata.write_h5ad("cells.h5ad")
    result = cli("select", "cells.h5ad", "--k", 4, "--labels", "my groups (v2)", "--trials", 1, "--out", "run")
    assert "30 cells have no label" in result.stderr
    assert "5 cells with no counts" in result.stderr
    report = json.loads(Path("run/report.json").read_text())
    assert report["classification"]["accuracy"] > 0.8  # type 17 looks like the others, and counts as much
    assert {mark for gene in report["genes"] for mark in gene["marks"]} <= {"0", "1", "2", "3", "17"}


def test_gaps_in_an_array_table_and_names_that_became_dates():
    messages = Messages()
    reference = load(text("gene,a,b,c\nACTB,7.5,NA,8.1\n1-Mar,,6.2,null\n"), messages=messages)
    assert np.isnan(reference.matrix.take(np.arange(3)).toarray()).tolist() == [[0, 1], [1, 0], [0, 1]]
    assert "into dates (1-Mar)" in messages.warnings[0]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_text_too_large_for_memory_gets_advice(monkeypatch, pack):
    monkeypatch.setattr(limits, "free_memory", lambda: 80_000)
    Path("big.csv").write_bytes(pack(b"gene,a,b\n" + b"x,0,0\n" * 5000))
    with pytest.raises(GenepanelError, match=r"the limit for the available memory.*sparse h5ad"):
        load("big.csv")


def test_a_stated_limit_is_named(monkeypatch, reference):
    monkeypatch.setattr(h5ad, "MOST_SAMPLES", limits.MOST_SAMPLES._replace(most=200))
    with pytest.raises(GenepanelError, match="300 samples; the limit is 200"):
        load(reference)


@pytest.mark.parametrize("writer", ["10x h5", "loom", "xlsx", "gct", "geo", "seurat 4", "r matrix", "h5mu"])
def test_a_cut_file_is_refused(writer):
    path = Path(WRITERS[writer](planted_counts(cells=20).to_df()))
    content = path.read_bytes()
    path.write_bytes(content[: content.rfind(b"\n", 0, len(content) // 2) + 1 or len(content) // 2])
    with pytest.raises(GenepanelError, match=r"cut short|damaged"):
        load(path)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_the_lists_beside_a_matrix_market_file_may_be_saved_on_windows(encoding):
    path = WRITERS["10x folder"](pd.DataFrame([[1.0, 2, 3], [4, 5, 6]], ["p", "q"], ["a", "b", "c"]))
    next(Path(path).rglob("*barcodes.tsv")).write_text("Zoé\nq\n", encoding)
    assert list(load(path).samples.index) == ["Zoé", "q"]
