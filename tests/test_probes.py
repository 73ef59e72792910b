"""Probe design. Biopython and plain string searches are the oracles."""

import gzip
import json
import re
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from Bio.Seq import complement, reverse_complement
from Bio.SeqUtils import MeltingTemp, gc_fraction
from planted import listed, planted_counts
from test_docs import ROOT, run

import genepanel
from genepanel.errors import GenepanelError
from genepanel.probes.bases import encode, melting_temperatures
from genepanel.probes.chemistry import CHEMISTRIES
from genepanel.probes.hcr import pair_at
from genepanel.probes.index import SeedIndex
from genepanel.probes.transcripts import parse_header, read_transcripts
from genepanel.readers.sequences import read_sequences

pytestmark = pytest.mark.filterwarnings("ignore::genepanel.GenepanelWarning")
PANEL = ["gene1", "gene4", "gene7", "gene10", "gene20"]


def dna(length, seed, letters="ACGT"):
    return "".join(np.random.default_rng(seed).choice(list(letters), length))


def mutated(bases, places):
    return "".join(complement(base) if place in places else base for place, base in enumerate(bases))


def fasta(path, genes):
    Path(path).write_text("".join(f">T{name}.1 gene_symbol:{name}\n{bases}\n" for name, bases in genes.items()))
    return Path(path)


def table(path):
    return pd.read_csv(path, sep="\t", keep_default_na=False)


@pytest.fixture
def genes():
    """gene0 has a near copy in gene30, and gene3 is short."""
    genes = {f"gene{gene}": dna(3000, gene) for gene in range(60)}
    genes |= {"gene30": mutated(genes["gene0"], range(7, 3000, 16)), "gene3": dna(300, 3)}
    fasta("cdna.fa", genes)
    Path("readouts.tsv").write_text("id\tseq\n" + "".join(f"R{n}\t{dna(20, 100 + n, 'ACT')}\n" for n in range(16)))
    return genes


def design(panel=PANEL, chemistry="merfish", **options):
    given = {"transcripts": "cdna.fa"} | ({"readouts": "readouts.tsv"} if chemistry == "merfish" else {})
    return genepanel.probes(panel, chemistry=chemistry, **given | options)


def test_melting_temperatures_are_biopythons():
    bases = dna(200, 0)
    expected = [
        MeltingTemp.Tm_NN(bases[start : start + 30], nn_table=MeltingTemp.DNA_NN4, Na=300, dnac1=5, dnac2=0)
        for start in range(171)
    ]
    assert melting_temperatures(encode(bases), 30)[:171] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("chemistry", CHEMISTRIES)
def test_every_oligo_is_antisense_to_its_place(genes, chemistry):
    oligos, rules = design(chemistry=chemistry, out="out").oligos, CHEMISTRIES[chemistry]
    assert set(oligos["gene"]) == set(PANEL)
    for oligo in oligos.itertuples():
        assert genes[oligo.gene][oligo.start - 1 :].startswith(oligo.target)
        assert reverse_complement(oligo.target) in oligo.sequence
        assert oligo.target not in oligo.sequence
        assert rules.min_gc <= 100 * gc_fraction(oligo.target) + 1e-9 <= rules.max_gc + 1e-6
    assert oligos.groupby("gene")["start"].agg(np.ptp).min() > 2000
    assert Path("out/probes.fasta").read_text().splitlines()[1::2] == list(oligos["sequence"])
    sheet = pd.read_excel("out/idt_opools.xlsx")
    assert list(sheet) == ["Pool name", "Sequence"]
    assert list(sheet["Sequence"]) == list(oligos["sequence"])
    assert "tested at the bench" in Path("out/report.html").read_text()


def test_probes_for_a_transcript_without_g_have_no_c():
    fasta("cdna.fa", {"gene1": dna(2000, 0, "ACCT").replace("T", "U"), "gene2": dna(500, 1)})
    assert set("".join(design(["gene1"], "smfish").oligos["sequence"])) == set("AGT")


