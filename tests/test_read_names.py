"""What is a gene, what it is called, and which sample a label belongs to."""

from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from planted import annotated, listed, planted_counts, select
from writers import WRITERS, text

import genepanel
from genepanel.errors import GenepanelError
from genepanel.messages import Messages
from genepanel.options import InputOptions
from genepanel.readers.load import load_reference
from genepanel.selection.gene_filters import MITOCHONDRIAL_OR_RIBOSOMAL

SYMBOLS = ["MT-CO1", "RPL34", "HLA-DRA", "NKX2-1", "7SK", "CD3D", "MS4A1", "NKG7", "LYZ", "S100A8", "GNLY", "PPBP"]
SYMBOLS += [f"TMEM{number}" for number in range(100, 128)]
IDS = [f"ENSG{number:011}" for number in range(40)]
RANDOM = np.random.default_rng(0)
BARCODES = ["".join(RANDOM.choice(list("ACGT"), 16)) for _ in range(60)]
COUNTS = planted_counts(cells=60, genes=40).to_df().set_axis(SYMBOLS, axis=1).set_axis(BARCODES).astype(int)
KINDS = [f"type {number % 4}" for number in range(60)]


def load(source, messages=None, **options):
    source = Path(source) if isinstance(source, str) else source
    return load_reference(source, InputOptions(**options), messages or Messages())


