import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from planted import planted_counts

from genepanel.data.groups import as_groups
from genepanel.data.reference import find_column
from genepanel.errors import GenepanelError
from genepanel.messages import Messages
from genepanel.options import InputOptions
from genepanel.readers import grid
from genepanel.readers.load import load_reference

CLEAN = "gene,s1,s2,s3\nACTB,1.5,2,0\nNA,0,1234.25,4\n7SK,3,0.5,6\n"
VALUES = [[1.5, 0, 3], [2, 1234.25, 0.5], [0, 4, 6]]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def read(content, sheet=None, messages=None, **options):
    Path("table").write_bytes(content.encode() if isinstance(content, str) else content)
    if sheet:
        options["metadata"] = Path("sheet")
        options["metadata"].write_text(sheet)
    return load_reference(Path("table"), InputOptions(**options), messages or Messages())


def values_of(reference):
    return reference.matrix.take(np.arange(reference.matrix.shape[0])).toarray()


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " "),
        CLEAN.replace(",", ", "),
        EUROPEAN,
        EUROPEAN.replace("1234", "1.234"),
        CLEAN.replace("1234.25", '"1,234.25"'),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", "\n\n,,,\n"),
        "Expression of three genes\n\n" + CLEAN,
        "My title, with a comma;;;\n" + EUROPEAN + "Source: our lab;;;\n",
        "# made by a pipeline\n#" + CLEAN,
        CLEAN + "Total,4.5,1236.75,10\n",
        CLEAN.replace(",", "\t").encode("utf-16"),
        ("Größe\n" + CLEAN).encode("cp1252"),
        gzip.compress(CLEAN.encode(), mtime=0),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(content):
    reference = read(content)
    assert list(reference.genes.names) == ["ACTB", "NA", "7SK"]
    assert list(reference.samples.index) == ["s1", "s2", "s3"]
    np.testing.assert_array_equal(values_of(reference), VALUES)


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("", "is empty"),
        (CLEAN[:-6], "line 4 of table has 3 fields"),
        (CLEAN.replace("0.5", "oops"), "line 4 of table has 'oops' in column s2"),
        (CLEAN.partition("\n")[2], "starts with values"),
        ("gene;a;b;c\nA;1.234;20;7\nB;15;2.500;8\n", "decimal mark or a thousands separator"),
        ("gene;a;b;c\n" + "A;1,234;2,345;3,456\n" * 9 + "B;850;1,001;2,002\n", "decimal mark or a thousands separator"),
        (",a,b\nc,1,2\nd,3,4\n", "--genes-in"),
        ("gene,a,b\n", "no rows"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "cut short"),
        (bytes(range(256)), "not a text table"),
        (bytes(range(1, 256)), "not a text table"),
    ],
)
def test_a_bad_table_is_refused_with_the_cause(content, said):
    with pytest.raises(GenepanelError, match=said):
        read(content)


@pytest.mark.parametrize(
    ("rows", "columns", "expected"),
    [
        (["ENSG00000000003", "ENSG00000000005"], ["a", "b", "c"], 2),
        (["AAACATACAACCAC-1", "AAACATTGAGCTAC-1"], ["a", "b", "c"], 3),
        ([0, 1], ["a", "b", "c"], 3),
        (["x1", "x2"], ["Gad1", "Sst", "Slc17a7"], 3),
        (["1007_s_at", "1053_at"], ["GSM1", "GSM2", "GSM3"], 2),
    ],
)
def test_orientation_follows_the_names(rows, columns, expected):
    assert len(read(pd.DataFrame([[1, 2, 3], [4, 5, 6]], rows, columns).to_csv()).genes) == expected


def test_orientation_follows_the_metadata_or_the_option():
    content = ",a,b,c\nd,1,2,3\ne,4,5,6\n"
    assert list(read(content, "id,kind\nb,T\na,B\nc,T\n").genes.names) == ["d", "e"]
    assert list(read(content, genes_in="columns").genes.names) == ["a", "b", "c"]


def test_text_and_named_columns_describe_the_samples_and_are_no_genes():
    reference = read("cell,A1,kind,B2,run\nunit,-,-,-,-\nc1,1,T,2,7\nc2,3,B,4,8\n", batch="RUN")
    assert list(reference.genes.names) == ["A1", "B2"]
    assert reference.samples[["kind", "run"]].to_numpy().tolist() == [["T", "7"], ["B", "8"]]


@pytest.mark.parametrize(
    "sheet",
    [
        "sample,kind\ns3,C\ns1,A\ns2,B\n",
        "kind;sample\nC;S3\nA; s1\n\nB;s2\nZ;s9\n",
        "Sample sheet\n,kind\ns9,Z\ns1,A\ns2,B\ns3,C\ns3,C\n",
        '"kind" "age"\n"s2" "B" 3\n"s1" "A" 3\n"s3" "C" 4\n',
    ],
)
def test_metadata_is_matched_by_name(sheet):
    assert list(read(CLEAN, sheet).samples["kind"]) == ["A", "B", "C"]


def test_metadata_that_does_not_fit():
    with pytest.raises(GenepanelError, match="no column of sheet holds the cell or sample names"):
        read(CLEAN, "sample,kind\nx,A\ny,B\nz,C\n")
    with pytest.raises(GenepanelError, match="conflicting rows for s1"):
        read(CLEAN, "sample,kind\ns1,A\ns1,B\ns2,B\n")
    messages = Messages()
    reference = read(CLEAN, "sample,kind\ns1,A\ns2,B\n", messages)
    assert as_groups(find_column(reference, "--labels", "Kind")).codes.tolist() == [0, 1, -1]
    assert "s3" in messages.warnings[0]


