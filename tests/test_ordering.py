"""From a reference with old names to an order that the vendor accepts."""

import csv
import gzip
import io
import json
import re
import shlex
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scanpy
from planted import listed, planted_counts

import genepanel
from genepanel.errors import GenepanelError, GenepanelWarning
from genepanel.readers.gene_list import read_gene_list

pytestmark = pytest.mark.filterwarnings("ignore::genepanel.errors.GenepanelWarning")
IDS = [f"ENSG{n:011}" for n in range(41)]
WITHOUT_PROBES, PSEUDOGENES, SHORT = (3, 4, 20), (6, 7), (9, 10, 11)


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def cells(names="OLD{}"):
    adata = planted_counts(cells=120, genes=40, donors=0)
    adata.var_names = [names.format(n) for n in range(40)]
    return adata


def write_annotation():
    """Gene n was OLDn, is NEWn, and is known to the vendor as SOLDn. The reference lacks the last."""
    table = {"symbol": "NEW{}", "prev_symbol": "OLD{}", "alias_symbol": "CD{}"}
    frame = pd.DataFrame({column: [form.format(n) for n in range(41)] for column, form in table.items()})
    frame["ensembl_gene_id"], frame["length"] = IDS, [400 if n in SHORT else 2000 for n in range(41)]
    frame["locus_group"] = ["pseudogene" if n in PSEUDOGENES else "protein-coding gene" for n in range(41)]
    frame.to_csv("genes.tsv", sep="\t", index=False)
    human = [f"Homo sapiens,{IDS[n]},SOLD{n}" for n in range(41) if n not in WITHOUT_PROBES]
    mouse = [f"Mus musculus,ENSMUSG{n:011},Old{n}" for n in range(41)]
    listed("vendor.csv", ["Species,Ensembl ID,Gene symbol", *human, *mouse])


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Its annotation and the vendor's list are gone by the time that it is used."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("ordering"))
        write_annotation()
        cells().write_h5ad("cells.h5ad")
        given = {"annotation": "genes.tsv", "candidates": "vendor.csv", "include": ["cd0", "CD40", "NEW40"]}
        genepanel.select("cells.h5ad", 6, labels="cell_type", ignore_missing=True, trials=2, out="run", **given)
        Path("genes.tsv").unlink()
        Path("vendor.csv").unlink()
    return folder / "run"


def test_an_order_has_the_vendors_rows_and_forces_what_was_included(run):
    order = rows(genepanel.export(run, "xenium"))
    numbers = [IDS.index(row["Ensembl ID"]) for row in order]
    assert [row["Gene"] for row in order] == [f"SOLD{n}" for n in numbers]
    assert [n for n, row in zip(numbers, order, strict=True) if row["Force"] == "forced"] == [0, 40]
    assert {5, 8} <= set(numbers)  # the only markers of their types that have probes and are no pseudogenes
    assert (run / "panel.txt").read_text().split() == [*(f"OLD{n}" for n in numbers[:-1]), "CD40"]
    table = rows(genepanel.export(run, "merscope"))
    assert ["short: 400" in row["cautions"] for row in table] == [n in SHORT for n in numbers]
    assert set(numbers) & set(SHORT)


def test_replace_and_evaluate_keep_the_vendors_names_and_force_no_more(run):
    mended = genepanel.replace(run, "NEW5", out="mended")
    genepanel.evaluate("mended", out="again")
    order = rows(genepanel.export("again", "xenium"))
    assert order == rows(genepanel.export(mended, "xenium"))
    assert [row["Gene"] for row in order if row["Force"]] == ["SOLD0", "SOLD40"]
    assert not {IDS[n] for n in (5, *WITHOUT_PROBES, *PSEUDOGENES)} & {row["Ensembl ID"] for row in order}


def test_tissue_measured_under_the_ordered_names_is_understood(run):
    panel, measured = genepanel.export(run).split()[:-1], cells("SOLD{}")
    typed = genepanel.annotate(run, measured[:, panel].copy())
    assert (typed.cells["best_label"].to_numpy() == measured.obs["cell_type"].to_numpy()).mean() > 0.9
    assert typed.report.warnings == []
    assert genepanel.impute(run, measured[:, panel].copy(), drop="CD0").n_vars == 40


