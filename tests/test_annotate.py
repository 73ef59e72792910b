import gzip
import json
import shlex
import shutil
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import torch
from planted import annotated, evaluate, planted_counts
from pretend_gpu import PretendGpu
from scipy import sparse

import genepanel
from genepanel import compute
from genepanel.data import matrix
from genepanel.genes.features import Genes
from genepanel.genes.matching import GeneIndex
from genepanel.readers.coordinates import find_coordinates

GENES = [f"gene{j}" for j in range(24)]
pytestmark = pytest.mark.filterwarnings("ignore::genepanel.GenepanelWarning")


@pytest.fixture(scope="module")
def reference():
    return planted_counts(cells=600, types=6, donors=None)


@pytest.fixture(scope="module")
def run(reference, tmp_path_factory):
    folder = tmp_path_factory.mktemp("annotate")
    reference.write_h5ad(folder / "cells.h5ad")
    evaluate(folder / "cells.h5ad", GENES[:18], labels="cell_type", out=folder / "run")
    return folder / "run"


def tissue(kind=None, depth=0.3, cells=900, seed=0):
    """Another platform: an efficiency for each gene, a size for each cell, and some background."""
    random = np.random.default_rng(seed)
    kind = np.arange(cells) % 6 if kind is None else kind
    rates = np.tile(np.random.default_rng(0).uniform(1, 4, 60)[:24], (len(kind), 1))
    rates[:, :18] = np.where(np.arange(18) // 3 == kind[:, None], 20, 0.2)
    rates *= depth * random.lognormal(0, 0.5, 24) * random.lognormal(0, 0.3, (len(kind), 1))
    return annotated(random.poisson(rates + 0.03), GENES, truth=[f"type {t}" for t in kind])


def annotate(reference, measured, **options):
    return genepanel.annotate(reference, measured, labels="cell_type", **options)


def right(result, measured, column="best_label"):
    return result.cells[column].to_numpy(str) == measured.obs["truth"].to_numpy(str)


def test_a_gpu_does_the_matrix_products_and_gives_the_same_labels(reference, monkeypatch, request):
    measured = tissue()
    measured.obs["sample"] = np.repeat(["first", "second"], 450)
    measured.obsm["spatial"] = np.random.default_rng(0).random((900, 2))
    expected = annotate(reference, measured, samples="sample", device="cpu", threads=1).cells
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    request.addfinalizer(compute.resolve_device.cache_clear)
    with PretendGpu() as gpu:
        found = annotate(reference, measured, samples="sample", device="mps").cells
    assert gpu.products > 50
    pd.testing.assert_frame_equal(found, expected, atol=1e-4)


def test_the_folder_and_the_page(cli, run, monkeypatch):
    monkeypatch.setattr(matrix, "BLOCK_VALUES", 5000)
    measured = tissue()
    measured.X[5] = 0
    table = measured.to_df().assign(GFP=1, x=np.arange(900) % 30 + 0.5, y=np.arange(900) // 30 + 0.5)[::-1]
    table.to_csv("tissue.csv")
    assert cli("annotate", run, "tissue.csv", "--out", "out").stdout == "out\n"
    cells, probes = (pd.read_csv(f"out/{name}.tsv", sep="\t") for name in ("cells", "probes"))
    assert list(cells) == ["cell", "predicted_label", "best_label", "confidence", "population", "sample"]
    assert list(cells["cell"]) == list(table.index)
    assert (cells["best_label"] == measured.obs["truth"].to_numpy()[::-1]).mean() > 0.98
    empty = cells.set_index("cell").loc["cell5"]
    assert (empty["predicted_label"], empty["best_label"][:4]) == ("unassigned", "type")
    assert empty["confidence"] < 0.2 < 0.9 < cells["confidence"].mean()
    assert list(probes)[:4] == ["gene", "efficiency", "background", "verdict"]
    assert list(probes["verdict"]) == ["ok"] * 18 + ["not tested"] * 6 + ["not in the reference"]

    saved, report = anndata.read_h5ad("out/cells.h5ad"), json.loads(Path("out/report.json").read_text())
    np.testing.assert_array_equal(saved.X.toarray(), table[[*GENES, "GFP"]])
    np.testing.assert_array_equal(saved.obsm["spatial"], table[["x", "y"]])
    assert list(saved.obs["predicted_label"]) == list(cells["predicted_label"])
    assert pd.read_csv("out/cell_groups.csv").to_dict("list") == {
        "cell_id": list(cells["cell"]),
        "group": list(cells["predicted_label"]),
    }
    assert sorted(report["files"]) == sorted(path.name for path in Path("out").iterdir())
    page = Path("out/report.html").read_text()
    assert all(title in page for title in ('id="map"', "Confidence", "Markers of each type", 'id="verdicts"'))

    imputed = genepanel.impute(run, "tissue.csv").obs
    assert list(imputed["predicted_label"]) == list(cells["best_label"])
    assert list(imputed["unassigned"]) == list(cells["predicted_label"] == "unassigned")


def test_efficiency_and_background_are_recovered(reference):
    random, kind = np.random.default_rng(0), np.arange(3000) % 6
    efficiency, background = random.uniform(0.1, 1, 18), random.uniform(0, 0.5, 18)
    means = reference[:, :18].to_df().groupby(reference.obs["cell_type"].to_numpy()).mean().to_numpy()
    probes = annotate(reference, annotated(random.poisson(means[kind] * efficiency + background), GENES[:18])).probes
    np.testing.assert_allclose(probes["efficiency"], efficiency, rtol=0.1)
    np.testing.assert_allclose(probes["background"], background, atol=0.07)


def test_confidence_follows_how_often_labels_are_right(reference):
    measured = tissue(depth=0.05, cells=3000)
    result = annotate(reference, measured)
    correct, confidence = right(result, measured), result.cells["confidence"].to_numpy()
    assert 0.5 < correct.mean() < 0.92
    assert confidence.mean() == pytest.approx(correct.mean(), abs=0.15)
    assert (
        correct[confidence > np.median(confidence)].mean() > correct[confidence <= np.median(confidence)].mean() + 0.1
    )


@pytest.mark.parametrize("types", [[2], [1, 4], [0, 0, 0, 0, 3]])
def test_absent_types_are_not_invented(reference, types):
    measured = tissue(np.resize(types, 600))
    result = annotate(reference, measured)
    assert right(result, measured, "predicted_label").mean() > 0.95
    assert not result.report.failed_probes


def test_cells_of_a_type_that_the_reference_lacks_are_unassigned(reference):
    measured = tissue()
    annotate(reference[reference.obs["cell_type"] != "type 2", np.arange(60) != 8].copy(), measured, out="out")
    cells, populations = (pd.read_csv(f"out/{name}.tsv", sep="\t") for name in ("cells", "populations"))
    assert list(populations) == ["population", "cells", "nearest_type", "top_genes"]
    assert set(populations["top_genes"][0].split(",")) == {"gene6", "gene7", "gene8"}  # the reference lacks the last
    assert list(populations["cells"]) == list(cells["population"].value_counts())
    assert "gene8" in Path("out/report.html").read_text().partition('id="populations"')[2].partition("</table>")[0]
    unassigned = (cells["predicted_label"] == "unassigned").groupby(measured.obs["truth"].to_numpy() == "type 2").mean()
    assert unassigned[False] < 0.05 < 0.8 < unassigned[True]
    assert pd.read_csv("out/probes.tsv", sep="\t").set_index("gene")["highest_in_tissue"]["gene6"] == "population 1"


@pytest.mark.parametrize("fault", ["shifted", "shuffled", "noise"])
def test_counts_that_are_not_of_these_genes_are_refused(run, fault):
    measured, random = tissue(), np.random.default_rng(0)
    faults = {
        "shifted": np.roll(measured.X, 1, 1),
        "shuffled": random.permuted(measured.X, axis=0),
        "noise": random.poisson(2, measured.shape).astype(np.float32),
    }
    measured.X = faults[fault]
    with pytest.raises(
        genepanel.GenepanelError, match="of the next column" if fault == "shifted" else "not co-expressed"
    ):
        genepanel.annotate(run, measured)
    assert genepanel.impute(run, measured).obs["unassigned"].all()


def test_failed_probes_are_named_left_out_and_replaced(cli, run):
    measured, random = tissue(), np.random.default_rng(1)
    measured.X[:, 0], measured.X[:, 4] = random.poisson(0.05, 900), random.permutation(measured.X[:, 4])
    measured.X[:, 8], measured.X[:, 10] = 0, 3 * measured.X[:, 16]
    measured.write_h5ad("tissue.h5ad")
    said = cli("annotate", run, "tissue.h5ad", "--out", "out").stderr
    verdicts = pd.read_csv("out/probes.tsv", sep="\t").set_index("gene")["verdict"][:18]
    assert verdicts.pop("gene10") == "differs from the reference"
    verdicts = verdicts[verdicts != "ok"]
    assert list(verdicts.index) == ["gene0", "gene4", "gene8"]
    assert list(verdicts) == ["only background", "does not follow the cell types", "no counts"]
    without = genepanel.annotate(run, measured[:, ~measured.var_names.isin(verdicts.index)].copy())
    assert list(pd.read_csv("out/cells.tsv", sep="\t")["best_label"]) == list(without.cells["best_label"])
    command = shlex.split(said.partition("To replace them: genepanel")[2].splitlines()[0])
    assert "gene10" not in command
    assert not set(cli(*command, "--out", "mended").stdout.split()) & set(verdicts.index)


def test_neighbours_help_within_a_field_and_spare_scattered_cells(reference):
    random, row = np.random.default_rng(0), np.arange(3200) % 1600
    field, x, y = np.arange(3200) // 1600, row % 40 + 0.5, row // 40 + 0.5
    kind = np.where(random.random(3200) < 0.05, 5, (y // 8 + 2 * field) % 5).astype(int)
    measured = tissue(kind, depth=0.04)
    without = right(annotate(reference, measured), measured)
    measured.obs = measured.obs.assign(x=x, y=y, fov=field)
    result = annotate(reference, measured)
    assert result.report.sections == ["fov"]
    assert right(result, measured).mean() > without.mean() + 0.05
    clear = (kind == 5) & (measured.X[:, 15:18].sum(1) >= 3)
    assert right(result, measured)[clear].mean() > 0.95


def test_probes_are_matched_once_and_may_cover_several_genes():
    def matched(measured, known):
        genes = [
            Genes(np.array(names.split(), object), np.full(len(names.split()), "", object))
            for names in (measured, known)
        ]
        found = GeneIndex(genes[1], "").match_probes(genes[0])
        return {genes[0].names[column]: " ".join(genes[1].names[rows]) for column, rows in found.items()}

    assert matched("Dl ACT5C", "dl Dl Act5C") == {"Dl": "Dl", "ACT5C": "Act5C"}
    assert matched("DL", "dl Dl") == {}
    assert matched(
        "Lyz1/2 Tuba1a/b/c CCL3/L1 IFNA4/10 TPSAB1/B2", "Lyz1 Lyz2 Tuba1a Tuba1c CCL3 CCL3L1 IFNA10 TPSB2"
    ) == {
        "Lyz1/2": "Lyz1 Lyz2",
        "Tuba1a/b/c": "Tuba1a Tuba1c",
        "CCL3/L1": "CCL3 CCL3L1",
        "IFNA4/10": "IFNA10",
        "TPSAB1/B2": "TPSB2",
    }


def test_a_gene_in_another_case_never_gets_its_namesakes_counts(reference):
    flies = reference.copy()
    flies.var_names = ["dl", "Dl", *reference.var_names[2:]]
    flies.write_h5ad("flies.h5ad")
    evaluate("flies.h5ad", list(flies.var_names[:18]), labels="cell_type", out="run")
    measured = tissue()[:, 1:].copy()
    measured.var_names = ["Dl", *GENES[2:]]
    assert list(genepanel.impute("run", measured).var.loc[["dl", "Dl"], "measured"]) == [False, True]


def write_vendor(vendor, measured, places):
    """A folder as the instrument leaves it, with its table of cells in another order."""
    folder, counts = Path(vendor), measured.to_df().astype(int)
    folder.mkdir()
    if vendor == "merscope":
        names = [str(112824700230101249000 + number) for number in range(len(counts))]
        counts.set_axis(pd.Index(names, name="cell")).assign(**{"Blank-1": 0}).to_csv(folder / "cell_by_gene.csv")
        cells = pd.DataFrame({"EntityID": names, "fov": np.nan, "center_x": places[:, 0], "center_y": places[:, 1]})
        cells[::-1].to_csv(folder / "cell_metadata.csv", index=False)
    elif vendor == "cosmx":
        keys = pd.DataFrame({"fov": np.arange(len(counts)) // 100 + 1, "cell_ID": np.arange(len(counts)) % 100 + 1})
        pd.concat([keys, counts.reset_index(drop=True)], axis=1).to_csv(folder / "S1_exprMat_file.csv.gz", index=False)
        cells = keys.assign(CenterX_global_px=places[:, 0], CenterY_global_px=places[:, 1])
        cells.insert(1, "cell_id", [f"c_1_{fov}_{cell}" for fov, cell in keys.to_numpy()])
        cells[::-1].to_csv(folder / "S1_metadata_file.csv.gz", index=False)
    else:
        stored = sparse.csr_matrix(counts)
        parts = {"data": stored.data, "indices": stored.indices, "indptr": stored.indptr, "shape": stored.shape[::-1]}
        texts = {
            "barcodes": counts.index,
            "features/id": GENES,
            "features/name": GENES,
            "features/feature_type": ["Gene Expression"] * 24,
        }
        with h5py.File(folder / "cell_feature_matrix.h5", "w") as root:
            for name, values in (parts | {name: np.array(text, "S") for name, text in texts.items()}).items():
                root[f"matrix/{name}"] = values
        cells = pd.DataFrame({"cell_id": counts.index, "x_centroid": places[:, 0], "y_centroid": places[:, 1]})[::-1]
        cells.to_parquet(folder / "cells.parquet") if "parquet" in vendor else cells.to_csv(
            folder / "cells.csv.gz", index=False
        )
    return folder


@pytest.mark.parametrize("vendor", ["xenium", "xenium-parquet", "merscope", "cosmx"])
def test_a_vendors_folder_is_taken_as_it_is(run, vendor):
    measured, places = tissue(cells=300), np.random.default_rng(0).integers(9000, size=(300, 2))
    folder = write_vendor(vendor, measured, places)
    assert (genepanel.inspect(folder).genes, genepanel.inspect(folder).total) == (24, measured.X.sum())
    result = genepanel.annotate(run, folder)
    assert result.report.coordinates
    assert right(result, measured).mean() > 0.97
    np.testing.assert_array_equal(genepanel.impute(run, folder).obsm["spatial"], places)


@pytest.mark.parametrize("vendor", ["xenium", "merscope", "cosmx", "newer cosmx"])
def test_real_folders_have_a_place_for_every_cell(shared, vendor):
    from genepanel.messages import Messages
    from genepanel.options import ReadOptions
    from genepanel.readers.load import load_reference

    source, options = shared / "formats/spatial" / vendor.split()[-1], ReadOptions()
    if vendor == "newer cosmx":
        source = Path(shutil.copy(next(source.glob("*exprMat*")), "counts.csv"))
        Path("cells.csv.gz").write_bytes(
            gzip.compress((shared / "formats/spatial/cosmx_atomx_metadata_file.csv").read_bytes())
        )
        options = ReadOptions(metadata=Path("cells.csv.gz"))
    messages = Messages()
    places = find_coordinates(load_reference(source, options, messages).samples, {})[1]
    assert np.isfinite(places).all()
    assert not messages.warnings


@pytest.mark.parametrize("command", ["impute", "annotate"])
def test_force_never_costs_the_input_or_a_file_that_the_user_changed(cli, run, command):
    tissue(cells=120).write_h5ad("tissue.h5ad")
    out, ours = ("ours.h5ad", Path("ours.h5ad")) if command == "impute" else ("out", Path("out/cells.h5ad"))
    cli(command, run, "tissue.h5ad", "--out", out)
    cli(command, run, "tissue.h5ad", "--out", out, "--force")
    assert "an input of this command" in cli(command, run, ours, "--out", out, "--force", status=1).stderr
    if command == "impute":
        anndata.read_h5ad(ours).write_h5ad("saved.h5ad")
        for theirs in ("saved.h5ad", shutil.copy(ours, "copied.h5ad")):
            cli(command, run, "tissue.h5ad", "--out", theirs, "--force", status=1)
    with h5py.File(ours, "r+") as root:
        root["obs/confidence"][0] = 0.123
    before = ours.read_bytes()
    cli(command, run, "tissue.h5ad", "--out", out, "--force", status=1)
    assert ours.read_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        ("cells.h5ad tissue.h5ad", 2, "with --labels"),
        ("RUN tissue.h5ad --labels donor", 2, "has its types already"),
        ("RUN logs.h5ad", 1, "needs raw counts"),
        ("RUN mouse.h5ad", 1, "check the species"),
        ("RUN empty.h5ad", 1, "no cell has counts"),
    ],
)
def test_what_is_refused(cli, reference, run, arguments, status, said):
    counts = tissue(cells=60).X
    reference.write_h5ad("cells.h5ad")
    for name, values in {"tissue": counts, "logs": np.log1p(counts), "empty": 0 * counts}.items():
        annotated(values, GENES).write_h5ad(f"{name}.h5ad")
    annotated(counts, [f"Gm{j}" for j in range(24)]).write_h5ad("mouse.h5ad")
    words = [run if word == "RUN" else word for word in arguments.split()]
    assert said in cli("annotate", *words, "--out", "out", status=status).stderr
    assert not Path("out").exists()


def test_a_reference_of_logs_and_a_handful_of_cells_will_do(reference):
    logs, measured = reference.copy(), tissue(cells=12)
    logs.X = np.log1p(logs.X.toarray() * 1.1)
    assert right(annotate(logs, measured), measured).all()


def test_a_run_and_annotated_cells_never_replace_each_other(cli, run):
    shutil.copytree(run, "run")
    tissue(cells=120).write_h5ad("tissue.h5ad")
    cli("annotate", "run", "tissue.h5ad", "--out", "out")
    for command, said in {
        "annotate run tissue.h5ad --out run": "an input",
        "select tissue.h5ad --k 3 --out out": "another command",
        "annotate out/cells.h5ad tissue.h5ad --labels best_label --out out": "an input",
    }.items():
        assert said in cli(*command.split(), "--force", status=1).stderr
    assert Path("run/model.h5").exists()
    assert Path("out/cells.h5ad").exists()


def test_a_table_as_a_spreadsheet_saves_it_keeps_its_names_and_places(run):
    table = tissue(cells=60).to_df().astype(int).rename_axis("cell").reset_index()
    table = table.assign(x=np.arange(60) * 100.25, y=np.arange(60) % 7 + 0.5)
    table[table.columns[::-1]].to_csv("tissue.csv", sep=";", decimal=",", index=False)
    genepanel.annotate(run, "tissue.csv", out="out")
    saved = anndata.read_h5ad("out/cells.h5ad")
    assert list(saved.obs_names) == list(table["cell"])
    np.testing.assert_array_equal(saved.obsm["spatial"], table[["x", "y"]])


def test_one_efficient_probe_among_a_few_makes_no_pure_sample(reference):
    measured = tissue()[:, [0, 3, 6]].copy()
    measured.X[:, 0] = 30 * measured.X[:, 0] + 20
    result = annotate(reference, measured)
    assert result.cells["confidence"].mean() < right(result, measured).mean() + 0.25


def test_a_marker_with_background_costs_its_type_no_cells(reference):
    measured = tissue(depth=0.5)
    measured.X[:, 0] += np.random.default_rng(0).poisson(2, 900)
    assert right(annotate(reference, measured), measured, "predicted_label").mean() > 0.95


def test_a_probe_is_blamed_only_on_evidence_and_then_promises_no_accuracy(run):
    measured = tissue()
    assert not genepanel.annotate(run, measured[:2].copy()).report.failed_probes
    measured.X[:, 8] = 0
    assert list(genepanel.impute(run, measured).var["correlation"].dropna().index[7:9]) == ["gene7", "gene9"]


def test_a_whole_transcriptome_is_typed_by_its_informative_genes(shared):
    stem = shared / "benchmark/tissue/cortex_seqfishplus"
    reference, measured = (anndata.read_h5ad(f"{stem}.{side}.h5ad") for side in ("reference", "tissue"))
    cells, truth = annotate(reference, measured).cells, measured.obs["cell_type"].to_numpy(str)
    correct = (cells["best_label"].to_numpy(str) == truth)[truth != "nan"]
    assert correct.mean() > 0.6
    assert cells["confidence"].mean() < correct.mean() + 0.1


def test_a_run_stores_all_that_its_reference_would_give(reference, run):
    measured = tissue(depth=0.1)[:, :18].copy()
    stored, direct = genepanel.annotate(run, measured), annotate(reference, measured)
    pd.testing.assert_frame_equal(stored.cells, direct.cells, atol=1e-3)


def test_negative_probes_show_which_probe_is_only_background(run):
    measured, random = tissue(cells=2000), np.random.default_rng(0)
    measured.X[:, 0] = random.permutation(measured.X[:, 0])
    level = measured.X[:, 0].mean()
    controls = {f"NegControlProbe_{n}": random.poisson(level, 2000) for n in range(3)}
    controls |= {f"Blank-{n}": np.zeros(2000) for n in range(9)}
    result = genepanel.annotate(run, anndata.AnnData(measured.to_df().assign(**controls).astype("float32")))
    assert result.report.negative_counts == pytest.approx(level, rel=0.1)
    assert result.probes["verdict"][0] == "only background"
    assert genepanel.annotate(run, measured).probes["verdict"][0] == "does not follow the cell types"


def test_impute_reports_the_efficiencies_of_annotate(run):
    measured = tissue()
    imputed = genepanel.impute(run, measured).var.loc[GENES, "efficiency"]
    np.testing.assert_allclose(imputed, genepanel.annotate(run, measured).probes["efficiency"], rtol=1e-3)
