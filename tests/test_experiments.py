"""Whole experiments: several samples, vendors' IDs, segmentation tools, and files that other programs open."""

import gzip
import json
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from planted import annotated, listed, planted_counts, select
from scipy import sparse
from scipy.io import mmwrite

import genepanel
from genepanel.errors import GenepanelError
from genepanel.messages import Messages

pytestmark = pytest.mark.filterwarnings("ignore::genepanel.GenepanelWarning")
REFERENCE = planted_counts(cells=600, genes=30, types=5, donors=0)
# What anndata 0.8 and anndataR read.
PLAIN = {"anndata", "dict", "array", "csr_matrix", "csc_matrix", "dataframe", "categorical", "string-array", "string"}
PLAIN |= {"numeric-scalar", "nullable-integer", "nullable-boolean"}


def annotate(measured, reference=REFERENCE, **options):
    return genepanel.annotate(reference, measured, labels="cell_type", **options)


def tissue(seed=1, depth=0.5, kinds=None, cells=300):
    """Counts, and a table of cells whose types lie in stripes."""
    random, source = np.random.default_rng(seed), planted_counts(cells=5 * cells, genes=30, types=5, donors=0)
    kinds = random.integers(5, size=cells) if kinds is None else kinds
    counts = pd.DataFrame(random.binomial(source.to_df().astype(int).to_numpy()[5 * np.arange(cells) + kinds], depth))
    places = {"x": 100 * ((kinds + seed) % 5 + random.random(cells)), "y": 500 * random.random(cells)}
    names = pd.Index([f"c{number}-1" for number in range(cells)], name="cell")
    return counts.set_axis(REFERENCE.var_names, axis=1).set_axis(names), pd.DataFrame(places | {"kind": kinds}, names)


def right(result, *tables):
    return np.mean(
        result.cells["best_label"].to_numpy(str) == [f"type {kind}" for own in tables for kind in own["kind"]]
    )


def write_region(folder, counts, cells):
    Path(folder).mkdir(parents=True)
    counts.to_csv(f"{folder}/cell_by_gene.csv")
    cells.rename(columns={"x": "center_x", "y": "center_y"}).to_csv(f"{folder}/cell_metadata.csv")


def test_samples_share_a_fit_and_keep_their_own_depth_composition_and_ids(cli):
    REFERENCE.write_h5ad("reference.h5ad")
    parts = [tissue(1, 0.9), tissue(2, 0.35, np.arange(300) % 2), tissue(3, 0.6)]
    for number, (counts, cells) in enumerate(parts):
        write_region(f"run/region_{number}", counts.iloc[:, :: -1 if number else 1], cells)
    cli("annotate", "reference.h5ad", "run", "--labels", "cell_type", "--out", "out")
    cells, samples = (pd.read_csv(f"out/{name}.tsv", sep="\t") for name in ("cells", "samples"))
    assert (cells["best_label"] == [f"type {kind}" for _, own in parts for kind in own["kind"]]).mean() > 0.98
    assert cells["cell"].is_unique
    assert samples["sample"].tolist() == ["region_0", "region_1", "region_2"] == list(cells["sample"].unique())
    assert samples.loc[1, ["cells: type 0", "cells: type 1"]].sum() > 295
    assert samples["problems"].isna().all()
    assert pd.read_csv("out/cell_groups.region_1.csv")["cell_id"].tolist() == list(parts[1][0].index)
    written = anndata.read_h5ad("out/cells.h5ad")
    assert (written.X.toarray() == np.vstack([counts for counts, _ in parts])).all()
    assert np.allclose(written.obsm["spatial"], np.vstack([own[["x", "y"]] for _, own in parts]))
    assert annotate([f"run/region_{number}" for number in range(3)]).cells["best_label"].tolist() == list(
        cells["best_label"]
    )


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        (lambda counts: counts // 12, "median cell has"),
        (lambda counts: counts.assign(gene3=0), "gene3 had almost no counts"),
        (
            lambda counts: counts.set_axis(np.roll(counts.columns, 1), axis=1)[counts.columns[np.r_[-1, :29]]],
            "cannot be annotated",
        ),
    ],
)
def test_a_sample_that_went_wrong_is_flagged_and_spoils_no_other(fault, said):
    parts = [tissue(seed) for seed in range(3)]
    frames = [parts[0][0], parts[1][0], fault(parts[2][0])]
    result = annotate([annotated(frame.to_numpy(), list(frame)) for frame in frames])
    assert [bool(one.problems) for one in result.report.samples] == [False, False, True]
    assert said in str(result.report.warnings)
    good = result.cells["best_label"][:600].to_numpy(str)
    assert np.mean(good == [f"type {kind}" for _, own in parts[:2] for kind in own["kind"]]) > 0.98


