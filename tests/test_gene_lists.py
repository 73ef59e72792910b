import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from planted import select

import genepanel
from genepanel.errors import GenepanelError
from genepanel.genes.features import Genes
from genepanel.genes.lists import GeneList
from genepanel.genes.matching import GeneIndex
from genepanel.messages import Messages
from genepanel.readers.gene_list import read_gene_list

NAMES = ["CD3D", "MS4A1", "LYZ", "MARCH1", "Dup", "Dup", "abc", "ABC"]
INDEX = GeneIndex(
    Genes(np.array(NAMES, object), np.array([f"ENSG{j:011}.4" for j in range(8)], object)), "data", np.arange(8)
)


def read(content, name="list.txt", part=""):
    Path(name).write_text(content)
    return read_gene_list(Path(name + part))


def match(listed):
    return INDEX.match(listed, False, Messages()).columns


@pytest.mark.parametrize(
    "content",
    [
        "CD3D\nMS4A1\nLYZ",
        "\ufeff cd3d \r\n\r\n# B cells\r\nMs4a1\r\nLYZ\r\nCD3D\r\n",
        "CD3D, MS4A1, LYZ\n",
        "CD3D MS4A1 LYZ\n",
        "CD3D # all T cells\nMS4A1\nLYZ # bright\n",
        "CD3D # T cells, mostly\nMS4A1\nLYZ\nCD3D\n",
        "Genes for the next order\nCD3D\nMS4A1\nLYZ\n",
        "Gene\nCD3D\nMS4A1\nLYZ\n",
        "CD3D\nMS4A1\ngene\nLYZ\n",
        "Symbol,score\nCD3D,1\nSymbol,score\nMS4A1,2\nLYZ,3\n",
        '["CD3D", "MS4A1", "LYZ"]',
        '{\n "lymphoid": ["CD3D", "MS4A1"],\n "myeloid": [\n  "LYZ"\n ]\n}',
        "clusterName,f_score,NSForest_markers,binary_genes\nT,0.9,\"['CD3D', 'MS4A1']\",[]\nM,1,['LYZ'],['ABC']\n",
        'type\tmarkers\nT\t"c(""CD3D"", ""MS4A1"")"\nM\tLYZ\n',
        "GRCh38_CD3D\nMS4A1_ENSG00000000001\nENSG00000000002|LYZ\n",
        "CD3D,MS4A1,gene,LYZ",
        '"x"\n"CD3D"\n"MS4A1"\n"LYZ"\n',
        'markers <- c("CD3D", "MS4A1", "LYZ")\n',
        "- CD3D\n- MS4A1\n- LYZ\n",
        "CD3D\u00a0\nMS4A1\u200b\nLYZ\n",
        "T cells: CD3D\nOther cells: MS4A1, LYZ\n",
        "cell_type,genes\nT,CD3D\nothers,MS4A1,LYZ\n",
        "cell_type,marker1,marker2\nT,CD3D,NA\nothers,MS4A1,LYZ\n",
        "gene,score,gene,score\nCD3D,1,MS4A1,2\nLYZ,3,,\n",
        "cluster,markers\nT,['CD3D' 'MS4A1']\nM,[LYZ]\n",
        "Gene symbol\nCD3D\nMS4A1\nLYZ\n",
        "Our panel;;\nrank;Gene Symbol;score\n1;CD3D;0,5\n;;\n2;MS4A1;0,4\n3;LYZ;0,1\nTotal;;1\n",
        "T cells,B cells\nCD3D,LYZ\nMS4A1,NA\n",
        ",T,B\n0,CD3D,LYZ\n1,MS4A1,\n",
        '"","p_val","cluster","gene"\n"CD3D",0,"0","CD3D"\n"MS4A1",0,"1","MS4A1"\n"CD3D.1",0,"2","CD3D"\n"LYZ",0,"2","LYZ"\n',
        "p_val\tavg_log2FC\nCD3D\t0\t1.5\nMS4A1\t0\t1\nLYZ\t0\t2\n",
        ",p_val\nCD3D,0\nMS4A1,0\nLYZ,0\n",
        "CD3D\t3.5\nMS4A1\t2\nLYZ\t1\n",
        'cell type,markers\nlymphoid,"CD3D, MS4A1"\nmyeloid,LYZ\n',
        "ENSG00000000000\nENSG00000000001.9\nensg00000000002.4\n",
        "ENSG00000000000\tCD3D\nENSG00000000001\tMS4A1\nENSG00000000002\tLYZ\n",
        "T\thttp://example.org\tCD3D\tMS4A1\nM\thttp://example.org\tLYZ\n",
    ],
)
def test_every_shape_of_list_gives_the_same_genes(content):
    assert match(read(content)) == [0, 1, 2]


def test_one_set_of_several_can_be_named():
    content = "first\tna\tCD3D\tLYZ\nsecond\tna\tMS4A1\n"
    assert "first, second" in read(content, "sets.gmt").note
    assert read(content, "sets.gmt", ":second").genes == ["MS4A1"]
    with pytest.raises(GenepanelError, match="Did you mean second"):
        read(content, "sets.gmt", ":secnd")


def test_a_name_that_a_spreadsheet_made_a_date_is_explained():
    pd.DataFrame({"gene": ["CD3D", datetime.datetime(2024, 3, 1)]}).to_excel("list.xlsx", index=False)
    for listed in (read_gene_list(Path("list.xlsx")), read("CD3D\n1-Mar\n"), read("2-Sep\n1-Mar\n")):
        with pytest.raises(GenepanelError, match="spreadsheet has turned gene names into dates"):
            match(listed)


