"""A transcriptome from FASTA files: its bases in one array, and the gene of each transcript."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import BinaryIO, cast

import dnaio
import numpy as np
import pandas as pd

from genepanel.errors import GenepanelError, listing
from genepanel.genes.features import Genes
from genepanel.genes.names import loose_name
from genepanel.genes.records import ensembl_id
from genepanel.probes.bases import UNKNOWN, encode
from genepanel.readers.table import open_unpacked
from genepanel.readers.transcript_genes import read_transcript_genes

MARGIN = 128  # unknown bases at both ends, so that no look to either side leaves the array
MOST_BASES, LONGEST_TRANSCRIPT = 1_500_000_000, 2_000_000
KEYED = {
    "symbol": re.compile(r"\b(?:gene_symbol|gene_name)[:=]([^\s\]]+)"),
    "gene": re.compile(r"\bgene(?:_id)?[:=]([^\s\]]+)"),
    "biotype": re.compile(r"\b(?:transcript_biotype|transcript_type|gbkey)[:=]([^\s\]]+)"),
}
REFSEQ = re.compile(r"[NX][MR]_\S+ .*\(([^()\s]+)\), (?:.*, )?([^,]+)")
STRUCTURAL = re.compile(r"(Mt_)?[rt]RNA|(ribosomal|transfer) RNA", re.I)
CODING = ("protein_coding", "mRNA")


@dataclass(frozen=True)
class Transcriptome:
    table: pd.DataFrame
    """By transcript: `transcript`, `symbol`, `gene_id`, `biotype`, `gene` (a number), `start` and `stop`."""
    bases: np.ndarray
    """Each gene's transcripts follow each other, with an unknown base between two."""

    @cached_property
    def first_transcripts(self) -> np.ndarray:
        """For each gene, and one more for the end."""
        return np.searchsorted(self.table["gene"], np.arange(self.table["gene"].iloc[-1] + 2))

    @cached_property
    def genes(self) -> Genes:
        """One that no header names is called after its transcript."""
        first = self.table.iloc[self.first_transcripts[:-1]]
        names = first["symbol"].where(
            first["symbol"] != "", first["gene_id"].where(first["gene_id"] != "", first["transcript"])
        )
        return Genes(names.to_numpy(object), first["gene_id"].to_numpy(object))

    @cached_property
    def gene_starts(self) -> np.ndarray:
        """In `bases`, with one more for the end."""
        return np.append(self.table["start"].to_numpy()[self.first_transcripts[:-1]], len(self.bases) - MARGIN)

    @cached_property
    def coding(self) -> np.ndarray:
        """For each gene. Without biotypes, all count as coding."""
        known = self.table["biotype"].isin([*CODING, ""])
        return np.bincount(self.table["gene"], known) > 0

    def genes_at(self, positions: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.gene_starts, positions, "right") - 1

    def transcripts_of(self, gene: int) -> pd.DataFrame:
        return self.table.iloc[self.first_transcripts[gene] : self.first_transcripts[gene + 1]]

    def structural_rna(self) -> list[np.ndarray]:
        rows = self.table[self.table["biotype"].str.fullmatch(STRUCTURAL)]
        return [self.bases[start:stop] for start, stop in zip(rows["start"], rows["stop"], strict=True)]


def read_transcripts(paths: Sequence[Path], annotations: Sequence[Path]) -> Transcriptome:
    records: dict[str, tuple[tuple[str, str, str, str], np.ndarray]] = {}
    total = 0
    for path in paths:
        for header, bases in _read_fasta(path):
            records.setdefault((fields := parse_header(header))[0], (fields, bases))
            if (total := total + len(bases)) > MOST_BASES or len(bases) > LONGEST_TRANSCRIPT:
                raise GenepanelError(
                    f"{path.name} is too long for transcripts, and may be a genome. Give the cDNA and ncRNA files."
                )
    table = pd.DataFrame(
        [fields for fields, _ in records.values()], columns=["transcript", "symbol", "gene_id", "biotype"], dtype=object
    )
    table = _with_annotation(table, annotations)
    if ((table["symbol"] == "") & (table["gene_id"] == "")).mean() > 0.5:
        raise GenepanelError(
            f"the headers of {listing([path.name for path in paths])} name no genes "
            f"({listing(list(table['transcript'][:2]))}). "
            "Give the GTF of the same release, or a table of transcripts and genes, as --annotation."
        )
    # The copies of a gene on other haplotypes have its symbol, and other IDs.
    keys = (symbol or id or transcript for transcript, symbol, id in table.iloc[:, :3].itertuples(index=False))
    table["gene"] = pd.factorize(pd.Series(keys, dtype=object))[0]
    sequences = [bases for _, bases in records.values()]
    table = table.assign(length=list(map(len, sequences))).sort_values("gene", kind="stable")
    table["stop"] = MARGIN + (table["length"] + 1).cumsum() - 1
    table["start"] = table["stop"] - table.pop("length")
    joined = np.full(table["stop"].iloc[-1] + 1 + MARGIN, UNKNOWN, np.uint8)
    for record, start, stop in zip(table.index, table["start"], table["stop"], strict=True):
        joined[start:stop] = sequences[record]
    return Transcriptome(table.reset_index(drop=True), joined)


def parse_header(header: str) -> tuple[str, str, str, str]:
    """The transcript, symbol, gene ID and biotype, as GENCODE, Ensembl or RefSeq give them. Some may be empty."""
    if len(fields := header.rstrip("|").split("|")) >= 7 and ensembl_id(fields[1]):
        return fields[0], fields[5], ensembl_id(fields[1]), fields[7] if len(fields) == 8 else "protein_coding"
    found = {field: match[1] for field, pattern in KEYED.items() if (match := pattern.search(header))}
    if not found and (match := REFSEQ.fullmatch(header.partition(";")[0].strip())):
        found = {"symbol": match[1], "biotype": match[2]}
    gene, transcript = found.get("gene", ""), next(iter(header.split()), "")
    id = ensembl_id(gene) or (gene if "symbol" in found else "")
    return transcript, found.get("symbol", "" if id else gene), id, found.get("biotype", "")


def _read_fasta(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    known = total = 0
    with open_unpacked(path) as file:
        try:
            with dnaio.FastaReader(cast(BinaryIO, file)) as records:
                for record in records:
                    bases = encode(record.sequence)
                    known, total = known + int(np.count_nonzero(bases != UNKNOWN)), total + len(bases)
                    yield record.name, bases
        except (dnaio.FileFormatError, ValueError) as error:
            raise GenepanelError(f"{path.name} is not a FASTA file of transcripts ({str(error)[:100]}).") from error
    if known <= 0.9 * total:
        raise GenepanelError(
            f"{path.name} does not hold DNA or RNA sequences. Give the cDNA file, and not the proteins."
        )


def _with_annotation(table: pd.DataFrame, annotations: Sequence[Path]) -> pd.DataFrame:
    if not (unnamed := (table["symbol"] == "") & (table["gene_id"] == "")).any():
        return table
    genes: dict[str, tuple[str, str, str]] = defaultdict(lambda: ("", "", ""))
    for path in reversed(annotations):
        genes |= {loose_name(_unversioned(name)): gene for name, gene in read_transcript_genes(path).items()}
    found = [genes[loose_name(_unversioned(name))] for name in table["transcript"][unnamed]]
    table.loc[unnamed, ["symbol", "gene_id", "biotype"]] = np.array(found, object)
    return table


def _unversioned(transcript: str) -> str:
    return re.sub(r"^(transcript:|rna-)|\.\d+$", "", transcript)