def two_sections(column, shuffled):
    """Each type lies in a stripe, and in another stripe in the second section."""
    parts = [tissue(seed, 0.035, cells=1500) for seed in (1, 2)]
    cells = pd.concat([own.assign(**{column: f"s{number}"}) for number, (_, own) in enumerate(parts)])
    data = annotated(
        np.vstack([counts for counts, _ in parts]), **{name: own.to_numpy() for name, own in cells.items()}
    )
    data.obs["passed"] = np.random.default_rng(0).random(3000) < 0.5
    return data[np.random.default_rng(0).permutation(3000) if shuffled else slice(None)].copy()


@pytest.mark.parametrize(("column", "shuffled"), [("Slide_ID", True), ("animal", False), ("animal", True)])
def test_sections_are_found_by_overlap_and_types_and_flags_are_none(column, shuffled):
    data = two_sections(column, shuffled)
    found, joined = annotate(data), annotate(data, sections="none", samples="none")
    assert (found.report.sections, joined.report.sections) == ([column], [])
    assert found.cells.equals(annotate(data, sections=column).cells)
    assert not found.cells["confidence"].equals(joined.cells["confidence"])
    assert [one.sample for one in found.report.samples] == ["s0", "s1"]


def test_fields_are_sections_only_if_they_overlap():
    counts, cells = tissue(cells=600)
    fov = (cells["y"] // 250).to_numpy(int)
    tiled, stacked = (
        annotated(counts.to_numpy(), x=cells["x"].to_numpy(), y=y.to_numpy(), fov=fov)
        for y in (cells["y"], cells["y"] % 250)
    )
    assert [genepanel.inspect(data).sections for data in (tiled, stacked)] == [[], ["fov"]]
    assert genepanel.inspect(stacked).sample_column is None


def test_each_decision_is_shown_and_can_be_overruled(cli):
    counts, cells = tissue()
    columns = {
        "Barcode": list(counts.index),
        "row_id": np.arange(300),
        "umap_x": 0.5,
        "umap_y": 0.5,
        "a": 1.0,
        "b": 2.0,
    }
    data = annotated(
        counts.to_numpy(), **columns, PosX=cells["x"].to_numpy(), PosY=cells["y"].to_numpy(), day=np.arange(300) % 2
    )
    data.obs_names = list(map(str, range(300)))
    data.write_h5ad("cells.h5ad")
    found = json.loads(cli("inspect", "cells.h5ad", "--json").stdout)
    assert (found["cell_id"], found["coordinates"], found["sections"]) == ("Barcode", ["PosX", "PosY"], [])
    assert annotate("cells.h5ad").cells["cell"].tolist() == list(counts.index)
    given = annotate("cells.h5ad", cell_id="row_id", coordinates="none", samples="day")
    assert (given.cells["cell"][1], given.report.coordinates, len(given.report.samples)) == ("1", False, 2)
    assert "a, b" in cli("inspect", "cells.h5ad", "--coordinates", "a,b").stdout


def test_repeated_ids_are_made_unique_with_a_note():
    data = annotated(tissue()[0].to_numpy())
    data.obs_names = [f"c{number % 299}" for number in range(300)]
    result = annotate(data, out="out")
    assert result.cells[["cell", "cell_id"]].iloc[-1].tolist() == ["c0#2", "c0"]
    assert "1 cell ID" in str(result.report.notes)
    assert pd.read_csv("out/cell_groups.csv")["cell_id"].iloc[-1] == "c0"


def baysor(counts, cells):
    counts.T.rename_axis("gene").to_csv("in/seg_counts.tsv", sep="\t")
    cells.assign(area=1.5).sample(frac=1, random_state=0).to_csv("in/seg_cell_stats.csv")
    pd.concat([cells, cells]).sort_index().to_csv("in/seg_molecules.csv")


def proseg(counts, cells):
    with gzip.open("in/counts.mtx.gz", "wb") as file:
        mmwrite(file, sparse.coo_matrix(counts.to_numpy(float)))
    pd.DataFrame({"gene": counts.columns, "total_count": 1}).to_parquet("in/gene-metadata.parquet")
    table = {
        "cell": range(300),
        "original_cell_id": cells.index,
        "centroid_x": cells["x"].to_numpy(),
        "centroid_y": cells["y"].to_numpy(),
    }
    pd.DataFrame(table).to_parquet("in/cell-metadata.parquet")


def parquet(counts, cells):
    counts.to_parquet("in/cell_by_gene.parquet")
    cells.rename(columns={"x": "Center X", "y": "Center Y"})[::-1].to_parquet("in/where_they_are.parquet")


def atomx(counts, cells):
    """Two slides, whose counts repeat each pair of fov and cell_ID."""
    numbers = pd.DataFrame({"fov": 1, "cell_ID": np.arange(300) % 150 + 1}, cells.index)
    pd.concat([numbers, counts], axis=1).to_csv("in/run_exprMat_file.csv", index=False)
    places = cells[["x", "y"]].set_axis(["CenterX_global_px", "CenterY_global_px"], axis=1)
    pd.concat([numbers, places], axis=1).assign(slide_ID=np.arange(300) // 150, cell=cells.index).to_csv(
        "in/run_metadata_file.csv", index=False
    )


@pytest.mark.parametrize("write", [baysor, proseg, parquet, atomx])
def test_the_output_of_a_tool_is_read_with_its_ids_and_coordinates(write):
    counts, cells = tissue()
    Path("in").mkdir()
    write(counts, cells)
    result = annotate("in", out="out")
    assert right(result, cells) > 0.98
    assert pd.read_csv("out/cell_groups.csv")["cell_id"].tolist() == list(cells.index)
    assert np.allclose(anndata.read_h5ad("out/cells.h5ad").obsm["spatial"], cells[["x", "y"]])


def test_of_two_segmentations_the_one_that_was_read_is_named():
    write_region("in", *tissue(1))
    write_region("in/cellpose", *tissue(2, cells=100))
    report = annotate("in").report
    assert report.input.samples == 300
    assert "read cell_by_gene.csv. The folder also holds cellpose/cell_by_gene.csv" in str(report.notes)


def encodings(path):
    found = set()
    with h5py.File(path) as root:
        root.visititems(lambda _, node: found.add(node.attrs.get("encoding-type", "array")))
    return found


@pytest.mark.parametrize("command", ["annotate", "impute"])
def test_an_h5ad_has_plain_encodings_and_nothing_stale(command):
    data = annotated(tissue()[0].to_numpy(), **{"CD45/CD3 ratio": 0.5, "predicted_confidence": 1.0})
    data.obs["note"] = pd.array(["a", None] * 150, "string")
    data.obs["group"] = pd.Categorical(pd.array(["a", "b"] * 150, "string"))
    data.obs["area"] = pd.array([1.5, None] * 150, "Float64")
    data.obsm["table"] = pd.DataFrame({"a/b": pd.array(["x"] * 300, "string")}, data.obs_names)
    data.uns |= {"log1p": {"base": None}, "predicted_label_colors": ["red"], "mine": {"kept": 1, "empty": None}}
    if command == "annotate":
        assert "CD45/CD3 ratio is called CD45_CD3 ratio" in str(annotate(data, out="out").report.notes)
    else:
        genepanel.impute(select(REFERENCE, k=6, labels="cell_type", report=True), data, out="cells.h5ad")
    path = "out/cells.h5ad" if command == "annotate" else "cells.h5ad"
    assert encodings(path) <= PLAIN
    written = anndata.read_h5ad(path)
    assert written.obs[["CD45_CD3 ratio", "note", "group", "area"]].iloc[0].tolist() == [0.5, "a", "a", 1.5]
    assert set(written.uns) - {"genepanel_impute"} == {"mine"}
    assert "predicted_confidence" not in written.obs


NCBI = "#tax_id\tGeneID\tSymbol\tSynonyms\tdbXrefs\ttype_of_gene\n" + "".join(
    f"9606\t{number}\t{symbol}\t{aliases}\t{f'Ensembl:ENSG{id:011}' if id else '-'}\t{kind}\n"
    for number, (symbol, aliases, id, kind) in enumerate(
        [
            ("INNER", "-", 1, "protein-coding"),
            ("OUTER", "OUT", 1, "protein-coding"),
            ("MS4A1", "CD20|LINC9", 2, "protein-coding"),
            ("CD20", "-", 0, "unknown"),
            ("LINC9", "-", 3, "ncRNA"),
        ]
    )
)


def test_the_right_gene_is_ordered():
    Path("genes.tsv").write_text(NCBI)
    listed(
        "vendor.csv",
        ["symbol,id", *(f"{name},ENSG{id:011}" for name, id in (("OUTER", 1), ("MS4A1", 2), ("LINC9", 3)))],
    )
    for more in ({}, {"candidates": "vendor.csv"}):
        messages = Messages()
        genes = genepanel.export(["OUT", "INNER", "CD20", "LINC9"], annotation="genes.tsv", messages=messages, **more)
        assert genes.split() == ["OUTER", "INNER", "MS4A1", "LINC9"]
        assert "also an alias of the protein-coding gene MS4A1" in str(messages.warnings)
    data = annotated(planted_counts(genes=12).X.toarray(), ["INNER", "OUTER", *(f"G{j}" for j in range(10))])
    data.var["gene_ids"] = [f"ENSG{id:011}" for id in (1, 1, *range(10, 20))]
    run = select(data, k=2, include=["OUTER", "INNER"], annotation="genes.tsv", report=True)
    assert genepanel.export(run, "xenium").splitlines()[1:] == [
        f"{name},ENSG00000000001,,forced" for name in ("OUTER", "INNER")
    ]


def test_a_gtf_may_have_spaces_and_backslashes():
    attributes = r'  gene_id "ENSG00000000007"; gene_name "ABC1"; gene_synonym "x\y"; note "a \"b\" c";'
    Path("genes.gtf").write_text(f"1\ts\texon\t1\t700\t.\t+\t.\t{attributes}\n")
    assert genepanel.export(["ABC1"], ids=True, annotation="genes.gtf") == "ENSG00000000007\n"


@pytest.mark.parametrize("by_id", [False, True])
def test_a_measurement_of_another_species_is_announced(by_id):
    reference, data = REFERENCE.copy(), annotated(tissue()[0].to_numpy())
    reference.var_names = data.var_names = [name.upper() for name in reference.var_names]
    assert "seems to have" not in str(annotate(data, reference).report.warnings)
    if by_id:
        reference.var["gene_ids"], data.var["gene_ids"] = (
            [f"{prefix}{j:011}" for j in range(30)] for prefix in ("ENSG", "ENSMUSG")
        )
    else:
        data.var_names = [name.capitalize() for name in data.var_names]
    assert "seems to have mouse genes" in str(annotate(data, reference).report.warnings)


def test_a_partial_transcriptome_in_the_xenium_archive_is_announced():
    reference, messages = REFERENCE.copy(), Messages()
    reference.var["gene_ids"] = [f"ENSG{j:011}" for j in range(30)]
    genepanel.export(reference, "xenium-reference", labels="cell_type", out="reference.zip", messages=messages)
    assert "only 30 genes" in str(messages.warnings)


def test_samples_of_other_panels_and_repeats_are_refused():
    counts, cells = tissue()
    write_region("a", counts, cells)
    write_region("b", counts.add_prefix("other"), cells)
    for measured, said in ((["a", "b"], "share only 0 genes"), (["a", "a/../a"], "given twice")):
        with pytest.raises(GenepanelError, match=said):
            annotate(measured)


@pytest.fixture
def case(shared):
    def run(name, measured, reference=None, **options):
        folder = shared / "cases/measured" / name
        result = annotate(
            folder / measured, reference or folder / "reference.h5ad", out=Path(measured).name + "-out", **options
        )
        truth = pd.read_csv(folder / "truth.csv").iloc[:, -1] if (folder / "truth.csv").exists() else None
        return result, None if truth is None else np.mean(result.cells["best_label"].to_numpy(str) == truth)

    return run


@pytest.mark.parametrize(
    ("name", "measured", "first", "samples"),
    [
        ("baysor-loom", "segmentation_counts.loom", "CR1a2b3c4d5-1", 1),
        ("proseg-mtx", "proseg", "aaaaaaaa-1", 1),
        ("visium-hd", "binned_outputs/square_008um", "s_008um_00000_00000-1", 1),
        ("xenium-two-regions", "run", "aaaaaaaa-1", 2),
        ("cosmx-two-slides", "flat", "c_1_1_1", 2),
        ("explorer-row-numbers", "measured.h5ad", "aaaaaaaa-1", 1),
        ("slash-in-cell-column", "flat", "c_1_1_1", 1),
        ("vpt-beside-original", "region/analysis_outputs", "2667026400001100001", 1),
    ],
)
def test_public_cases_keep_their_cells(case, name, measured, first, samples):
    result, share = case(name, measured)
    out = Path(measured).name + "-out"
    assert (result.report.coordinates, len(result.report.samples)) == (True, samples)
    assert share > 0.95 if share is not None else result.report.mean_confidence > 0.9
    assert result.cells["cell"].is_unique
    assert pd.read_csv(f"{out}/cell_groups.csv", dtype=str)["cell_id"][0] == first
    assert encodings(f"{out}/cells.h5ad") <= PLAIN


def test_other_public_cases(case, shared):
    pbmc = shared / "benchmark/data/pbmc3k.train.h5ad"
    assert not case("5k-250-counts", "outs", pbmc)[0].report.failed_probes
    assert case("5k-100-counts", "outs", pbmc, force=True)[1] > 0.75
    assert case("stock-panel-500", "outs", force=True)[1] > 0.95
    assert "mouse genes" in str(case("human-reference-mouse-tissue", "outs", force=True)[0].report.warnings)
    first, second = (
        case("sections-not-kept-apart", f"by_{name}.h5ad")[0] for name in ("section", "brain_section_label")
    )
    assert first.cells.equals(second.cells)
    assert first.report.sections
    efficiency = case("cosmx-targets", "flat")[0].probes.set_index("gene")["efficiency"]
    assert efficiency[["TPSAB1/2", "EIF5A/L1"]].tolist() == pytest.approx([efficiency.median()] * 2, abs=0.15)

    folder = shared / "cases/measured"
    add_on = select(
        folder / "cosmx-targets/reference.h5ad", k=30, labels="cell_type", stock=folder / "cosmx-targets/stock.txt"
    )
    assert not {"FCGR3A", "FCGR3B", "HLA-DQB1", "HLA-DQB2", "XCL1", "XCL2"} & set(add_on.panel)
    ncbi, gtf = folder / "ncbi-shared-id", folder / "gtf-dialects"
    assert "RABGAP1,ENSG00000011454" in genepanel.export(
        ncbi / "genes.txt", "xenium", annotation=ncbi / "gene_info.tsv"
    )
    assert len({genepanel.export(gtf / "genes.txt", "xenium", annotation=path) for path in gtf.glob("*.gtf")}) == 1


@pytest.mark.parametrize("style", [{"sep": ";", "decimal": ","}, {"sep": "\t", "encoding": "utf-16"}])
def test_a_table_of_cells_may_be_saved_by_a_spreadsheet(style):
    counts, cells = tissue()
    write_region("in", counts, cells)
    text = cells.to_csv(**{name: value for name, value in style.items() if name != "encoding"})
    Path("in/cell_metadata.csv").write_text(f"My cells\n\n{text}{style['sep'] * 3}\n", style.get("encoding"))
    annotate("in", out="out")
    assert np.allclose(anndata.read_h5ad("out/cells.h5ad").obsm["spatial"], cells[["x", "y"]])
