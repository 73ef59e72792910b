"""The genes of a GTF or GFF3 file, read as a stream."""

import io
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import IO, Any

import oxbow
import pyarrow as pa
import pyarrow.compute as pc

from genepanel.errors import GenepanelError
from genepanel.genes.names import ENSEMBL
from genepanel.genes.records import GeneRecord, chromosome_name, ensembl_id

# The attributes that hold each field in the files of Ensembl, GENCODE, NCBI and UCSC, the best first.
SYMBOL, BIOTYPE, SYNONYMS = ("gene_name", "gene_symbol", "gene"), ("gene_type", "gene_biotype"), "gene_synonym"
GTF = {"gene": ("gene_id",), "transcript": ("transcript_id",), "symbol": SYMBOL, "biotype": BIOTYPE}
GFF3 = {"id": ("ID",), "gene": ("gene_id",), "symbol": (*SYMBOL, "Name"), "biotype": (*BIOTYPE, "biotype")}
TRANSCRIPT_TYPE: dict[str, tuple[str, ...]] = {"biotype": ("transcript_type", "transcript_biotype", "biotype")}
PARTS = "exon|CDS|UTR|codon|intron"
BATCH_LINES = 50_000

Opener = Callable[[], IO[bytes]]


def read_gtf(open_file: Opener, name: str) -> list[GeneRecord]:
    """Every line names its gene, and some files have only exons."""
    genes, lengths = dict[str, GeneRecord](), Counter[tuple[str, str]]()
    for lines in _gtf_batches(open_file, name, GTF):
        lines = lines.filter(pc.is_valid(lines["gene"]))
        starts = lines.group_by("gene", use_threads=False).aggregate([("line", "min")])["line_min"]
        for line in lines.filter(pc.is_in(lines["line"], starts)).to_pylist():
            genes.setdefault(line["gene"], _record(line, line["gene"]))
        exons = lines.filter(pc.equal(lines["type"], "exon"))
        lengths.update(_summed(exons, "gene", "transcript"))
    return _with_lengths(genes, ((gene, bases) for (gene, _), bases in lengths.items()))


def gtf_transcripts(open_file: Opener, name: str) -> dict[str, tuple[str, str, str]]:
    """The symbol, gene ID and biotype of each."""
    found = {}
    for lines in _gtf_batches(open_file, name, GTF | TRANSCRIPT_TYPE):
        keys = ["transcript", "symbol", "gene", "biotype"]
        for row in lines.filter(pc.is_valid(lines["transcript"])).group_by(keys).aggregate([]).to_pylist():
            id = ensembl_id(row["gene"] or "")
            found[row["transcript"]] = (row["symbol"] or (not id and row["gene"]) or "", id, row["biotype"] or "")
    return found


def gff3_transcripts(open_file: Opener, name: str) -> dict[str, tuple[str, str, str]]:
    genes, found = {}, {}
    for lines in _batches(oxbow.from_gff, open_file, name, GFF3 | TRANSCRIPT_TYPE, ["Parent"]):
        for line in lines.filter(pc.invert(pc.match_substring_regex(lines["type"], PARTS))).to_pylist():
            if not line["Parent"]:
                genes[line["id"]] = line["symbol"] or "", ensembl_id(line["gene"] or line["id"] or "")
            elif line["id"] and line["Parent"][0] in genes:
                found[line["id"]] = (*genes[line["Parent"][0]], line["biotype"] or line["type"])
    return found


def _gtf_batches(open_file: Opener, name: str, fields: dict[str, tuple[str, ...]]) -> Iterator[pa.Table]:
    return _batches(oxbow.from_gtf, lambda: io.BufferedReader(_StandardGtf(open_file())), name, fields, [SYNONYMS])


