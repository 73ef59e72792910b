"""The genes that a default panel leaves out, and the cautions on those that stay."""

import re

import numpy as np
import pandas as pd
import pytest
from planted import annotated, listed, planted_counts, select

from genepanel.genes.features import Genes
from genepanel.selection.gene_filters import close_paralogues, default_rules

HOUSEKEEPER, BRIGHT_MARKER, DIM = "gene20", "gene21", "gene22"


def transcriptome(depth=1, cells=400, genes=400):
    """gene0 to gene11 mark four types. Levels span orders of magnitude, as real ones do."""
    random = np.random.default_rng(0)
    kind = np.arange(cells) % 4
    rates = np.tile(np.exp(random.uniform(-1, 1.5, genes)), (cells, 1))
    for t in range(4):
        rates[:, 3 * t : 3 * t + 3] = np.where(kind == t, 15, 0.1)[:, None]
    rates[:, 20] = 60 * random.lognormal(0, 0.9, cells)
    rates[:, 21] = np.where(kind == 0, 300, 10)
    rates[:, 22:60] = 0.01
    return annotated(random.poisson(depth * rates), cell_type=[f"type {t}" for t in kind])


def ruled_out(names):
    return [
        name
        for name, *rules in zip(
            names,
            *(
                r.genes
                for r in default_rules(
                    Genes(np.array(names, object), np.array(names, object)), None, np.zeros(len(names), bool), True
                )
            ),
            strict=True,
        )
        if any(rules)
    ]


@pytest.mark.parametrize(
    ("caught", "spared"),
    [
        (
            "MT-CO1 mt-Nd4l RPL13A Rps27a RPS4Y1 RPS4X RPLP0 Rpsa RPL36AL RPS27L Rpl22l1 MALAT1 Malat1",
            "RPS6KA1 Rps6kb1 RPS6KL1 RPS19BP1 MT1A MT2A MTOR MRPL12 RPA1 RPE65",
        ),
        ("XIST Xist Ddx3y KDM5D EIF1AY UTY", "DDX3X KDM5C EIF1AX NPY"),
        ("Gm28153 AC121788.1 RP11-290F20.3 LOC100130231 2610001J05Rik", "GM2A GMFG RP2 F23H11.5 NKX2.1 ACTA2"),
        ("FOS Junb HSPA1A Egr1", "FOSL2 HSPA5 EGR2 JUP"),
    ],
)
def test_the_rules_catch_whole_names_only(caught, spared):
    assert ruled_out([*caught.split(), *spared.split()]) == caught.split()


@pytest.mark.parametrize("values", ["counts", "log"])
def test_named_genes_are_left_out_until_the_user_asks_for_them(values):
    adata = planted_counts()
    unsuited = ["MT-CO1", "RPL13", "XIST", "FOS", "Gm28153"]
    adata.var_names = [*unsuited, *adata.var_names[5:]]
    adata.X = adata.X.log1p() if values == "log" else adata.X

    def chosen(**options):
        return set(select(adata, k=12, method="variance", values=values, **options).panel) & set(unsuited)

    assert not chosen()
    assert chosen(keep_abundant=True) == set(unsuited)
    assert chosen(include=listed("in", ["XIST"])) == {"XIST"}
    assert "FOS" in select(adata, k=12, values=values, prefer=listed("liked", ["FOS"]), labels="cell_type").panel
    note = select(adata, k=3, values=values).report.notes[0]
    assert all(words in note for words in ("2 mitochondrial", "1 sex", "1 dissociation", "clone", "--keep-abundant"))


@pytest.mark.parametrize("labels", ["cell_type", None])
@pytest.mark.parametrize("depth", [1, 20])
def test_bright_and_dim_are_judged_against_the_other_genes(labels, depth):
    adata, options = transcriptome(depth), {"method": "variance", "labels": labels, "k": 15}
    assert HOUSEKEEPER in select(adata, keep_abundant=True, **options).panel
    run = select(adata, **options)
    assert HOUSEKEEPER not in run.panel
    assert BRIGHT_MARKER in run.panel
    assert 19 < int(re.search(r"(\d+) genes too dim", run.report.notes[0])[1]) <= 38


def test_the_rules_yield_before_the_candidates_run_out():
    adata = planted_counts()
    adata.var_names = ["MT-CO1", "RPL13", "MALAT1", *adata.var_names[3:]]
    run = select(adata, k=3, exclude_pattern=["GENE*"])
    assert set(run.panel) == set(adata.var_names[:3])
    assert "too few other genes are left" in run.report.notes[0]


def test_doubtful_genes_that_stay_carry_cautions(tmp_path):
    adata = transcriptome()
    adata.var_names = ["HBB", "IGKC", "IFITM2", "IFITM3", *adata.var_names[4:]]
    included = listed("in", ["HBB", "IGKC", "IFITM2", "IFITM3", BRIGHT_MARKER, DIM, "gene6"])
    select(adata, k=8, labels="cell_type", include=included, report=True, trials=1, out=tmp_path / "run")
    found = pd.read_csv(tmp_path / "run/panel.tsv", sep="\t", index_col="gene")["cautions"].fillna("")
    expected = {"HBB": "haemoglobin", "IGKC": "immunoglobulin", "IFITM2": "IFITM3", BRIGHT_MARKER: "bright", DIM: "dim"}
    assert all(word in found[gene] for gene, word in expected.items())
    assert not found["gene6"]
    assert found["HBB"] in (tmp_path / "run/report.html").read_text()


def test_a_shared_prefix_alone_makes_no_paralogue():
    names = ["HLA-DRB1", "HLA-DRB5", "FCGR3A", "FCGR3B", "CD4", "CD14", "S100A4", "S100A8", "CD8A", "CD8B"]
    assert close_paralogues(names) == [["HLA-DRB5"], ["HLA-DRB1"], ["FCGR3B"], ["FCGR3A"], *[[]] * 6]


def test_focus_spends_no_slot_on_genes_that_are_all_noise():
    adata = transcriptome()
    faint = [f"gene{j}" for j in range(60, 90)]
    adata.X[:, 60:90] = np.random.default_rng(1).poisson(0.2, (400, 30))
    panel = select(adata, k=8, labels="cell_type", focus=listed("focus", ["gene0", "gene3", *faint])).panel
    assert not set(faint) & set(panel)
    assert {"gene0", "gene3"} <= set(panel)


def test_no_gene_of_a_microarray_is_too_dim():
    random = np.random.default_rng(0)
    array = annotated(random.uniform(3, 14, 3000) + random.normal(0, 0.3, (40, 3000)))
    assert "too dim" not in str(select(array, k=5).report.notes)


def test_a_caution_says_how_bright_a_gene_is():
    random, kind = np.random.default_rng(0), np.arange(300) % 3
    rates = np.tile(random.lognormal(-0.5, 1, 400), (300, 1))
    rates[:, :2] = np.where(kind[:, None] == [0, 1], [468, 25], 0.1)
    run = select(annotated(random.poisson(rates), kind=kind), k=2, labels="kind", report=True)
    cautions = {gene.gene: gene.cautions[0] for gene in run.report.genes}
    assert re.match(r"very bright \(4[67]\d counts per cell in 0\)", cautions["gene0"])
    assert re.match(r"bright \(2\d counts per cell in 1\)", cautions["gene1"])
