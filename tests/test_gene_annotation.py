"""Reading annotation files, and finding genes through them."""

import gzip
from pathlib import Path

import numpy as np
import pytest

from genepanel.errors import GenepanelError
from genepanel.genes.features import Genes
from genepanel.genes.lists import GeneList
from genepanel.genes.matching import GeneIndex
from genepanel.messages import Messages
from genepanel.readers.gene_sources import GeneSources

A, B, C = (f"ENSG0000000000{n}" for n in (1, 2, 3))


def records(text, name="annotation.txt"):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return GeneSources.read([Path(name)]).files[0].records


def described(table, names, ids=None, vendor=None):
    Path("table.tsv").write_text(table)
    genes = Genes(np.array(names, object), np.array(ids or [""] * len(names), object))
    naming = GeneSources.read([Path("table.tsv")], [GeneList("vendor", [], pairs=vendor or ())])
    nomenclature = naming.nomenclature_for(genes, "cells", Messages())
    whole, part = (genes.described_by(one) for one in (nomenclature, nomenclature.needed_for([*names, *genes.ids])))
    assert list(whole.records) == list(part.records)
    return part


def feature(kind, start, end, attributes):
    return f"chr11\tx\t{kind}\t{start}\t{end}\t.\t+\t.\t{attributes}\n"


def gtf(biotype, gene=f'gene_id "{A}.5"; gene_name "MS4A1"'):
    own = f'{gene}; {biotype} "protein_coding"; level 2; tag "a"; tag "b";'
    parts = [("exon", 1, 100, "t1"), ("CDS", 1, 100, "t1"), ("exon", 1, 700, "t2"), ("exon", 201, 930, "t1")]
    return "#!build\n" + "".join(feature(k, a, b, f'{own} transcript_id "{t}";') for k, a, b, t in parts)


GFF3 = "##gff-version 3\n" + "".join(
    [
        feature("exon", 201, 930, "Parent=transcript:1"),
        feature("gene", 1, 930, f"ID=gene:{A};Name=MS4A1;biotype=protein_coding;gene_id={A}"),
        feature("mRNA", 1, 930, f"ID=transcript:1;Parent=gene:{A};Name=MS4A1-201"),
        feature("mRNA", 1, 100, f"ID=transcript:2;Parent=gene:{A}"),
        feature("exon", 1, 100, "Parent=transcript:1,transcript:2"),
        "###\n##FASTA\n>chr11\nACGT\n",
    ]
)
BIOMART = (
    "Gene stable ID,Gene name,Gene type,Chromosome/scaffold name,Transcript length (including UTRs and CDS)\n"
    f"{A},MS4A1,protein_coding,11,700\n{A},MS4A1,protein_coding,11,830\n"
)


@pytest.mark.parametrize(
    "text",
    [
        gtf("gene_type"),
        gzip.compress(gtf("gene_biotype").replace("\n", "\r\n").encode()),
        GFF3,
        BIOMART,
        f"From BioMart\n\n{BIOMART.replace(',', ';')}".encode("utf-16"),
        f'"external_gene_name" "ensembl_gene_id" "gene_biotype" "chromosome_name" "transcript_length"\n'
        f'"1" "MS4A1" "{A}" "protein_coding" "11" 830\n',
    ],
    ids=["GENCODE", "Ensembl, gzipped", "GFF3", "BioMart", "with a title", "from R"],
)
def test_one_gene_reads_alike_in_every_format(text):
    (gene,) = records(text)
    assert (gene.symbol, gene.id, gene.biotype, gene.chromosome, gene.length) == (
        "MS4A1",
        A,
        "protein_coding",
        "11",
        830,
    )