def test_a_table_with_metadata_gives_the_panel_of_the_h5ad(cli, reference):
    adata = planted_counts()
    adata.obs.sample(frac=1, random_state=0).to_csv("cells.csv")
    options = ("--k", 5, "--labels", "cell_type", "--trials", 1, "--no-report")
    piped = cli("select", "-", "--metadata", "cells.csv", *options, stdin=adata.to_df().T.to_csv(sep="\t"))
    assert piped.stdout == cli("select", reference, *options).stdout


@pytest.mark.parametrize(
    ("name", "logged"), [("PHATE_1", False), ("nUMI", False), ("weight", True), ("x_centroid", True)]
)
def test_a_stray_numeric_column_does_not_change_how_the_rest_is_read(name, logged):
    table = planted_counts(cells=40).to_df()
    table = np.log1p(table) if logged else table
    stray = np.linspace(40, 90, 40).round(1 if name == "PHATE_1" else 0)
    reference = read(table.assign(**{name: stray}).to_csv())
    assert (len(reference.genes), reference.values) == (60, "log" if logged else "counts")
    np.testing.assert_allclose(reference.samples[name].astype(float), stray)


def test_numbered_samples_are_not_matched_to_row_numbers():
    content = "cell_id,ACTB,GAPDH\n1,1,2\n2,3,4\n3,5,6\n"
    for header in (",cell_id,kind", "row,number,kind"):
        assert list(read(content, f"{header}\n1,3,C\n2,1,A\n3,2,B\n").samples["kind"]) == ["A", "B", "C"]
    with pytest.raises(GenepanelError, match="could be in any of a, b"):
        read(content, "a,b,kind\n2,3,C\n3,1,A\n1,2,B\n")


def test_a_table_of_one_gene():
    assert list(read(",FTL\ncell1,52\ncell2,3\n").genes.names) == ["FTL"]


def test_a_trailing_separator_is_not_taken_for_the_short_header_of_r():
    assert list(read(CLEAN, "sample,kind\ns1,A,\ns2,B,\ns3,C,\n").samples["kind"]) == ["A", "B", "C"]


def test_a_damaged_row_under_the_short_header_of_r_is_the_one_named():
    with pytest.raises(GenepanelError, match="line 4 of table has 3 fields, but the header has 4"):
        read(CLEAN.removeprefix("gene,")[:-3])


def test_orientation_follows_known_genes_in_any_spelling():
    Path("table").write_text(",a,b,c\nNkx2.1,1,2,3\ne,4,5,6\n")
    reference = load_reference(Path("table"), InputOptions(), Messages(), ["NKX2-1"])
    assert list(reference.samples.index) == ["a", "b", "c"]


@pytest.mark.parametrize(("separator", "decimal"), [(",", "."), (";", ",")])
def test_long_decimals_are_rounded_as_python_rounds_them(separator, decimal):
    low = np.random.default_rng(0).lognormal(-6, 3, 600).astype(np.float32)
    halfway = (low.astype(float) + np.nextafter(low, np.float32("inf"))) / 2  # where the last digit decides
    cells = np.reshape([f"{value:.25f}" for value in halfway], (200, 3))
    content = pd.DataFrame(cells).add_prefix("s").rename("gene{}".format).to_csv(sep=separator)
    reference = read(content.replace(".", decimal), values="linear")
    np.testing.assert_array_equal(values_of(reference).T, cells.astype(float).astype(np.float32))


@pytest.fixture
def long_table(monkeypatch):
    """Forty lines that are read in several blocks, of which only the first ones are sampled."""
    monkeypatch.setattr(grid, "BLOCK_CELLS", 20)
    monkeypatch.setattr(grid, "SAMPLED_CELLS", 20)
    return "gene,s1,s2,s3\n" + "".join(f"gene{row},1,2,{row}\n" for row in range(39))


def test_blocks_are_joined_around_rows_that_hold_more_than_plain_numbers(long_table):
    reference = read(long_table + 'kind,T,B,T\n"two\nlines",1 234,Null,−2\ngene,s1,s2,s3\n001,4,NA,6\n')
    assert list(reference.genes.names[-3:]) == ["gene38", "two lines", "001"]
    assert list(reference.samples["kind"]) == ["T", "B", "T"]
    np.testing.assert_array_equal(values_of(reference)[2], [*range(39), -2, 6])
    np.testing.assert_array_equal(values_of(reference)[:2, -2:], [[1234, 4], [np.nan, np.nan]])


@pytest.mark.parametrize(
    ("ending", "said"),
    [
        ("A,1,TRUE,3\n", "line 41 of table has 'TRUE' in column s2"),
        ('"two\nlines",1,2,3\n\nA,1,2,x\n', "line 44 of table has 'x' in column s3"),
        ("A,1,2\nB,1,2,3,4\n", "line 41 of table has 3 fields"),
        ('"A,1",2,3\n', "line 41 of table has 3 fields"),
        ("A,1,2,3,,4\n", "line 41 of table has 6 fields"),
        ('"A,1,2,3\nB,1,2,3\n', "line 41 of table cannot be read.*unclosed quote"),
    ],
)
def test_an_error_in_a_late_block_names_its_line(long_table, ending, said):
    with pytest.raises(GenepanelError, match=said):
        read(long_table + ending)