class _StandardGtf(io.RawIOBase):
    """The parser refuses a space before the attributes, and a backslash that escapes nothing."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file, self.waiting, self.position = file, io.BytesIO(), 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        """The parser requires this method, but only seeks to the current position."""
        if offset != (self.position if whence == io.SEEK_SET else 0):
            raise io.UnsupportedOperation("seek")
        return self.position

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not (size := self.waiting.readinto(buffer)):
            lines = self.file.read(1 << 20) + self.file.readline()
            self.waiting = io.BytesIO(re.sub(rb'\\(?!"[^;])', rb"\\\\", re.sub(rb"\t +", b"\t", lines)))
            size = self.waiting.readinto(buffer)
        self.position += size
        return size


def read_gff3(open_file: Opener, name: str) -> list[GeneRecord]:
    """An exon names its transcripts, and a transcript its gene."""
    genes, parents, lengths = dict[str, GeneRecord](), dict[str, str](), Counter[tuple[str, ...]]()
    for lines in _batches(oxbow.from_gff, open_file, name, GFF3, [SYNONYMS, "Parent"]):
        is_gene = pc.match_substring_regex(lines["type"], "^(.*_gene|gene|pseudogene)$")
        for line in lines.filter(pc.and_(is_gene, pc.is_null(lines["Parent"]))).to_pylist():
            genes.setdefault(line["id"], _record(line, line["gene"] or line["id"] or ""))
        children = lines.take(pc.list_parent_indices(lines["Parent"]))
        children = children.append_column("parent", pc.list_flatten(lines["Parent"]))
        parts = pc.match_substring_regex(children["type"], PARTS)
        parents.update(
            zip(*children.filter(pc.invert(parts)).select(["id", "parent"]).to_pydict().values(), strict=True)
        )
        lengths.update(_summed(children.filter(pc.equal(children["type"], "exon")), "parent"))
    return _with_lengths(genes, ((parents.get(owner, owner), bases) for (owner,), bases in lengths.items()))


def _batches(
    parse: Callable, open_file: Opener, name: str, single: dict[str, tuple[str, ...]], repeated: list[str]
) -> Iterator[pa.Table]:
    # All are asked for as arrays, since oxbow fails on a string that a line repeats.
    attributes = [(key, "Array") for key in dict.fromkeys([*(k for keys in single.values() for k in keys), *repeated])]
    fields = ["seqid", "type", "start", "end"]
    try:
        for batch in parse(open_file, None, fields=fields, attribute_defs=attributes, batch_size=BATCH_LINES).batches():
            lines = pa.record_batch(batch)
            columns = {"line": pa.array(range(len(lines))), "seqid": lines["seqid"], "type": lines["type"]}
            columns["bases"] = pc.add(pc.subtract(lines["end"], lines["start"]), 1)
            for field, keys in single.items():
                columns[field] = pc.coalesce(*(pc.binary_join(lines["attributes"].field(key), ",") for key in keys))
            yield pa.table(columns | {key: lines["attributes"].field(key) for key in repeated})
    except Exception as error:  # oxbow raises no class of its own
        raise GenepanelError(
            f"{name} is cut short or damaged ({str(error).splitlines()[0]}). Copy it again."
        ) from error


def _summed(exons: pa.Table, *keys: str) -> dict:
    sums = exons.group_by(keys, use_threads=False).aggregate([("bases", "sum")]).to_pydict()
    return {tuple(key): bases or 0 for *key, bases in zip(*(sums[key] for key in (*keys, "bases_sum")), strict=True)}


def _record(line: dict, identifier: str) -> GeneRecord:
    symbol, id = line["symbol"] or identifier.removeprefix("gene:"), ensembl_id(identifier)
    return GeneRecord(
        symbol="" if ENSEMBL.fullmatch(symbol) else symbol,
        ids=(id,) if id else (),
        aliases=tuple(line[SYNONYMS] or ()),
        biotype=line["biotype"] or "pseudogene" * (line["type"] == "pseudogene"),
        chromosome=chromosome_name(line["seqid"]),
    )


def _with_lengths(genes: dict[str, GeneRecord], transcripts: Iterator[tuple[str, int]]) -> list[GeneRecord]:
    """A gene's length is that of its longest transcript. If two genes share an ID, the second is the copy on Y."""
    longest, records = Counter[str](), dict[str, GeneRecord]()
    for gene, bases in transcripts:
        longest[gene] = max(longest[gene], bases)
    for gene, record in genes.items():
        records.setdefault(record.id or gene, replace(record, length=longest[gene] or None))
    return list(records.values())
