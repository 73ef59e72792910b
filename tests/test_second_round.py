"""Revising a panel, adding to a stock panel, choosing between panels, explaining a gene, and gene sets."""

import io
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from planted import annotated, evaluate, listed, planted_counts, select, type_means

import genepanel
from genepanel.errors import GenepanelError
from genepanel.messages import Messages

pytestmark = pytest.mark.filterwarnings("ignore::genepanel.GenepanelWarning")
FULL = {"labels": "cell_type", "report": True, "trials": 2}
CELLS = planted_counts(cells=360, types=6)


@pytest.fixture(scope="module")
def run():
    return select(CELLS, k=9, **FULL)


def revise(run, **options):
    return genepanel.revise(run, reference=CELLS, threads=1, **options)


def codes(panel, format="merlin", **options):
    """By name: its codeword, or its round and channel."""
    text = genepanel.export(panel, format, **options)
    if format == "starfish":
        return {one["target"]: one["codeword"] for one in json.loads(text)["mappings"]}
    table = pd.read_csv(io.StringIO(text), sep="\t" if format == "rounds" else ",")
    values = table[["round", "channel"]] if format == "rounds" else table.iloc[:, 2:]
    return dict(zip(table["gene" if format == "rounds" else "name"], values.to_numpy().tolist(), strict=True))


@pytest.fixture(scope="module")
def revisions(run):
    first = revise(run, drop=run.panel[1:3], add=["gene40", "gene41", "gene42"])
    return [run, first, genepanel.replace(first, first.panel[0], reference=CELLS), revise(first, k=6)]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"bits": 11},
        {"bits": 16},
        {"format": "starfish", "channels": 4},
        {"format": "rounds"},
        {"format": "rounds", "channels": 2},
    ],
)
def test_kept_genes_keep_their_codes_through_every_kind_of_revision(revisions, options):
    original, first, *later = (codes(one, **options) for one in revisions)
    for before, after, panel in (
        (original, first, revisions[1]),
        *((first, a, b) for a, b in zip(later, revisions[2:], strict=True)),
    ):
        assert set(panel.panel) == {name for name in after if not name.startswith("Blank")}
        assert all(after[name] == before[name] for name in after if name in before)
        assert len(set(map(str, after.values()))) == len(after)


def test_a_new_gene_takes_a_blank_before_the_codeword_of_a_dropped_gene(run, revisions):
    before, after = codes(run, bits=16), codes(revisions[1], bits=16)
    assert all(after[gene] not in [before[old] for old in run.panel] for gene in ("gene40", "gene41", "gene42"))
    assert codes(revise(revisions[1], add=run.panel[1]), bits=16)[run.panel[1]] == before[run.panel[1]]
    assert revisions[1].report.revision.freed_codewords[run.panel[1]] == "".join(map(str, codes(run)[run.panel[1]]))


def test_a_revision_that_outgrows_the_codebook_is_refused_at_export(run):
    larger = revise(run, k=15)
    assert "5 free codewords, but 6 genes are new" in str(larger.report.warnings)
    with pytest.raises(GenepanelError, match="5 free codewords"):
        codes(larger)
    assert codes(larger, bits=16).items() >= {gene: codes(run, bits=16)[gene] for gene in run.panel}.items()


def test_an_evaluation_of_a_revision_keeps_its_codebook(revisions):
    assert codes(evaluate(revisions[1], reference=CELLS, out="again")) == codes(revisions[1]) == codes("again")


EARLIER = {
    "merlin.csv": "name,id,A,B,C,D\nGENE0,ENST1,1,1,0,0\nold,ENST2,0,1,1,0\nBlank-7,,0,0,1,1\ngene3,ENST3,1,0,1,0\n",
    "merscope.csv": "# chemistryVersion: 2\nname;id;barcodeType;A;B;C;D\ngene0;ENST1;merfish;1;1;0;0\n"
    "old;ENST2;merfish;0;1;1;0\n\nBlank-7;-1;merfish;0;0;1;1\ngene3;ENST3;merfish;1;0;1;0\n",
    "old.csv": "version,1.0\nbit_names,A,B,C,D\nname,id,barcode\ngene0,ENST1,1100\n"
    "old,ENST2,0110\nBlank-7,,0011\ngene3,ENST3,1010\n",
}