@pytest.mark.parametrize(
    "text",
    [
        "hgnc_id\tsymbol\tname\tlocus_group\tstatus\tlocation\talias_symbol\tprev_symbol\tensembl_gene_id\n"
        f'HGNC:1\tXG\ta, b\tpseudogene\tApproved\tXp22.33 and Yp11.2\t"P|Q"\t\t{A}\n',
        "Approved symbol\tApproved name\tStatus\tAlias symbols\tChromosome\tLocus group\n"
        "XG\ta\tApproved\tP, Q\tXq1\tpseudogene\nOLD\tsee XG\tSymbol Withdrawn\t\t\t\n",
        "MGI Accession ID\tChr\tMarker Symbol\tStatus\tMarker Type\tFeature Type\tMarker Synonyms (pipe-separated)\n"
        "MGI:1\tX\tXG\tO\tPseudogene\tpseudogene\tP|Q\nMGI:2\tX\tP\tO\tQTL\tQTL\t\n",
        f"#tax_id\tSymbol\tSynonyms\tdbXrefs\tchromosome\ttype_of_gene\n9606\tXG\tP|Q\tMIM:1|Ensembl:{A}\tX|Y\tpseudo\n",
    ],
    ids=["HGNC", "HGNC's custom download", "MGI", "NCBI"],
)
def test_tables_of_aliases(text):
    (gene,) = records(text)
    assert (gene.symbol, gene.aliases, gene.chromosome, gene.is_pseudogene) == ("XG", ("P", "Q"), "X", True)
    assert gene.id == (A if A in text else "")


@pytest.mark.parametrize(
    ("file", "count", "first"),
    [
        ("ensembl_grch37.head.gtf.gz", 69, ("DDX11L1", "ENSG00000223972", 1657)),
        ("gencode.real.head.gtf", 3, ("DDX11L1", "ENSG00000223972", 359)),
        ("cellxgene_mouse.csv.gz", 56_941, ("4933401J01Rik", "ENSMUSG00000102693", 1070)),
    ],
)
def test_public_files(shared, file, count, first):
    found = GeneSources.read([shared / "formats/annotation" / file]).files[0].records
    assert (len(found), (found[0].symbol, found[0].id, found[0].length)) == (count, first)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("CD3D\nCD3E\n", "not a GTF, GFF3 or gene table"),
        ("symbol\talias_symbol\n", "no genes were found in"),
        (gzip.compress(gtf("gene_type").encode() * 20_000)[:-50], "cut short"),
    ],
    ids=["a list", "a header", "half a download"],
)
def test_what_is_no_annotation_is_refused(text, message):
    with pytest.raises(GenepanelError, match=message):
        records(text)


@pytest.mark.parametrize("length", ["1930", "1,930", "1.930", "1 930", "1.93E+03", "1930,0"])
def test_a_length_as_a_spreadsheet_shows_it(length):
    assert records(f"symbol;length\nMS4A1;{length}\n")[0].length == 1930


HGNC = f"""symbol	prev_symbol	alias_symbol	ensembl_gene_id
SEPTIN2	SEPT2		{A}
SEPTIN6	SEPT6	SEPT2	{B}
FCGR3A		CD16|SEPTIN6
FCGR3B		CD16
GPAT3	AGPAT9		{C}
LPCAT1	AGPAT9
"""


def test_an_old_name_is_settled_only_where_one_gene_is_left():
    assert list(described(HGNC, ["SEPT2", "AGPAT9", "LPCAT1", "CD16"]).symbols) == [
        "SEPTIN2",
        "GPAT3",
        "LPCAT1",
        "CD16",
    ]
    assert list(described(HGNC, ["AGPAT9", "SEPT6", "SEPTIN6"]).ids) == ["", "", B]


def test_a_list_may_use_any_name_but_an_ambiguous_one():
    index = GeneIndex(described(HGNC, ["SEPT6", "FCGR3A"]), "cells")
    assert [index.find(name) for name in ("septin6", f"{B}.3", "SEPTIN2", "FCGR3B")] == [0, 0, None, None]
    with pytest.raises(GenepanelError, match="CD16 is an alias of several genes: FCGR3A, FCGR3B"):
        index.find("CD16")


def test_a_symbol_that_passed_to_another_gene_needs_an_id():
    genes = described(f"symbol\tensembl_gene_id\nLSM8\t{A}\nNAA38\t{B}\n", ["NAA38", "LSMD1"], [A, B])
    index = GeneIndex(genes, "cells")
    assert [index.find("LSM8"), index.find("NAA38", A), index.find("NAA38", B)] == [0, 0, 1]
    with pytest.raises(GenepanelError, match="is now called LSM8"):
        index.find("NAA38")


