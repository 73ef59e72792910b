"""Restrict annotations to the species of the data. Most human and mouse symbols differ only in case."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from string import digits

from genepanel.errors import GenepanelError, listing
from genepanel.genes.features import Genes
from genepanel.genes.records import GeneRecord, GeneSource, ensembl_id

SAME_CASE = 0.05  # what a name in the right case counts for, beyond one in any case
FEWEST_TO_TELL = 3
COMMON_NAMES = {"ENSG": "human", "ENSMUSG": "mouse", "ENSRNOG": "rat"}
LEAST_SHARED = 0.25  # of the shorter of two sets of names. Distant species share a few.


def of_one_species(sources: Sequence[GeneSource], names: Sequence[str], ids: Sequence[str]) -> list[GeneSource]:
    """Each source, with only its genes of the species that these names are of. That may leave it none."""
    parts = [_by_species(source.records) for source in sources]
    stated = Counter(_species_of(ensembl_id(id)) for id in ids)
    species, written = stated.most_common(1)[0][0] if stated else "", set(names)
    # A table without IDs has no species of its own, but says which symbols the aliases stand for.
    telling = written.union(*(_symbols_for(own.get("", ()), written) for own in parts))
    certain, species = bool(species), species or _likeliest(parts, telling)
    # Together, since a vendor's list may meet old names only through another file's aliases.
    certain = certain or _could_name([record for own in parts for record in own.get(species, ())], telling)
    kept = []
    for source, own in zip(sources, parts, strict=True):
        records = own.get(species) or own.get("", [])
        fits = certain if species and species in own else _could_name(records, written)
        kept.append(GeneSource(source.name, records if fits else []))
    return kept


def species_taken(whole: GeneSource, kept: GeneSource) -> str:
    """The name of the kept part's species, if there was another to choose."""
    if len(kept.records) in (0, len(whole.records)):
        return ""
    return COMMON_NAMES.get(species := _species_of(kept.records[0].id), species)


def _symbols_for(records: Sequence[GeneRecord], names: set[str]) -> set[str]:
    meant = {record.symbol for record in records if not names.isdisjoint((*record.previous, *record.aliases))}
    return meant if meant and _could_name(records, names) else set()


def _species_of(id: str) -> str:
    return id.rstrip(digits).upper()


def _by_species(records: Sequence[GeneRecord]) -> dict[str, list[GeneRecord]]:
    """Genes without an ID are assigned to the most common species."""
    found = defaultdict(list)
    for record in records:
        found[_species_of(record.id)].append(record)
    if "" in found and len(found) > 1:
        unmarked = found.pop("")
        max(found.values(), key=len).extend(unmarked)
    return dict(found)


def _likeliest(parts: Sequence[dict[str, list[GeneRecord]]], names: set[str]) -> str:
    symbols = defaultdict[str, set[str]](set)
    for species, records in (item for own in parts for item in own.items() if item[0]):
        symbols[species] |= _every_name(records)
    scores = Counter({s: _in_any_case(own, names) + SAME_CASE * len(own & names) for s, own in symbols.items()})
    (best, score), *rest = scores.most_common(2) or [("", 0)]
    if rest and score and rest[0][1] == score:
        raise GenepanelError(
            f"cannot tell the species of {listing(sorted(names), 3)}. Write them in their usual letter case."
        )
    return best


def _could_name(records: Sequence[GeneRecord], names: set[str]) -> bool:
    """Lower-case names may have been typed that way, so their case does not show the species."""
    symbols, cased = {record.symbol for record in records}, {name for name in names if not name.islower()}
    known = _in_any_case(symbols, cased)
    if known >= min(FEWEST_TO_TELL, len(names)) and 2 * len(symbols & cased) < known:
        return False
    return _in_any_case(_every_name(records), names) >= LEAST_SHARED * min(len(symbols), len(names))


def _every_name(records: Sequence[GeneRecord]) -> set[str]:
    return {name for record in records for name in (record.symbol, *record.previous, *record.aliases)}


def _in_any_case(symbols: set[str], names: set[str]) -> int:
    return len(set(map(str.casefold, symbols)) & set(map(str.casefold, names)))


def differing_species(first: Genes, second: Genes) -> tuple[str, str] | None:
    """The species of two sets of the same genes, if their IDs or the case of their symbols show that they differ."""
    by_id = [Counter(_species_of(ensembl_id(id)) for id in side.ids).most_common(1)[0][0] for side in (first, second)]
    ours, theirs = (COMMON_NAMES.get(own, own) for own in by_id) if all(by_id) else map(_by_case, (first, second))
    return (ours, theirs) if ours and theirs and ours != theirs else None


def _by_case(genes: Genes) -> str:
    """Human symbols are in capitals, and those of the mouse have only the first."""
    symbols = [symbol for symbol in genes.symbols if sum(map(str.isalpha, symbol)) > 1 and not ensembl_id(symbol)]
    styles = Counter("human" if symbol.isupper() else "mouse" if symbol[0].isupper() else "" for symbol in symbols)
    return next((style for style, count in styles.items() if count > len(symbols) / 2), "")