def test_merfish_oligos_light_the_bits_of_the_runs_codeword_equally(genes, reference, cli):
    forward, reverse = dna(20, 200), dna(20, 201)
    Path("primers.fa").write_text(f">T7_R\nGAATTTAATACGACTCACTATAGGG{reverse}\n>fwd\n{forward}\n")
    genepanel.select(reference, k=6, labels="cell_type", trials=1, exclude=["gene0", "gene3", "gene30"], out="run")
    oligos = design("run", primers="primers.fa", out="out").oligos
    book = pd.read_csv("out/codebook.csv", index_col="name")
    exported = [line.split(",") for line in cli("export", "run", "--format", "merlin").stdout.splitlines()[1:]]
    assert {row[0]: list(map(int, row[2:])) for row in exported} == {n: list(r[1:]) for n, r in book.iterrows()}
    readouts = table("readouts.tsv").set_index("id")["seq"]
    for gene, own in oligos.groupby("gene")["sequence"]:
        lit = Counter(name for oligo in own for name, bases in readouts.items() if reverse_complement(bases) in oligo)
        assert lit == dict.fromkeys(book.columns[book.loc[gene] == 1], len(own) * 3 / 4)
        assert book.loc[gene, "id"] == f"T{gene}.1"
        assert all(oligo.startswith(forward) and reverse_complement(oligo).startswith(reverse) for oligo in own)

    dropped = oligos["gene"][0]
    genepanel.revise("run", drop=[dropped], add=["gene40"], out="revised")
    readouts.sort_index(ascending=False).to_csv("shuffled.csv")
    new = design("revised", only_new=True, codebook="out/codebook.csv", readouts="shuffled.csv", out="new").oligos
    word = pd.read_csv("new/codebook.csv", index_col="name").loc["gene40"]
    assert set(new["gene"]) == {"gene40"}
    lit = {name for name, bases in readouts.items() if reverse_complement(bases) in "N".join(new["sequence"])}
    assert lit == set(word.index[word == 1])
    with pytest.raises(GenepanelError, match="--codebook"):
        design("revised", only_new=True)
    kept = [gene for gene in oligos["gene"].unique() if gene != dropped]
    assert pd.read_csv("new/codebook.csv", index_col="name").loc[kept].iloc[:, 1:].equals(book.loc[kept].iloc[:, 1:])


@pytest.mark.parametrize(("name", "amplifier"), [("imp", "B1"), ("pros", "B3")])
def test_hcr_pairs_are_those_of_another_tool(shared, name, amplifier):
    stem = f"{shared}/sequences/hcr_{name}-exon_HCR{amplifier}"
    ours = {
        oligo.sequence
        for target in pd.read_csv(f"{stem}_details.csv")["target_sequence"]
        for oligo in pair_at(SimpleNamespace(bases=encode(target), rules=CHEMISTRIES["hcr"]), 0, amplifier)
    }
    assert ours == set(pd.read_csv(f"{stem}_probes.csv")["sequence"].str.upper())


def test_hcr_channels_have_their_own_amplifiers_and_no_dim_gene_in_the_autofluorescent_one(genes):
    adata = planted_counts()
    channels = {"channel_names": "488,546,647", "autofluorescent": "488", "amplifiers": "B2,B4,B5"}
    panel = ["gene20", "gene21", "gene1", "gene22", "gene23", "gene4"]
    oligos = design(panel, "hcr", data=adata, labels="cell_type", **channels).oligos
    assert set(zip(oligos["channel"], oligos["amplifier"], strict=True)) == {
        ("488", "B2"),
        ("546", "B4"),
        ("647", "B5"),
    }
    assert set(oligos.query("channel == '488'")["gene"]) == {"gene1", "gene4"}
    assert oligos.groupby(["round", "channel"])["gene"].nunique().max() == 1
    assert set(oligos["start"].to_numpy()[1::2] - oligos["start"].to_numpy()[::2]) == {27}


def test_new_hcr_genes_take_the_amplifiers_of_the_earlier_order(genes):
    design(PANEL[:3], "hcr", amplifiers="B3,B4", out="first")
    new = design(PANEL, "hcr", codebook="first/rounds.tsv", only_new=True).oligos
    assert set(zip(new["gene"], new["amplifier"], strict=True)) == {("gene10", "B4"), ("gene20", "B3")}
    with pytest.raises(GenepanelError, match="B3,B4"):
        design(PANEL, "hcr", codebook="first/rounds.tsv", amplifiers="B1,B2")


def test_near_matches_are_found_and_none_is_invented():
    random, own = np.random.default_rng(0), dna(6000, 0)
    copies = {
        f"copy{n}": dna(40, n + 1) + mutated(own[30 * n : 30 * n + 30], random.choice(30, 3, False)) + dna(40, n + 999)
        for n in range(200)
    }
    index = SeedIndex.build(read_transcripts([fasta("cdna.fa", {"own": own} | copies)], []))
    found = [
        row
        for one in index.matches(encode(own), np.zeros(6000, int), 30, 0.83)
        for row in zip(one.windows, one.genes, one.identical, strict=True)
    ]
    assert len({gene for window, gene, _ in found if window == 30 * (gene - 1)}) >= 190
    for window, gene, identical in found[::10]:
        other = copies[f"copy{gene - 1}"]
        assert identical in [sum(map(str.__eq__, own[window : window + 30], other[at:])) for at in range(len(other))]


