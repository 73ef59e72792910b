"""From the files of --annotation, and a vendor's list, to the nomenclature of a data set."""

import re
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from genepanel.errors import GenepanelError, UsageError, counted, listing
from genepanel.genes.features import Genes
from genepanel.genes.lists import GeneList, join_lists
from genepanel.genes.nomenclature import Nomenclature
from genepanel.genes.records import UNKNOWN, GeneRecord, GeneSource, ensembl_id, merge_sources
from genepanel.genes.species import of_one_species, species_taken
from genepanel.messages import Messages
from genepanel.readers.gene_table import read_gene_table
from genepanel.readers.table import PIECE, STDIN, open_unpacked, read_tables

FEATURE_LINE = re.compile(rb"^(?:[^\t\n]+\t){3}\d+\t\d+\t[^\t\n]+\t[-+.?]\t[012.]\t *\w+(?P<joiner>[ =])", re.M)


@dataclass(frozen=True)
class GeneSources:
    """The gene annotation that the user gave, for any species."""

    files: Sequence[GeneSource] = ()
    vendor: GeneSource | None = None

    @classmethod
    def read(cls, paths: Iterable[Path], candidates: Iterable[GeneList] = ()) -> "GeneSources":
        """A list of candidates is treated as a vendor's list if each symbol has an Ensembl ID."""
        files = [GeneSource(path.name, _read_records(path)) for path in paths]
        if empty := [file.name for file in files if not file.records]:
            raise GenepanelError(f"no genes were found in {listing(empty)}.")
        if not (offers := [listed for listed in candidates if listed.pairs]):
            return cls(files)
        pairs = {ensembl_id(id): symbol for listed in offers for symbol, id in listed.pairs}
        records = [GeneRecord(symbol, (id,), vendor_symbol=symbol, vendor_id=id) for id, symbol in pairs.items()]
        return cls(files, GeneSource(join_lists(offers).name, records))

    def __bool__(self) -> bool:
        return bool(self.files or self.vendor)

    def nomenclature_for(
        self, genes: Genes, name: str, messages: Messages, stored: Nomenclature | None = None
    ) -> Nomenclature | None:
        """For the species of these genes, which are those of `name`. `stored` is a run's, which it adds to."""
        if not self:
            return stored
        given = [*self.files, *filter(None, [self.vendor])]
        kept = of_one_species(given, list(genes.names), list(genes.ids))
        for source, own in zip(given, kept, strict=True):
            if not own.records:
                complaint = (
                    f"{source.name} ({_examples(source)}) does not match {name} ({listing(list(genes.names[:3]))}). "
                    "It is for another species, or uses another type of gene name."
                )
                if source is self.vendor or not any(file.records for file in kept[: len(self.files)]):
                    raise GenepanelError(f"{complaint} Give one that matches.")
                messages.warn(f"{complaint} It was not used.")
        if self.vendor and (species := species_taken(self.vendor, kept[-1])) and not any(map(ensembl_id, genes.ids)):
            messages.note(f"The genes of {name} were identified as {species} genes from their names and letter case.")
        earlier = list(stored.records) if stored else []
        if self.vendor:  # it takes the place of the run's own
            earlier = [replace(record, vendor_symbol="", vendor_id="") for record in earlier]
        return Nomenclature(merge_sources([GeneSource(name, earlier), *kept]))

    def check_coverage(self, genes: Genes, name: str, messages: Messages) -> None:
        """The genes must already have their annotation."""
        if not self.files:
            return
        known, renamed = sum(record is not UNKNOWN for record in genes.records), (genes.symbols != genes.names).sum()
        if not known:
            raise GenepanelError(
                f"--annotation {listing([file.name for file in self.files])} ({_examples(self.files[0])}) has no gene "
                f"of {name} ({listing(list(genes.names[:3]))}). Check the species and the type of gene name (symbol "
                "or ID)."
            )
        messages.note(
            f"The annotation has {known:,} of the {counted(len(genes), 'gene')} of {name}."
            + f" It has another symbol for {renamed:,} of them." * bool(renamed)
        )


def _examples(source: GeneSource) -> str:
    return listing([record.symbol or record.id for record in source.records[:3]])


def feature_joiner(path: Path) -> bytes | None:
    """What stands between an attribute and its value: = in a GFF3, and a space in a GTF. None for a table."""
    if path == STDIN or (path.exists() and not path.is_file()):
        raise UsageError(f"--annotation {path} must be a file, and not a folder or a pipe.")
    with open_unpacked(path) as stream:
        line = FEATURE_LINE.search(stream.read(PIECE))
    return line and line["joiner"]


def _read_records(path: Path) -> list[GeneRecord]:
    if (joiner := feature_joiner(path)) is None:
        table, *others = read_tables(path)
        if others:  # the longest sheet of a workbook
            table = max(table, *others, key=lambda sheet: sum(1 for _ in sheet.rows()))
        return read_gene_table(table)
    from genepanel.readers.formats.gene_models import read_gff3, read_gtf  # oxbow is slow to import

    with ExitStack() as opened:
        read = read_gff3 if joiner == b"=" else read_gtf
        return read(lambda: opened.enter_context(open_unpacked(path)), path.name)