@pytest.mark.parametrize("name", EARLIER)
def test_a_codebook_from_another_tool_is_kept(name):
    Path(name).write_text(EARLIER[name])
    rows = genepanel.export(["gene3", "gene0", "new"], "merlin", codebook=name).lower().splitlines()
    assert rows == [
        "name,id,a,b,c,d",
        "gene0,enst1,1,1,0,0",
        "blank-1,blank-1,0,1,1,0",
        "new,,0,0,1,1",
        "gene3,enst3,1,0,1,0",
    ]
    with pytest.raises(GenepanelError, match="2 free codewords, but 3 genes are new"):
        codes(["gene0", "gene3", "a", "b", "c"], codebook=name)
    with pytest.raises(GenepanelError, match="has no gene of the panel"):
        codes(["a"], codebook=name)


@pytest.mark.parametrize("format", ["merlin", "starfish", "rounds"])
def test_our_own_codebook_is_read_back(run, format):
    Path("ordered").write_text(genepanel.export(run, format, **({} if format == "merlin" else {"channels": 4})))
    before, after = (
        codes(run, format, codebook="ordered"),
        codes([*run.panel[:0:-1], "new"], format, codebook="ordered"),
    )
    assert genepanel.export(run, format, codebook="ordered") == Path("ordered").read_text()
    assert all(after[gene] == before[gene] for gene in run.panel[1:])


def test_a_revision_reports_what_it_cost(cli):
    CELLS.write_h5ad("cells.h5ad")
    panel = cli("select", "cells.h5ad", "--k", 6, "--labels", "cell_type", "--trials", 2, "--out", "run").stdout.split()
    result = cli("revise", "run", "--drop", *panel[:2], "--add", listed("more.txt", ["GENE50"]), "--out", "second")
    assert result.stdout.split() == [*panel[2:], "gene50"]
    changes = pd.read_csv("second/changes.tsv", sep="\t")
    assert changes[["gene", "change"]].to_numpy().tolist() == [
        [panel[0], "dropped"],
        [panel[1], "dropped"],
        ["gene50", "added"],
    ]
    first, second = (json.loads(Path(name, "report.json").read_text()) for name in ("run", "second"))
    before, after = (one["assayed"]["classification"] for one in (second["starting_point"], second))
    assert before == first["assayed"]["classification"]
    worst = {one["type"] for one in after["recall"][:2]}
    assert worst == {f"type {int(gene[4:]) // 3}" for gene in panel[:2]}
    assert after["balanced_accuracy"] < before["balanced_accuracy"] - 0.1
    assert "What changed" in Path("second/report.html").read_text()