def test_a_gene_with_too_few_probes_is_explained(genes):
    with pytest.warns(genepanel.GenepanelWarning) as warned:
        result = design(["gene0", "gene1", "gene3", "gene4", "absent"]).genes.set_index("gene")
    assert list(result["status"]) == ["too few", "ok", "too few", "ok", "not in the transcripts"]
    assert result.loc["gene0", "paralogues"] == "gene30"
    assert result.loc["gene0", "if_relaxed"].startswith("other genes: ")
    assert all(name in "".join(str(one.message) for one in warned) for name in ("gene30", "gene3 has", "absent"))


def test_a_paralogue_that_is_hardly_expressed_does_not_cost_a_gene_its_probes(genes):
    adata = planted_counts()
    adata.X = adata.X.multiply(np.where(np.arange(60) == 30, 0, 1)).tocsr()
    assert design(["gene0"], data=adata, labels="cell_type").genes["status"][0] == "ok"
    assert design(["gene0"], data=planted_counts(), labels="cell_type").genes["found"][0] < 10


def test_sites_avoid_rrna_and_prefer_what_isoforms_share():
    shared, own = dna(4000, 0), dna(4000, 1)
    records = {"A gene_symbol:gene1": own + shared, "B gene_symbol:gene1": shared, "C gene_symbol:gene1": shared}
    pieces = "N".join(shared[start : start + 16] for start in range(0, 1000, 12))
    records["D gene_symbol:RNA5S1 transcript_biotype:rRNA"] = pieces
    Path("cdna.fa").write_text("".join(f">{header}\n{bases}\n" for header, bases in records.items()))
    targets = design(["gene1"], "smfish").oligos["target"]
    assert len(targets) == 48
    assert all(target in shared[980:] for target in targets)


def test_select_takes_only_genes_that_can_be_probed(genes, reference):
    options = {"k": 6, "labels": "cell_type", "trials": 2, "transcripts": "cdna.fa", "chemistry": "merfish"}
    result = genepanel.select(reference, **options, exclude=["gene1", "gene4"], out="run")
    offered = {name for gene in result.report.genes for name in (gene.gene, *gene.backups)}
    assert {"gene2", "gene5"} <= offered
    assert not offered & {"gene0", "gene3", "gene30"}
    with pytest.warns(genepanel.GenepanelWarning, match="gene0.*gene30"):
        genepanel.select(reference, **options, include=["gene0"])
    Path("cdna.fa").unlink()
    assert not set(genepanel.replace("run", ["gene2"]).panel) & {"gene0", "gene3", "gene30"}


def test_the_index_is_used_again_until_the_file_changes(genes):
    first, second = design(), design()
    fasta("cdna.fa", genes | {"gene1": dna(3000, 999)})
    third = design()
    assert ["Used the index" in "".join(one.report.notes) for one in (first, second, third)] == [False, True, False]
    assert first.oligos.equals(second.oligos)
    assert third.oligos["target"][0] in dna(3000, 999)


@pytest.mark.parametrize(
    "header",
    [
        "T1 cdna chromosome:GRCh38:16:1:9:1 gene:ENSG00000206172.8 transcript_biotype:protein_coding gene_symbol:HBA1",
        "T1|ENSG00000206172.8|OTTHUMG1|OTTHUMT1|HBA1-201|HBA1|577|protein_coding|",
        "T1|ENSG00000206172.8|OTTHUMG1|OTTHUMT1|HBA1-201|HBA1|577|UTR5:1-37|CDS:38-466|UTR3:467-577|",
        "NM_000558.5 Homo sapiens hemoglobin (Hb) subunit alpha 1 (HBA1), transcript variant 2, mRNA",
    ],
)
def test_headers_name_their_gene(header):
    transcript, symbol, _, biotype = parse_header(header)
    assert (symbol, transcript in ("T1", "NM_000558.5"), biotype in ("protein_coding", "mRNA")) == ("HBA1", True, True)