@pytest.mark.parametrize("names", [["Septin2", "Septin6", "Gpat3"], ["unc-25", "abl-1", "aat-9"]])
def test_another_species_is_refused(names):
    with pytest.raises(GenepanelError, match="another species"):
        described(HGNC, names)
    with pytest.raises(GenepanelError, match="another species"):
        described(HGNC, ["SEPTIN2"], ["ENSMUSG00000000001"])


def test_a_vendors_row_is_found_by_id_or_alias_in_the_right_species():
    mouse = [(name, f"ENSMUSG0000000000{n}") for n, name in enumerate(["C3", "Sept4", "Cd4"])]
    human = [("C3", A), ("SEPT4", B), ("CD4", C)]
    genes = described("symbol\tsynonyms\nSeptin4\tSept4\nCd4\t\n", ["C3", "Septin4", "Cd4"], vendor=human + mouse)
    assert [(record.vendor_symbol, record.id) for record in genes.records] == mouse


def test_of_copies_on_haplotypes_the_primary_one_is_taken():
    table = f"Gene stable ID\tGene name\tChromosome/scaffold name\n{A}\tHLA-A\tHSCHR6_MHC_COX\n{B}\tHLA-A\t6\n"
    assert list(described(table, ["HLA-A"]).ids) == [B]


@pytest.mark.parametrize(
    "tables",
    [
        ["symbol\talias\nDDX58\tRIG1\n", f"symbol\tensembl_id\nRIGI\t{A}\n", f"symbol\tensembl_id\nDDX58\t{A}\n"],
        [f"symbol\tprev_symbol\tensembl_id\nRIGI\tDDX58\t{A}\n", "symbol\tlength\nDDX58\t900\n"],
    ],
)
def test_an_older_file_without_ids_takes_no_id_away(tables):
    paths = [Path(f"{number}.tsv") for number in range(len(tables))]
    for path, table in zip(paths, tables, strict=True):
        path.write_text(table)
    genes = Genes(np.array(["DDX58"], object), np.array([""], object))
    (record,) = GeneSources.read(paths).nomenclature_for(genes, "cells", Messages()).records
    assert (record.symbol, record.id, record.previous) == ("RIGI", A, ("DDX58",))


def test_data_without_ids_shows_a_passed_symbol_by_holding_both_old_names():
    table = f"symbol\tprev_symbol\tensembl_gene_id\nLSM8\tNAA38\t{A}\nNAA38\tLSMD1\t{B}\n"
    assert list(described(table, ["NAA38", "LSMD1"]).ids) == [A, B]
    assert list(described(table, ["NAA38"]).ids) == [B]
    assert list(described(table, ["NAA38", "LSMD1", "LSM8"]).ids) == [B, "", A]


def test_the_species_of_aliases_is_told_through_a_table_without_ids():
    mouse = [(name, f"ENSMUSG0000000000{n}") for n, name in enumerate(["Slc17a7", "Rbfox3", "Ccn2"])]
    Path("mgi.tsv").write_text("symbol\tsynonyms\nSlc17a7\tVglut1\nRbfox3\tNeuN\nCcn2\tCtgf\n")
    naming, said = (
        GeneSources.read([Path("mgi.tsv")], [GeneList("vendor", [], pairs=[("CTGF", A), *mouse])]),
        Messages(),
    )
    genes = Genes(np.array(["Vglut1", "NeuN", "Ctgf"], object), np.array([""] * 3, object))
    assert list(genes.described_by(naming.nomenclature_for(genes, "markers", said)).ids) == [id for _, id in mouse]
    assert "identified as mouse genes" in said.notes[0]


def test_a_transcripts_id_is_no_symbol():
    assert [records(f"ENST00000000001.1\t{A}.2{rest}\n")[0].symbol for rest in ("\tMS4A1", "")] == ["MS4A1", ""]