def test_filling_restores_a_type_and_trimming_keeps_one_marker_of_each(run):
    markers = [gene for gene in run.panel if int(gene[4:]) // 3 == 0]
    filled = revise(run, drop=markers, k=9)
    assert not set(markers) & set(filled.panel)
    assert any(int(gene[4:]) // 3 == 0 for gene in filled.panel)
    trimmed = revise(run, add="gene50", k=7).panel
    assert [gene for gene in run.panel if gene in trimmed] == trimmed[:-1]
    assert sorted(int(gene[4:]) // 3 for gene in trimmed) == [0, 1, 2, 3, 4, 5, 16]


def test_an_edit_that_breaks_a_constraint_is_refused():
    options = {"budget": 30, "min_markers": 1, "exclude": ["gene50"], "candidates": [f"gene{j}" for j in range(55)]}
    run = select(CELLS, k=6, **options, **FULL | {"trials": 1})
    twin = next(f"gene{j}" for j in range(3) if f"gene{j}" not in run.panel)
    for edit, said in (
        ({"add": twin}, r"--budget 30 \(it has 4\d"),
        ({"add": "gene50"}, "--exclude"),
        ({"add": "gene58"}, "--candidates"),
        ({"drop": run.panel[0]}, "--min-markers 1"),
        ({"add": "gene500"}, "lacks: gene500"),
        ({"add": run.panel[0]}, "already"),
        ({}, "nothing to revise"),
    ):
        with pytest.raises(GenepanelError, match=said):
            revise(run, **edit)
    assert revise(run, add=twin, budget=50).report.options["budget"] == 50
    edited = evaluate(run, [*run.panel, twin, "gene50"], reference=CELLS).report
    assert [one.split()[0] for one in edited.panels[1].broken_constraints] == ["--exclude", "--budget"]
    assert not edited.panels[0].broken_constraints


def test_an_add_on_holds_only_new_genes_and_is_compared_with_the_stock_panel(cli):
    cells = CELLS.copy()
    cells.var_names = ["FCGR3A", "FCGR3B", *cells.var_names[2:]]
    cells.write_h5ad("cells.h5ad")
    stock = listed("stock.txt", ["FCGR3A/B", "gene3", "gene6", "gene40", "unknown1"])
    options = ("--labels", "cell_type", "--trials", 2, "--stock", stock, "--out", "run")
    panel = cli("select", "cells.h5ad", "--k", 3, *options).stdout.split()
    assert sorted(int(gene[4:]) // 3 for gene in panel) == [3, 4, 5]
    assert cli("export", "run").stdout.split() == panel == Path("run/panel.txt").read_text().split()
    report = json.loads(Path("run/report.json").read_text())
    assert report["stock"] == {"genes": 6, "unscored": ["unknown1"]}
    alone, both = (one["assayed"]["classification"]["balanced_accuracy"] for one in (report["starting_point"], report))
    assert alone < 0.75 < 0.97 < both
    assert (
        json.loads(cli("evaluate", "run", "--json").stdout)["panels"][0]["assayed"]["levels"]
        == report["assayed"]["levels"]
    )

    cells[:, ["FCGR3A", "FCGR3B", "gene3", "gene6", "gene40", *panel]].to_df().to_csv("measured.csv")
    assert (
        genepanel.annotate("run", "measured.csv").cells["best_label"].to_numpy(str) == cells.obs["cell_type"]
    ).mean() > 0.97
    assert "stock panel" in cli("revise", "run", "--drop", "gene3", status=1).stderr
    assert cli("revise", "run", "--add", "gene50").stdout.split() == [*panel, "gene50"]
    Path("stock.csv").write_text(genepanel.export(["gene3", "gene6", "gene40"], "merlin", bits=8))
    assert codes("run", codebook="stock.csv").keys() >= {"gene3", "gene6", "gene40", *panel}


def test_several_panels_are_ranked_in_one_table(cli, reference):
    panels = {
        "weak": ["gene0", "gene40"],
        "best": ["gene0", "gene3", "gene6", "gene9", "x1"],
        "fair": ["gene0", "gene3"],
    }
    options = [part for name, genes in panels.items() for part in ("--panel", listed(name, genes))]
    said = cli("evaluate", reference, *options, "--labels", "cell_type", "--ignore-missing", "--out", "choice").stdout
    assert re.findall(r"^(\d) +(\w+) +(\d of \d)", said, re.M) == [
        ("1", "best", "4 of 5"),
        ("2", "fair", "2 of 2"),
        ("3", "weak", "2 of 2"),
    ]
    assert re.search(r"^type 1 +1.00 +(1.00|0.99) +0.[0-6]", said, re.M)
    assert "Which panel is best?" in Path("choice/report.html").read_text()


def test_any_gene_is_explained():
    cells = CELLS.copy()
    cells.var_names = [*cells.var_names[:57], "MT-CO1", "Banned", "Flat"]
    cells = annotated(
        cells.X.toarray() * (np.arange(60) < 59), list(cells.var_names), cell_type=cells.obs["cell_type"].to_numpy()
    )
    run = select(cells, k=4, exclude=["Banned"], **FULL)
    covered = {int(gene[4:]) // 3: gene for gene in run.panel}
    twin = next(f"gene{j}" for j in range(18) if j // 3 in covered and f"gene{j}" not in run.panel)
    missing = next(t for t in range(6) if t not in covered)
    asked = [run.panel[0], twin, f"gene{3 * missing}", "mt-co1", "Banned", "Flat"]
    chosen, second, needed, *excluded = genepanel.explain(run, asked, reference=cells)
    assert chosen.status == "chosen"
    assert list(second.covered_by) == [covered[int(twin[4:]) // 3]]
    assert next(iter(needed.expression)) == f"type {missing}"
    assert needed.effects[0].difference > 0.1 > abs(second.effects[0].difference)
    assert second.load_with > second.load_without + 15
    assert [one.status for one in excluded] == ["excluded"] * 3
    assert [
        word in one.reason for word, one in zip(("mitochondrial", "--exclude", "same value"), excluded, strict=True)
    ] == [True] * 3


def test_the_report_explains_genes_that_the_labels_name(cli):
    cells = planted_counts()
    cells.var_names = ["Pvalb", *cells.var_names[1:]]
    cells.obs["cell_type"] = cells.obs["cell_type"].replace({"type 0": "Pvalb_1 neuron", "type 1": "Pvalb-negative"})
    cells.write_h5ad("cells.h5ad")
    run = select("cells.h5ad", k=4, exclude=["Pvalb"], out="run", **FULL)
    assert [(one.gene, one.status) for one in run.report.named_genes] == [("Pvalb", "excluded")]
    assert "It was excluded by --exclude." in Path("run/report.html").read_text()
    assert "Pvalb: excluded" in cli("explain", "run", "pvalb").stdout


SETS = {
    "sets.gmt": "a\tx\tgene30\tgene31\tgene59\nb\tx\tgene40\tgene41\tabsent\n",
    "long.csv": "pathway,gene\na,gene30\na,gene31\na,gene59\nb,gene40\nb,gene41\n",
    "pairs.tsv": "Ligand\tReceptor\ngene30\tgene31_gene59\ngene40\tgene41\n",
}


@pytest.mark.parametrize("name", SETS)
def test_each_gene_set_gets_its_detectable_genes(name):
    cells = annotated(CELLS.X.toarray(), cell_type=CELLS.obs["cell_type"].to_numpy())
    cells.X[:, 59] = np.arange(360) == 0
    Path(name).write_text(SETS[name])
    run = select(cells, k=10, gene_sets=name, min_per_set=2, **FULL | {"trials": 1})
    assert {"gene30", "gene31", "gene40", "gene41"} < set(run.panel)
    assert {int(gene[4:]) // 3 for gene in run.panel} >= set(range(6))
    assert run.report.gene_sets[0].detectable_in["gene59"] == []
    assert len(run.report.gene_sets[0].detectable_in["gene30"]) == 6
    with pytest.raises(GenepanelError, match="--min-per-set 2"):
        genepanel.revise(run, drop="gene40", reference=cells)
    with pytest.raises(GenepanelError, match="That needs 4 genes"):
        select(cells, k=3, gene_sets=name, min_per_set=2)


def test_a_budget_that_cannot_be_met_gives_the_smallest_that_can():
    with pytest.raises(GenepanelError, match="no 20 genes fit --budget 5") as caught:
        select(CELLS, k=20, budget=5, labels="cell_type")
    smallest = float(str(caught.value).split()[-1].rstrip("."))
    run = select(CELLS, k=20, budget=smallest, labels="cell_type")
    assert type_means(CELLS, run)[run.panel].sum(axis=1).max() <= smallest
    with pytest.raises(GenepanelError, match="smallest budget"):
        select(CELLS, k=20, budget=0.96 * smallest, labels="cell_type")


def test_sixteen_bits_hold_140_genes_with_a_warning():
    messages = Messages()
    assert len(codes([f"G{j}" for j in range(140)], bits=16, messages=messages)) == 140
    assert "No blanks are left" in messages.warnings[0]


def test_an_order_repeats_the_cautions_of_its_genes():
    cells, messages = planted_counts(), Messages()
    cells.var_names = ["HBB", *cells.var_names[1:]]
    genepanel.export(select(cells, k=3, include=["HBB"], report=True), "xenium", messages=messages)
    assert "HBB: haemoglobin" in messages.warnings[0]


def test_an_included_gene_can_be_dropped_under_another_spelling():
    run = select(CELLS, k=7, include=["GENE50"], **FULL)
    revised = revise(run, drop="gene50", k=7)
    assert "gene50" not in revised.panel
    assert "was required by --include" in revised.report.warnings[0]
    assert "gene50" not in revise(revised, k=12).panel


def test_a_revised_add_on_keeps_its_codewords_beside_the_stock_codebook():
    stock = ["gene0", "gene3", "gene40"]
    Path("stock.csv").write_text(genepanel.export(stock, "merlin", bits=12))
    first = select(CELLS, k=6, stock=stock, **FULL)
    second = revise(first, drop=first.panel[0], add="gene50", k=5)
    Path("ordered.csv").write_text(genepanel.export(first, "merlin", codebook="stock.csv"))
    before = codes(first, codebook="stock.csv")
    for after in (codes(second, codebook=name) for name in ("stock.csv", "ordered.csv")):
        assert all(after[gene] == before[gene] for gene in (*stock, *second.panel[:-1]))
        assert after["gene50"] not in [before[gene] for gene in first.panel]


def test_a_trimmed_panel_keeps_its_backups_and_baselines(run):
    trimmed = revise(run, k=6).report
    assert all(set(gene.backups) - set(run.panel) for gene in trimmed.genes)
    assert len(set(trimmed.baselines[1].panel) - set(run.panel)) > 3