SPELLINGS = {
    "Cell Ranger's genome": lambda name, id: f"GRCh38_{name}",
    "padded genome": lambda name, id: f"mm10___{name}",
    "Seurat's genome": lambda name, id: f"hg19-{name}",
    "dated genome": lambda name, id: f"GRCh38-2020-A_{name}",
    "CITE-seq's species": lambda name, id: f"HUMAN_{name}",
    "Parse's genome": lambda name, id: f"{name}_hg38",
    "CELLxGENE": lambda name, id: f"{name}_{id}",
    "ID first": lambda name, id: f"{id}.7|{name}",
    "ID in brackets": lambda name, id: f"{name} ({id})",
    "R's dots": lambda name, id: "X" * name[0].isdigit() + name.replace("-", "."),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_panel_of_the_plain_names(spelling):
    written = list(map(SPELLINGS[spelling], SYMBOLS, IDS))
    table = text(COUNTS.set_axis(written, axis=1).to_csv())
    assert list(load(table).genes.names) == SYMBOLS
    options = {"k": 5, "method": "variance", "exclude": ["NKX2-1"]}
    panel = select(table, include=[written[2]], **options).panel
    assert panel == select(annotated(COUNTS.to_numpy(), SYMBOLS), include=["HLA-DRA"], **options).panel
    assert not {"MT-CO1", "RPL34"} & set(panel)
    assert genepanel.export([written[2], "NKG7"], data=table) == "HLA-DRA\nNKG7\n"


def test_a_measurement_and_its_reference_may_spell_their_genes_differently():
    reference = annotated(COUNTS.to_numpy(), [f"GRCh38_{name}" for name in SYMBOLS], kind=KINDS)
    measured = annotated(
        COUNTS.to_numpy(), [f"{name.replace('-', '.')}_{id}" for name, id in zip(SYMBOLS, IDS, strict=True)]
    )
    result = genepanel.annotate(reference, measured, labels="kind")
    assert result.probes["efficiency"].notna().all()
    assert list(result.cells["best_label"]) == KINDS


@pytest.mark.parametrize("column", ["real_gene_name", "V2", "SYMBOL"])
def test_symbols_are_found_beside_ids_or_their_absence_is_said(column):
    adata = annotated(COUNTS.to_numpy(), IDS)
    assert "could not be recognised" in select(adata, k=3, method="variance").report.warnings[0]
    adata.var["chromosome_name"], adata.var[column] = "chr1", SYMBOLS
    assert list(load(adata).genes.names) == SYMBOLS


def test_mitochondrial_genes_in_each_species_and_no_others():
    spellings = "MT-CO1 mt-Nd1 Mt-cyb mt:CoI MT.ND4L ND4L COX1 CYTB ATP6 MTCO2 nduo-5 ctc-3 ATMG00020 Q0045 rpl-7A"
    assert all(map(MITOCHONDRIAL_OR_RIBOSOMAL.fullmatch, spellings.replace("rpl-7A", "rpl-24.1").split()))
    assert not any(
        map(MITOCHONDRIAL_OR_RIBOSOMAL.fullmatch, ["MT1A", "MTOR", "COX4I1", "ATP6V1A", "NDUFA1", "RPS6KA1"])
    )


@pytest.mark.parametrize("spoilt", ["2-Mar", "44622", "2022-09-07 00:00:00"])
def test_a_name_that_became_a_date_is_never_chosen(spoilt):
    run = select(text(COUNTS.rename(columns={"LYZ": spoilt}).T.to_csv()), k=12, method="variance")
    assert spoilt not in run.panel
    assert f"into dates ({spoilt})" in run.report.warnings[0]


@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize(
    "extra",
    [
        {"Cell_Index": RANDOM.permutation(60) * 977},
        {"nCount_RNA": COUNTS.sum(axis=1), "RNA_snn_res.0.5": np.arange(60) % 3, "doublet_score": 0},
        {"sex": np.arange(60) % 2, "timepoint": np.arange(60) % 3, "anti-CD3": 4, "CD4_protein": 5},
        {"x": np.arange(60), "y": np.arange(60) % 7, "z": 1},
        {"Bregma": np.arange(60) % 3 - 1, "lib": COUNTS.sum(axis=1)},
        {"CD4:SK3|CD4|AHS0035|pAbO": 5, "ADT_CD8": 6, "CD19_TotalSeqB": 7},
    ],
    ids=lambda extra: next(iter(extra)),
)
def test_what_describes_a_sample_is_no_gene(extra, turned):
    table = pd.concat([COUNTS.iloc[:, :20], pd.DataFrame(extra, COUNTS.index), COUNTS.iloc[:, 20:]], axis=1)
    reference = load(text((table.T if turned else table).to_csv()))
    assert list(reference.genes.names) == SYMBOLS
    np.testing.assert_array_equal(reference.matrix.take(np.arange(60)).toarray(), COUNTS)


def test_numbers_among_the_leading_text_describe_the_samples():
    table = pd.concat([pd.DataFrame({"Litter": np.arange(60) % 5, "Sex": "F"}, COUNTS.index), COUNTS], axis=1)
    messages = Messages()
    assert list(load(text(table.to_csv()), messages).genes.names) == SYMBOLS
    assert "not read as genes: Litter." in messages.notes[0]


def test_no_sample_is_left_out_in_silence():
    table, messages = COUNTS.T.astype(float), Messages()
    table.insert(0, "Embryo", table.iloc[:, 0])
    load(text(table.assign(Length=900).to_csv()), messages)
    assert "not read as samples: Embryo, Length." in messages.notes[0]
    table.iloc[:, -4:] = np.log1p(table.iloc[:, -4:] + 1)
    with pytest.raises(GenepanelError, match="two scales"):
        load(text(table.to_csv()))


def test_fly_genes_are_genes():
    names = ["y", "z", "nan", "na", "ind", "RpL5", "RpS8", "Sox14"]
    table = COUNTS.iloc[:, :8].set_axis(names, axis=1)
    for written in (table, table.T):
        assert list(load(text(written.to_csv())).genes.names) == names
    adata = annotated(table.to_numpy(), [f"FBgn{number:07}" for number in range(8)])
    adata.var["symbol"] = names
    assert list(load(adata).genes.names) == names
    assert genepanel.export(listed("fly", names)).split() == names


def test_every_column_of_a_pipeline_is_a_candidate():
    names = ["total", "age", "cell_area", "GRCh38_LYZ"]
    table = pd.DataFrame(RANDOM.normal(size=(60, 8)) * np.repeat([9, 1], 4), columns=[*names, *"abcd"])
    assert list(genepanel.PanelSelector(k=4, method="variance").fit(table).get_feature_names_out()) == names


@pytest.mark.parametrize("header", ["Cell_Index", "obs"])
def test_numbered_cells_take_their_labels_by_number(header):
    numbers = 1000 + 37 * RANDOM.permutation(60)
    pd.DataFrame({header: numbers, "kind": KINDS}).sort_values("kind").to_csv("labels.csv", index=False)
    reference = load(text(COUNTS.set_axis(numbers).to_csv(index_label=header)), metadata="labels.csv")
    assert (list(reference.genes.names), list(reference.samples["kind"])) == (SYMBOLS, KINDS)


def test_numbers_are_never_matched_by_luck():
    def kinds(data, labels):
        pd.DataFrame(labels)[::-1].to_csv("labels.csv", index=False)
        return list(load(text(data), metadata="labels.csv").samples["kind"])

    numbers, counted = 37 * np.arange(60), COUNTS.set_axis(range(1, 61)).to_csv(index_label="Object")
    assert kinds(counted, {"kind": KINDS, "Object": range(1, 61)}) == KINDS
    padded = COUNTS.set_axis([f"{number:06}" for number in numbers]).to_csv(index_label="cell")
    assert kinds(padded, {"cell": numbers.astype(float), "kind": KINDS}) == KINDS
    with pytest.raises(GenepanelError, match="has cell names"):
        kinds(COUNTS.to_csv(index=False), {"spot": numbers, "kind": KINDS})
    with pytest.raises(GenepanelError, match="numbers its cells from 1"):
        kinds(counted.replace("Object", "cell"), {"cell": range(59, -1, -1), "kind": KINDS})


def test_barcodes_that_are_marked_as_another_sample_get_a_warning():
    pd.Series(KINDS, [f"B_{barcode}" for barcode in BARCODES], name="kind").to_csv("labels.csv")
    load(text(COUNTS.rename("A_{}".format).to_csv()), messages := Messages(), metadata="labels.csv")
    assert "Check that both files are from the same sample" in messages.warnings[0]


def test_labels_are_joined_by_order_only_if_neither_side_has_names():
    labels = pd.DataFrame({"barcode": BARCODES, "kind": KINDS})
    labels[::-1].reset_index(drop=True).to_csv("named.csv")
    labels[["kind"]].to_csv("bare.csv", index=False)
    for index in (False, True):
        unnamed = text(COUNTS.reset_index(drop=True).to_csv(index=index))
        assert list(load(unnamed, metadata="bare.csv").samples["kind"]) == KINDS
        with pytest.raises(GenepanelError, match="has cell names"):
            load(unnamed, metadata="named.csv")
    adata = annotated(COUNTS.to_numpy(), SYMBOLS, cell_barcode=BARCODES)
    adata.obs_names = list(map(str, range(60)))
    assert list(load(adata, metadata="named.csv").samples["kind"]) == KINDS
    with pytest.raises(GenepanelError, match="holds the cell or sample names"):
        load(adata, metadata="bare.csv")


@pytest.mark.parametrize(("ours", "theirs"), [("{}-1", "{}"), ("{}", "{}.1"), ("pbmc_{}-1", "{}-1")])
def test_barcodes_match_through_a_suffix_unless_that_is_ambiguous(ours, theirs):
    pd.Series(KINDS, list(map(theirs.format, BARCODES)), name="kind")[::-1].to_csv("labels.csv")
    table = COUNTS.set_axis(list(map(ours.format, BARCODES)))
    assert list(load(text(table.to_csv()), metadata="labels.csv").samples["kind"]) == KINDS
    with pytest.raises(GenepanelError, match="cell names repeat"):
        load(text(table.rename({table.index[1]: f"{BARCODES[0]}-2"}).to_csv()), metadata="labels.csv")


def test_seuratdisk_tables_are_read_whole():
    path = WRITERS["h5ad csr"](COUNTS)
    with h5py.File(path, "r+") as root:
        root["obs/kind"], root["obs/__categories/kind"] = np.arange(60) % 3 - 1, ["B", "T"]
        root["obs"].attrs.update({"column-order": ["kind"], "encoding-version": "0.1.0"})
        for key in ("encoding-type", "encoding-version", "column-order"):
            del root["var"].attrs[key]
    reference = load(path)
    assert list(reference.genes.names) == SYMBOLS
    assert list(reference.samples["kind"].astype(str)[:3]) == ["nan", "B", "T"]


def test_geo_keeps_both_channels_and_gct_its_gaps():
    lines = [("ch1", "tissue: liver"), ("ch2", "tissue: pool"), ("ch1", "tissue: left lobe")]
    head = "".join(f"!Sample_characteristics_{channel}\t{cell}\t{cell}\n" for channel, cell in lines)
    table = "!series_matrix_table_begin\nID_REF\tGSM1\tGSM2\n1_at\t7.5\t8\n!series_matrix_table_end\n"
    samples = load(text(f"!Series_title\tx\n{head}{table}")).samples
    assert samples.iloc[0].to_dict() == {"tissue": "liver", "tissue_ch2": "pool", "tissue_2": "left lobe"}
    gct = "#1.3\n2\t2\t1\t1\nid\tsymbol\ta\tb\nline\t-666\t-666\tA375\n7\t-666\t-666\t8.5\n9\tLYZ\t7.1\t8\n"
    reference = load(text(gct))
    assert (list(reference.genes.names), list(reference.samples["line"])) == (["7", "LYZ"], ["", "A375"])
    assert np.isnan(reference.matrix.take(np.arange(1))[0, 0])