@pytest.mark.parametrize("name", ["genes.gtf", "genes.tsv"])
def test_bare_headers_take_their_genes_from_an_annotation(genes, name):
    expected = design().oligos
    Path("bare.fa.gz").write_bytes(gzip.compress("".join(f">T{n}.1\n{b.lower()}\n" for n, b in genes.items()).encode()))
    with pytest.raises(GenepanelError, match="--annotation"):
        design(transcripts="bare.fa.gz")
    line = '1\tx\t{0}\t1\t3000\t.\t+\t.\tgene_id "G{1}"; transcript_id "T{1}"; gene_name "{1}";\n'
    Path("genes.gtf").write_text("".join(line.format(kind, n) for n in genes for kind in ("transcript", "exon")))
    Path("genes.tsv").write_text("Transcript stable ID\tGene name\n" + "".join(f"T{n}\t{n}\n" for n in genes))
    assert list(design(transcripts="bare.fa.gz", annotation=name).oligos["sequence"]) == list(expected["sequence"])


@pytest.mark.parametrize(
    "text",
    [
        "R1,{0}\nR2,{1}",
        "Name;Sequence\n\nR1;/5Cy5/{0}\nR2;5'-{1}-3'\n",
        ">R1 red\n{0}\n>R2\n{1}\n",
        "{0}\n{1}",
        "Bit,Name,Sequence\n10,b,[Cy5]{1}\n2,a,Cy5-{0}",
    ],
)
def test_readouts_are_read_as_labs_keep_them(text):
    Path("readouts.txt").write_text(text.format(dna(20, 0).lower(), dna(20, 1)))
    assert list(read_sequences(Path("readouts.txt")).values()) == [dna(20, 0), dna(20, 1)]


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("readouts.tsv", "\n".join(dna(20, n) for n in range(3)), "3 readouts"),
        ("readouts.tsv", "\n".join(dna(20, n % 15) for n in range(16)), "repeats or complements"),
        ("readouts.tsv", f"{dna(20, 0)}\n{reverse_complement(dna(20, 0))}", "repeats or complements"),
        ("readouts.tsv", "X" + "\n".join(dna(20, n) for n in range(17)), "not a sequence"),
        ("cdna.fa", ">P1 gene_symbol:gene1\nMVLSPADKTNVKAAWGKVGAHAGEYGAEALERMFLSF\n", "proteins"),
        ("cdna.fa", "gene1,gene2\n1,2\n", "not a FASTA"),
        ("readouts.tsv", "id,seq\nR0,\n" + "\n".join(f"R{n},{dna(20, n)}" for n in range(1, 17)), "R0 has no seq"),
        ("cdna.fa", "", "cdna.fa"),
        ("cdna.fa", "".join(f">T{n} gene_symbol:YAL{n}W\n{dna(99, n)}\n" for n in range(9)), "species"),
    ],
    ids=range(9),
)
def test_bad_input_is_refused_and_nothing_is_written(genes, file, text, message):
    Path(file).write_text(text)
    with pytest.raises(GenepanelError, match=message):
        design(out="out")
    assert not Path("out").exists()


def test_mouse_genes_are_refused_with_human_transcripts():
    names = ["Actb", "Gapdh", "Pvalb", "Sst", "Gad1"]
    fasta("cdna.fa", {name.upper(): dna(2000, seed) for seed, name in enumerate(names)})
    with pytest.raises(GenepanelError, match="mouse"):
        design(names, "hcr")


def test_real_paralogues_are_named(shared, cli):
    transcripts = shared / "sequences/human_chr16_refseq110.transcripts.fa.gz"
    listed("genes.txt", ["HBA1", "TPSAB1", "CDH1"])
    cli("probes", "genes.txt", "--transcripts", transcripts, "--chemistry", "hcr", "--out", "out")
    genes = json.loads(Path("out/report.json").read_text())["genes"]
    assert [(gene["status"], set(gene["paralogues"])) for gene in genes[:2]] == [
        ("too few", {"HBA2"}),
        ("too few", {"TPSB2", "TPSD1"}),
    ]
    assert genes[2]["status"] == "ok"


def test_the_commands_of_the_manual(genes, reference, cli):
    Path("reference.h5ad").symlink_to(reference)
    for line in re.findall(r"^genepanel ((?:select|probes) .*)", (ROOT / "docs/probes.md").read_text(), re.MULTILINE):
        cli(*line.split())
    for folder in CHEMISTRIES:
        assert set(table(f"{folder}/probes.tsv")["gene"]) == set(Path("run/panel.txt").read_text().split())


def test_the_pipeline_goes_from_a_reference_to_a_pool(genes, reference):
    run("bash", ROOT / "examples/oligos.sh", reference, "cdna.fa", "readouts.tsv")
    counts = table("oligos/probes.tsv")["gene"].value_counts()
    assert len(counts) == 12
    assert counts.min() >= 48