def test_the_designers_reference_reads_back_with_scanpy(run, cli):
    cli("export", run, "--format", "xenium-reference", "--out", "reference.zip", "--max-cells", 100)
    zipfile.ZipFile("reference.zip").extractall("unpacked")
    back, types = scanpy.read_10x_mtx("unpacked"), pd.read_csv("unpacked/annotations.csv")
    original = cells()[back.obs_names]
    assert (back.X != original.X).nnz == 0
    assert (list(back.var["gene_ids"]), back.var_names[0], back.var_names[3]) == (IDS[:40], "SOLD0", "NEW3")
    assert types.to_dict("list") == {"barcode": list(back.obs_names), "annotation": list(original.obs["cell_type"])}
    assert set(types["annotation"].value_counts()) == {25}
    cli("export", run, "--format", "xenium-reference", "--out", "reference.zip", "--force")
    shutil.make_archive("theirs", "zip", "unpacked")
    refusal = cli("export", run, "--format", "xenium-reference", "--out", "theirs.zip", "--force", status=1)
    assert "did not write" in refusal.stderr


def test_the_designers_reference_needs_ids_and_counts():
    with pytest.raises(GenepanelError, match="Give --annotation"):
        genepanel.export(cells(), "xenium-reference", labels="cell_type", out="reference.zip")
    logs = cells("ENSG{:011}")
    logs.X = logs.X.log1p()
    with pytest.raises(GenepanelError, match="needs raw counts"):
        genepanel.export(logs, "xenium-reference", labels="cell_type", out="reference.zip")
    assert not Path("reference.zip").exists()


def test_ids_get_symbols_and_short_genes_go_only_on_request():
    write_annotation()
    given = {"labels": "cell_type", "annotation": "genes.tsv", "report": False}
    short = {f"NEW{n}" for n in SHORT}
    assert short & set(genepanel.select(cells("ENSG{:011}"), 8, **given).panel)
    assert not short & set(genepanel.select(cells("ENSG{:011}"), 8, min_length=500, **given).panel)
    with pytest.raises(GenepanelError, match="needs an --annotation"):
        genepanel.select(cells(), 8, min_length=500, report=False)


def test_an_annotated_run_is_scored_whole_on_data_without_the_annotation():
    write_annotation()
    adata = cells("ENSG{:011}")
    chosen = genepanel.select(adata, 4, labels="cell_type", annotation="genes.tsv", trials=2)
    again = genepanel.evaluate(adata, chosen, labels="cell_type")
    assert again.scores.imputation.linear_loss == pytest.approx(chosen.scores.imputation.linear_loss)


def test_a_bare_list_and_a_plain_run_take_their_names_at_export(cli):
    write_annotation()
    listed("markers.txt", ["CD1", "OLD1", "NEW3", "NOVEL"])
    done = cli("export", "markers.txt", "--format", "xenium", "--annotation", "genes.tsv", "--candidates", "vendor.csv")
    assert done.stdout.splitlines()[1:] == [f"SOLD1,{IDS[1]},,", f"NEW3,{IDS[3]},,", "NOVEL,,,"]
    assert "list lacks NEW3, NOVEL" in done.stderr
    assert "NOVEL. Give an --annotation" in done.stderr

    plain = genepanel.select(cells(), 4, trials=1)
    assert genepanel.export(plain, annotation="genes.tsv").split() == [g.replace("OLD", "NEW") for g in plain.panel]
    before, after = (rows(genepanel.export(plain, "merlin", **more)) for more in ({}, {"annotation": "genes.tsv"}))
    assert [row | {"id": ""} for row in before] == [row | {"id": ""} for row in after]
    assert after[0]["id"] == IDS[int(plain.panel[0][3:])]


def test_merlins_bits_take_the_labs_names(cli):
    listed("panel.txt", ["CD3D", "MS4A1"])
    usual = cli("export", "panel.txt", "--format", "merlin").stdout.splitlines()
    named = cli("export", "panel.txt", "--format", "merlin", "--bit-names", "a,b, c", "--bit-names", "d,e,f").stdout
    assert named.splitlines() == ["name,id,a,b,c,d,e,f", *usual[1:]]
    assert "6 bits" in cli("export", "panel.txt", "--format", "merlin", "--bit-names", "a,b", status=2).stderr


