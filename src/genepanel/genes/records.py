"""Gene records from annotation files, and how the records of several files are merged."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace

from genepanel.genes.names import ENSEMBL

MITOCHONDRIAL = "MT"


@dataclass(frozen=True, slots=True)
class GeneRecord:
    """A field that no file gives is empty."""

    symbol: str = ""
    ids: tuple[str, ...] = ()
    """Ensembl IDs without versions. A gene's ID may change between releases."""
    previous: tuple[str, ...] = ()
    """Previous symbols."""
    aliases: tuple[str, ...] = ()
    biotype: str = ""
    chromosome: str = ""
    length: int | None = None
    """The transcript length, in bases."""
    vendor_symbol: str = ""
    vendor_id: str = ""

    @property
    def id(self) -> str:
        """The ID to use in an order."""
        return self.vendor_id or next(iter(self.ids), "")

    @property
    def is_coding(self) -> bool:
        return "protein" in self.biotype and not self.is_pseudogene

    @property
    def is_pseudogene(self) -> bool:
        """A polymorphic pseudogene is functional in some people or strains."""
        return "pseudo" in (biotype := self.biotype.casefold()) and "polymorphic" not in biotype

    def joined(self, later: "GeneRecord") -> "GeneRecord":
        """Merge two records. This record's fields take precedence, except that the longer transcript is used."""
        merged = {}
        for field in fields(self):
            own, other = getattr(self, field.name), getattr(later, field.name)
            merged[field.name] = tuple(dict.fromkeys(own + other)) if isinstance(own, tuple) else own or other
        merged["length"] = max(self.length or 0, later.length or 0) or None
        record = GeneRecord(**merged)  # type: ignore[arg-type]
        if later.symbol in ("", record.symbol, *record.previous):
            return record
        return replace(record, previous=(*record.previous, later.symbol))


UNKNOWN = GeneRecord()


@dataclass(frozen=True)
class GeneSource:
    name: str
    records: Sequence[GeneRecord]


def ensembl_id(text: str) -> str:
    """The first in the text, without its version."""
    return found[1] if (found := ENSEMBL.search(text)) else ""


def chromosome_name(text: str) -> str:
    """From chr11, 11q23.3 or mitochondria. A gene on both X and Y counts as on X."""
    name = text.removeprefix("chr")
    if re.fullmatch("m|mt|mtdna|mito.*", name, re.I):
        return MITOCHONDRIAL
    return band[1] if (band := re.match(r"(\d+|[XY])(?:[pq |]|cen)", name)) else name


def merge_sources(sources: Iterable[GeneSource]) -> list[GeneRecord]:
    """One record for each gene. Alias tables take precedence, then earlier files."""
    merged, files = list[GeneRecord](), defaultdict[int, set[int]](set)
    ranked = sorted(sources, key=lambda source: not any(r.aliases or r.previous for r in source.records))
    for file, source in enumerate(ranked):
        by_id = {id: place for place, record in enumerate(merged) for id in record.ids}
        by_both = {(id, record.symbol): place for place, record in enumerate(merged) for id in record.ids}
        sharing = Counter(id for id, _ in {(id, record.symbol) for record in source.records for id in record.ids})
        by_name = _unclaimed(merged, source.records)
        for record in source.records:
            # Where genes share an ID, only the symbol can tell which is which.
            places = (
                by_both.get((id, record.symbol), by_id.get(id) if sharing[id] == 1 else None) for id in record.ids
            )
            place = next((place for place in places if place is not None), None)
            if place is None and (place := by_name.pop(record.symbol, None)) is None:
                place = len(merged)
                merged.append(record)
            else:
                merged[place] = merged[place].joined(record)
            files[place].add(file)
    return _without_outdated_records(merged, files)


def _without_outdated_records(records: Sequence[GeneRecord], files: dict[int, set[int]]) -> list[GeneRecord]:
    """Merge the second record that an older file without IDs leaves for a renamed gene.

    That record would hide the current one from a search by the old name. Two records are different genes if any file
    has both.
    """
    kept, owners = dict(enumerate(records)), defaultdict[str, list[int]](list)
    for place, record in enumerate(records):
        for name in {*record.previous, *record.aliases} if record.ids else ():
            owners[name].append(place)
    for place, record in enumerate(records):
        meant = [owner for owner in owners.get(record.symbol, ()) if files[owner].isdisjoint(files[place])]
        if not record.ids and len(meant) == 1:
            kept[meant[0]] = kept[meant[0]].joined(kept.pop(place))
            files[meant[0]] |= files[place]
    return list(kept.values())


def _unclaimed(earlier: Sequence[GeneRecord], later: Sequence[GeneRecord]) -> dict[str, int]:
    """The earlier genes that no ID ties to a later one, by the name that can."""
    ids, symbols = {id for record in later for id in record.ids}, {record.symbol for record in later}
    by_symbol, by_alias = dict[str, int](), defaultdict[str, list[int]](list)
    for place, record in enumerate(earlier):
        if record.symbol and ids.isdisjoint(record.ids):
            by_symbol.setdefault(record.symbol, place)
        if not record.ids and record.symbol not in symbols:
            for alias in symbols.intersection(record.previous + record.aliases):
                by_alias[alias].append(place)
    claims, current = Counter(places[0] for places in by_alias.values()), {record.symbol for record in earlier}
    sure = {
        a: places[0] for a, places in by_alias.items() if len(places) == claims[places[0]] == 1 and a not in current
    }
    return sure | by_symbol
