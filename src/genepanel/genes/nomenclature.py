"""Finding a gene by its ID, its symbol or an alias."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from genepanel.errors import GenepanelError, listing
from genepanel.genes.names import loose_name, split_name
from genepanel.genes.records import UNKNOWN, GeneRecord

PRIMARY_CHROMOSOME = re.compile(r"(?!Y$)\w{1,4}")  # not a patch or a haplotype, nor the Y copy of a gene on X


class Nomenclature:
    """The genes of one species."""

    def __init__(self, records: Sequence[GeneRecord]) -> None:
        self.records = records
        self.has_vendor_list = any(record.vendor_symbol for record in records)
        self._ids = self._by(lambda record: record.ids)
        self._symbols = self._by(lambda record: (record.symbol,))
        self._previous = self._by(lambda record: record.previous)
        self._aliases = self._by(lambda record: record.aliases)

    def _by(self, names: Callable[[GeneRecord], Iterable[str]]) -> dict[str, list[GeneRecord]]:
        found = defaultdict(list)
        for record in self.records:
            for key in {loose_name(name) for name in names(record) if name}:
                found[key].append(record)
        return dict(found)

    def identify(self, name: str, id: str = "") -> GeneRecord:
        """Look up a name that a user typed. An alias of several genes is an error."""
        if (record := self._official(name, id)) is not UNKNOWN:
            # A locus without an Ensembl ID, such as a QTL, has no transcript to probe.
            return record if id or record.id else self.coding_gene_with_alias(name) or record
        key = loose_name(name)
        meant = _one_for_each_symbol([*self._previous.get(key, ()), *self._aliases.get(key, ())])
        if len(meant) > 1:
            symbols = listing(sorted(record.symbol for record in meant))
            raise GenepanelError(f"{name} is an alias of several genes: {symbols}. Write the one that you mean.")
        return next(iter(meant), UNKNOWN)

    def coding_gene_with_alias(self, name: str) -> GeneRecord | None:
        """If this is the symbol of a locus that codes no protein, the one coding gene that has it as an alias."""
        official, key = self._official(name, ""), loose_name(name)
        if not official.biotype or official.is_coding or loose_name(official.symbol) != key:
            return None
        meant = _one_for_each_symbol([*self._previous.get(key, ()), *self._aliases.get(key, ())])
        coding = [record for record in meant if record.is_coding]
        return coding[0] if len(coding) == 1 else None

    def is_symbol(self, name: str) -> bool:
        return loose_name(name) in self._symbols

    def contradicts(self, name: str, id: str) -> bool:
        """Whether the ID is that of a gene which never had this symbol, while another gene does."""
        if not (meant := self._ids.get(loose_name(id))) or not self.is_symbol(name):
            return False
        return loose_name(name) not in {
            loose_name(own) for one in meant for own in (one.symbol, *one.previous, *one.aliases)
        }

    def describe(self, names: Sequence[str], ids: Sequence[str]) -> list[GeneRecord]:
        """Look up the features of one data set, whose names were once official symbols.

        An old name cannot refer to a gene that another feature already matches. An ambiguous name gets no record.
        """
        records = [self._official(name, id) for name, id in zip(names, ids, strict=True)]
        self._restore_passed_symbols(names, ids, records)
        old = {name: loose_name(name) for name, record in zip(names, records, strict=True) if record is UNKNOWN}
        taken, settled = {record.symbol for record in records}, dict[str, GeneRecord]()
        while True:
            claims = defaultdict(list)
            for name, key in old.items():
                meant = _one_for_each_symbol(self._previous.get(key) or self._aliases.get(key, ()))
                if name not in settled and len(free := [one for one in meant if one.symbol not in taken]) == 1:
                    claims[free[0]].append(name)
            if not claims:
                return [settled.get(n, r) if r is UNKNOWN else r for n, r in zip(names, records, strict=True)]
            for record, claimants in claims.items():
                taken.add(record.symbol)
                former = [name for name in claimants if name in record.previous] or claimants
                settled |= {former[0]: record} if len(former) == 1 else {}

    def _restore_passed_symbols(self, names: Sequence[str], ids: Sequence[str], records: list[GeneRecord]) -> None:
        """If the data has LSMD1 (now NAA38), then its NAA38 is the gene that had this symbol before."""
        places = {record.symbol: place for place, record in enumerate(records)}
        for place, name in enumerate(names):
            now = self._previous.get(loose_name(name), ()) if records[place] is UNKNOWN else ()
            if len(now) != 1 or (holder := places.get(now[0].symbol)) is None or ids[holder]:
                continue
            before = self._previous.get(loose_name(names[holder]), ())
            if len(free := [record for record in before if record.symbol not in places]) == 1:
                records[place], records[holder] = now[0], free[0]
                places |= {now[0].symbol: place, free[0].symbol: holder}

    def _official(self, name: str, id: str) -> GeneRecord:
        symbol, inner = split_name(name)
        key = loose_name(symbol)
        for one in (loose_name(id), loose_name(inner), key):
            if one in self._ids:
                # NCBI gives one Ensembl ID to a gene and to another that lies within it.
                return max(
                    self._ids[one],
                    key=lambda record: (
                        loose_name(record.symbol) == key,
                        key in map(loose_name, (*record.previous, *record.aliases)),
                    ),
                )
        same_symbol = self._symbols.get(key, [])
        # The fly has genes that differ only in case.
        found = _one_for_each_symbol([record for record in same_symbol if record.symbol == symbol] or same_symbol)
        return found[0] if len(found) == 1 else UNKNOWN

    def needed_for(self, names: Iterable[str]) -> "Nomenclature":
        """A part that gives the same answers for these names and IDs, and for every other name of their genes."""
        tables = (self._ids, self._symbols, self._previous, self._aliases)

        def answering(asked: Iterable[str]) -> set[GeneRecord]:
            return {record for key in set(map(loose_name, asked)) for table in tables for record in table.get(key, ())}

        own = answering(names)
        kept = own | answering(name for record in own for name in (record.symbol, *record.previous, *record.aliases))
        return Nomenclature([record for record in self.records if record in kept])


def _one_for_each_symbol(records: Iterable[GeneRecord]) -> list[GeneRecord]:
    """Ensembl gives the copies of a gene on other haplotypes IDs of their own."""

    def standing(record: GeneRecord) -> tuple[bool, ...]:
        primary = PRIMARY_CHROMOSOME.fullmatch(record.chromosome) is not None
        return bool(record.vendor_id), primary, not record.is_pseudogene, record.is_coding

    same_symbol = defaultdict(list)
    for record in records:
        same_symbol[record.symbol].append(record)
    return [max(same, key=standing) if len(same) > 1 else same[0] for same in same_symbol.values()]