def test_ambiguity_is_never_guessed():
    assert match(GeneList("list", ["abc", "ABC", "Dup", "ENSG00000000004"])) == [6, 7, 5, 4]
    with pytest.raises(GenepanelError, match="Abc could be ABC, abc"):
        match(GeneList("list", ["Abc"]))
    with pytest.raises(GenepanelError, match="could be genes or the names of cell types"):
        match(read("CD3D,MS4A1\nLYZ,MARCH1\n"))
    with pytest.raises(GenepanelError, match="could be genes or the names of cell types"):
        INDEX.match(read("CD3D,T\nLYZ,Mono\nMS4A1,B\n"), True, Messages())
    with pytest.raises(GenepanelError, match="could be genes or the names of cell types"):
        match(read("CD3D, MS4A1,\nLYZ\n"))
    with pytest.raises(GenepanelError, match="could be a gene or a note"):
        match(read("LYZ (lysozyme)\nCD3D\nMS4A1\n"))
    assert match(GeneList("list", ["Dup"], {"Dup": "ENSG00000000004"})) == [4]


@pytest.mark.parametrize(
    ("name", "first", "count"),
    [
        ("gseapy_gene_list.txt", "IGKV4-1", None),
        ("hallmark_v7.0.gmt:HALLMARK_HYPOXIA", "PGK1", 200),
        ("nsforest_marker_list.csv", "SLC17A7", None),
        ("pnas_1912459116_sd07.xlsx", "LHFPL2", None),
        ("seurat_FindAllMarkers_positive.csv", "CA2", None),
        ("spapros_4_probesets_of_20.csv:spapros_selection", "ISG15", 20),
        ("spapros_pbmc3k_marker_list.csv", "IL7R", 13),
    ],
)
def test_public_lists(shared, name, first, count):
    genes = read_gene_list(shared / "formats/lists" / name).genes
    assert genes[0] == first
    assert count in (None, len(genes))
    assert not [gene for gene in genes if " " in gene.removesuffix(" 00:00:00") or gene.lower() in ("gene", "markers")]


@pytest.mark.parametrize("header", ["", "gene\n"])
def test_a_line_of_words_is_never_dropped_in_silence(header):
    messages, listed = Messages(), read(f"{header}CD3D\nLYZ\nMS4A1\nIg kappa\nHla class one\n")
    index = GeneIndex(Genes(np.array([*NAMES[:3], "Ig kappa"], object), np.array([""] * 4, object)), "data")
    assert index.match(listed, False, messages).columns == [0, 2, 1, 3]
    assert "'Hla class one'" in messages.warnings[0]


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ('{"name": "my panel", "size": 3}', "JSON, but not a list of genes"),
        ("cell_type,top\nB,MS4A1\nT,CD3D\n", "which column"),
        ("cluster,score\nT,0.2\nB,0.1\n", "which column"),
        ("gene,cluster,score\n", "lists no genes"),
        ("CD3D,T\nCD3E,T\nCD2,T\nLYZ,M\n", "which column"),
        ('{"T": ["CD3D"', "looks like JSON"),
        ("population,size,top\nB,51,MS4A1\nT,90,CD3D\n", "which column of list.txt holds the genes"),
    ],
)
def test_what_is_no_list_is_refused(content, said):
    with pytest.raises(GenepanelError, match=said):
        read(content)


def test_fly_genes_are_no_notes_and_keep_their_brackets():
    names = ["for", "c(3)G", "Su(H)", "beta'COP", "by"]
    assert read("\n".join(names)).genes == names


def test_a_gene_above_a_header_is_kept():
    assert sorted(match(read("CD3D\ngene,score\nMS4A1,1\nLYZ,2\n"))) == [0, 1, 2]


@pytest.mark.parametrize("content", ["Ig kappa\nCD3D\nLYZ\n", "gene\nCD3D\nLYZ\nIg kappa\n", "CD3D\nIg kappa\n"])
def test_export_keeps_a_name_of_two_words(content):
    Path("list.txt").write_text(content)
    assert genepanel.export("list.txt", messages=Messages()) == content.removeprefix("gene\n")


def test_only_a_slip_that_is_no_other_gene_gets_a_suggestion():
    names = ["RAC1", "CD3D", "S100A8", "HLA-DRA", *(f"SLC17A{number}" for number in range(10))]
    index = GeneIndex(Genes(np.array(names, object), np.array([""] * len(names), object)), "data")
    with pytest.raises(GenepanelError) as error:
        index.match(GeneList("list", ["RACK1", "CD3E", "S1OOA8", "HLADRA", "SCL17A7"]), False, Messages())
    assert (
        "RACK1, CD3E, S1OOA8 (did you mean S100A8?), HLADRA (did you mean HLA-DRA?), SCL17A7 (did you mean SLC17A7?)"
        in str(error.value)
    )


def test_an_included_gene_that_is_missing_is_called_kept_and_an_edited_panel_is_noticed(cli, reference):
    run = select(
        reference, k=4, include=["gene1", "Egfp"], ignore_missing=True, method="variance", report=True, out="run"
    )
    assert "Egfp" in run.panel
    assert run.report.warnings[0].startswith("Kept")
    Path("run/panel.txt").write_text("".join(f"{gene}\n" for gene in [*run.panel, "gene59"]))
    assert "was edited, and differs from its run in gene59" in cli("export", "run", status=1).stderr
    assert cli("export", "run/panel.txt").stdout.split() == [*run.panel, "gene59"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["LYZ\u00a0", "Naïve", "é", "a°", "a×"])
def test_a_short_list_keeps_its_one_special_character(name, encoding):
    Path("list.txt").write_text(f"CD3D\n{name}\n", encoding)
    assert read_gene_list(Path("list.txt")).genes == ["CD3D", name.strip()]