def test_vendors_panel_files_are_lists_without_controls():
    targets = [("gene", IDS[1], "CD3D"), ("negative_control", None, "antisense"), ("gene", IDS[2], "MS4A1")]
    payload = [{"type": {"descriptor": kind, "data": {"id": id, "name": name}}} for kind, id, name in targets]
    Path("gene_panel.json").write_text(json.dumps({"payload": {"targets": payload}}))
    assert read_gene_list(Path("gene_panel.json")).ids == {"CD3D": IDS[1], "MS4A1": IDS[2]}
    listed("codebook.csv", ["# chemistry", "name,id,barcodeType,V1", "CD3D,ENST1,merfish,1", "Blank-0,-1,merfish,0"])
    assert read_gene_list(Path("codebook.csv")).genes == ["CD3D"]


def test_only_a_short_list_of_candidates_must_be_all_there():
    names = [f"OLD{n}" for n in range(20, 1500)]
    assert set(genepanel.select(cells(), 4, candidates=names, report=False).panel) <= set(names)
    with pytest.raises(GenepanelError, match="lacks: OLD40"):
        genepanel.select(cells(), 4, candidates=names[:21], report=False)


def test_the_documented_orders_hold_only_rows_of_the_vendors_list(shared, cli):
    files = {
        "pbmc_ifnb.h5ad": "benchmark/data/pbmc_ifnb.test.h5ad",
        "hgnc_complete_set.txt": "formats/annotation/human_symbols.tsv.gz",
        "xenium_genes_with_probes.csv": "formats/lists/xenium_v1_genes_with_probes.csv.gz",
        "gene_panel.json": "formats/lists/xenium_gene_panel.json",
    }
    for name, path in files.items():
        Path(name).symlink_to(shared / path)
    page = (Path(__file__).parents[1] / "docs/ordering.md").read_text().replace("\\\n", "")
    page = page.replace("$(seq -s , -f RS%04g 1 14)", ",".join(f"RS{n:04}" for n in range(1, 15)))
    for line in "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)).splitlines():
        command, _, target = line.partition(" > ")
        program, *words = shlex.split(command)
        quicker = ["--trials", "1", "--max-cells", "300"] * (words[0] == "select")
        printed = "\n".join(words[1:]) if program == "printf" else cli(*words, *quicker).stdout
        if target:
            Path(target).write_text(printed)

    vendor = rows(gzip.decompress(Path("xenium_genes_with_probes.csv").read_bytes()).decode())
    human = {(row["Gene symbol"], row["Ensembl ID"]) for row in vendor if row["Species"] == "Homo sapiens"}
    order, add_on = (rows(Path(name).read_text()) for name in ("order.csv", "add-on.csv"))
    assert (len(order), len(add_on)) == (50, 100)
    assert {(row["Gene"], row["Ensembl ID"]) for row in order + add_on} <= human
    assert [row["Gene"] for row in order if row["Force"]] == ["MS4A1", "IL7R", "NCAM1", "ITGAM", "CXCL8", "RACK1"]
    assert not np.isin([row["Gene"] for row in add_on], read_gene_list(Path("gene_panel.json")).genes).any()


def test_a_gene_is_kept_out_of_an_order_by_any_of_its_names(run):
    for name in ("OLD0", "NEW0", "SOLD0", "CD0", IDS[0]):
        assert set(genepanel.export(run).split()) - set(genepanel.export(run, exclude=[name]).split()) == {"SOLD0"}
    write_annotation()
    assert genepanel.export(["CD1", "OLD2", "NEW3"], annotation="genes.tsv", exclude=["OLD1", "CD2"]) == "NEW3\n"


def test_rows_that_a_vendor_would_refuse_or_mistake_get_a_warning():
    write_annotation()
    listed("shifted.csv", ["gene,id", f"NEW1,{IDS[2]}", f"OLD3,{IDS[3]}"])
    for more in ({}, {"data": cells("NEW{}")}):
        with pytest.warns(GenepanelWarning, match="NEW1 has the ID of NEW2. Check"):
            genepanel.export("shifted.csv", "xenium", annotation="genes.tsv", **more)
    with pytest.warns(GenepanelWarning, match=f"No symbol is known for {IDS[1]}"):
        genepanel.export([IDS[1]], "xenium")
    adata = cells()
    adata.var["gene_ids"] = [IDS[0], *IDS[:39]]
    twins = genepanel.select(adata, 2, include=["OLD0", "OLD1"], report=False)
    with pytest.warns(GenepanelWarning, match="written twice: NEW0"):
        genepanel.export(twins, "xenium", annotation="genes.tsv")


def test_replacing_a_gene_that_the_reference_lacks_raises_no_alarm(run):
    mended = genepanel.replace(run, "CD40")
    assert (len(mended.panel), [text for text in mended.report.warnings if "lacks" in text]) == (6, [])
