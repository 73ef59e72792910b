"""Finding the genes of a list in a reference."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from genepanel.errors import GenepanelError, listing
from genepanel.genes.features import Genes
from genepanel.genes.lists import GeneList
from genepanel.genes.names import ENSEMBL, date_advice, loose_name, split_name
from genepanel.genes.nomenclature import Nomenclature
from genepanel.genes.records import UNKNOWN, GeneRecord
from genepanel.messages import Messages

LARGE_FAMILY = 10


@dataclass(frozen=True)
class Matched:
    found: dict[str, int | None]
    """Each gene of the list, in its order, with its column if it has one."""

    @property
    def columns(self) -> list[int]:
        return list(dict.fromkeys(column for column in self.found.values() if column is not None))

    @property
    def missing(self) -> list[str]:
        return [name for name, column in self.found.items() if column is None]


class GeneIndex:
    def __init__(self, genes: Genes, source: str, preference: np.ndarray | None = None) -> None:
        """If features share a name, the one with the highest `preference` is used."""
        self.genes, self.source = genes, source
        self.preference = np.zeros(len(genes)) if preference is None else preference
        self.lookups = [(key, self._lookup(key)) for key in (str, loose_name)]
        self.by_record = defaultdict(list)
        for column, record in enumerate(genes.records if genes.nomenclature else ()):
            self.by_record[record].append(column)

    def _lookup(self, key: Callable[[str], str]) -> dict[str, list[int]]:
        found = defaultdict(list)
        for column, aliases in enumerate(zip(self.genes.names, self.genes.ids, strict=True)):
            for alias in {key(alias) for alias in aliases if alias}:
                found[alias].append(column)
        return dict(found)

    def find(self, name: str, id: str = "") -> int | None:
        """The ID beside a name tells apart features that share a symbol, and finds a gene that was renamed."""
        own = (column for column in self.lookups[0][1].get(name, ()) if id and self.genes.ids[column] == id)
        if (column := next(own, None)) is not None:  # even if another gene shares the ID
            return column
        by_id = self._find_written(id) if id else None
        if by_id is not None and self.genes.names[by_id] == name:
            return by_id
        if (column := self._find_written(name)) is not None:
            return self._unless_reused(name, column, by_id)
        if by_id is not None:
            return by_id
        if (record := self.identify(name, id)) is UNKNOWN:
            return None
        return max(self.by_record.get(record, ()), key=self.preference.__getitem__, default=None)

    def _unless_reused(self, name: str, column: int, by_id: int | None) -> int:
        """A few symbols have moved from one gene to another. This can be detected only if the reference has IDs."""
        if self.genes.nomenclature is None or (now := self.genes.records[column].symbol) in ("", name):
            return column
        if loose_name(now) == loose_name(name) or not self.genes.nomenclature.is_symbol(name):
            return column
        if by_id is None:
            raise GenepanelError(
                f"the gene {name} of {self.source} is now called {now}, and {name} is the symbol of another gene. "
                "Write the Ensembl ID of the gene that you mean."
            )
        return by_id

    def identify(self, name: str, id: str = "") -> GeneRecord:
        return self.genes.nomenclature.identify(name, id) if self.genes.nomenclature else UNKNOWN

    def _find_written(self, name: str) -> int | None:
        symbol, id = split_name(name)
        for key, lookup in self.lookups:
            if columns := next(filter(None, (lookup.get(key(one)) for one in (name, id, symbol))), None):
                if len(spellings := sorted(set(self.genes.names[columns]))) > 1:
                    raise GenepanelError(
                        f"{name} could be {listing(spellings)} in {self.source}. Write the one that you mean."
                    )
                return max(columns, key=self.preference.__getitem__)
        return None

    def covered_by(self, target: str) -> list[int]:
        """The genes of a vendor's target such as FCGR3A/B."""
        found = (self._find_written(gene) for gene in _covered(loose_name(target), self.lookups[1][1]) if gene)
        return [column for column in found if column is not None]

    def look_up(self, names: Sequence[str], ids: Mapping[str, str]) -> Matched:
        """A target that covers several genes is replaced by them."""
        found: dict[str, int | None] = {}
        for name in names:
            column = self.find(name, ids.get(name, ""))
            covered = self.covered_by(name) if column is None else []
            if covered:
                found |= {self.genes.names[one]: one for one in covered}
            else:
                found[name] = column
        return Matched(found)

    def match_probes(self, measured: Genes) -> dict[int, list[int]]:
        """Map each column of a measurement, in ascending order, to the genes that it measures.

        No gene gets two columns. More reliable kinds of match come first. An ambiguous name matches nothing.
        """
        (_, exact), _ = self.lookups

        def by_id(name: str, id: str) -> list[int | None]:
            return [] if id.isdecimal() or not id else [self._find_written(id)]  # a number may only count the rows

        def by_exact_name(name: str, id: str) -> list[int | None]:
            return [self._find_written(name)] if name in exact else []

        def by_any_name(name: str, id: str) -> list[int | None]:
            written = self._find_written(name)
            return [self.find(name, "" if id.isdecimal() else id) if written is None else written]

        def as_several_genes(name: str, id: str) -> list[int | None]:
            return list(self.covered_by(name))

        probes: dict[int, list[int]] = {}
        taken: set[int] = set()
        for look_up in (by_id, by_exact_name, by_any_name, as_several_genes):
            for column, aliases in enumerate(zip(measured.names, measured.ids, strict=True)):
                with suppress(GenepanelError):
                    found = [] if column in probes else look_up(*aliases)
                    if genes := sorted({gene for gene in found if gene is not None} - taken):
                        probes[column] = genes
                        taken.update(genes)
        return dict(sorted(probes.items()))

    def find_all(self, names: Sequence[str]) -> list[int]:
        matched = Matched({name: self.find(name) for name in names})
        if matched.missing:
            raise GenepanelError(f"{listing(self._with_hints(matched.missing), 5)} is not in {self.source}.")
        return matched.columns

    def match(
        self, listed: GeneList, ignore_missing: bool, messages: Messages, may_be_empty: bool = False, kept: bool = False
    ) -> Matched:
        """`kept` says that the caller keeps the genes that are missing."""
        if listed.parts:  # each by itself, so that a message names the file at fault
            matches = [self.match(part, ignore_missing, messages, may_be_empty, kept) for part in listed.parts]
            return Matched({name: column for match in matches for name, column in match.found.items()})
        if listed.note:
            messages.note(listed.note)
        prose = [line for line in listed.prose if self._find_written(line) is None]
        if doubtful := [line for line in prose if self._find_written(line.split()[0]) is not None]:
            raise GenepanelError(f"{doubtful[0]!r} in {listed.name} could be a gene or a note. Start a note with #.")
        warn_of_prose(listed.name, prose, messages)
        written = [name for name in (*listed.genes, *listed.prose) if name not in prose]
        matched = self.look_up(written, listed.ids)
        if self.genes.nomenclature:
            self._note_aliases(matched, listed.name, messages)
            warn_of_wrong_ids(listed, self.genes.nomenclature, messages)
        missing = matched.missing
        # Types are often named after genes, but then their columns hold nothing except genes.
        gene_headers = [header for header in listed.headers if self._find_written(header) is not None]
        if gene_headers and (missing or len(gene_headers) == len(listed.headers)):
            raise GenepanelError(
                f"the first row of {listed.name} ({listing(listed.headers, 3)}) could be genes or the names of cell "
                "types. Write one gene per line, or use a column with the header gene."
            )
        if missing and (not ignore_missing or (not matched.columns and not may_be_empty)):
            raise GenepanelError(self._explain(missing, len(matched.found), listed.name))
        if missing:
            messages.warn(
                f"{'Kept, without expression data,' if kept else 'Left out'} {len(missing):,} of the genes in "
                f"{listed.name}, which {self.source} lacks: {listing(missing)}.{date_advice(missing)}"
            )
        return matched

    def _note_aliases(self, matched: Matched, list_name: str, messages: Messages) -> None:
        pairs = [(name, self.genes.names[column]) for name, column in matched.found.items() if column is not None]
        other = [(name, own) for name, own in pairs if loose_name(name) != loose_name(own)]
        if read := [f"{name} as {own}" for name, own in other if not ENSEMBL.fullmatch(name)]:
            messages.note(f"In {list_name}, read {listing(read, 20)}.")

    def _explain(self, missing: list[str], listed: int, list_name: str) -> str:
        names, dates = listing(self._with_hints(missing), 5), date_advice([*missing, ""])
        if len(missing) == listed > 1:
            return (
                f"none of the genes in {list_name} is in {self.source}: {names}. Its genes have names like "
                f"{listing(list(self.genes.names[:3]))}. Check the species and the type of gene name (symbol or "
                f"ID).{dates}"
            )
        advice = dates or " Correct the list, or give --ignore-missing to continue without them."
        if not dates and self.genes.nomenclature is None:
            advice += " To match aliases and old symbols, give --annotation."
        return f"{list_name} has genes that {self.source} lacks: {names}.{advice}"

    def _with_hints(self, missing: list[str]) -> list[str]:
        hints = (likely_typos(name, self.genes.names) for name in missing[:5])
        shown = [
            f"{n} (did you mean {' or '.join(near)}?)" if near else n for n, near in zip(missing, hints, strict=False)
        ]
        return shown + missing[5:]


def likely_typos(typed: str, known: np.ndarray) -> list[str]:
    """The genes for which `typed` must be a typo. Most names that differ by one letter are different genes."""

    def look(name: str) -> str:
        return re.sub(r"[\W_]", "", name.casefold()).translate(str.maketrans("oil", "011"))

    def stem(name: str) -> str:
        return re.split(r"\d", name.casefold(), maxsplit=1)[0]

    families, own = Counter(map(stem, known)), stem(typed)
    # A stem that no gene has, and that lacks or swaps a letter of a large family's, as SCL17A7 does.
    meant = [
        family + typed[len(own) :]
        for family, size in families.items()
        if size >= LARGE_FAMILY and len(own) > 2 and own not in families
        if sorted(own) == sorted(family) or any(own == family[:i] + family[i + 1 :] for i in range(len(family)))
    ]
    looks = set(map(look, [typed, *meant]))
    # CD8 is a protein, whose genes are CD8A and CD8B.
    subunits = [
        name for name in known if typed[-1:].isdigit() and name[-1:].isalpha() and look(name[:-1]) == look(typed)
    ]
    return list(dict.fromkeys([*(name for name in known if look(name) in looks), *subunits]))[:3]


def warn_of_wrong_ids(listed: GeneList, nomenclature: Nomenclature, messages: Messages) -> None:
    """Detect names and IDs that disagree, as when only one column of a spreadsheet was sorted."""
    for name in (name for name in listed.genes if name not in listed.ids):
        if (coding := nomenclature.coding_gene_with_alias(name)) and (read := nomenclature.identify(name)) != coding:
            messages.warn(
                f"In {listed.name}, {name} was read as the gene with that symbol ({read.biotype}). It is also an "
                f"alias of the protein-coding gene {coding.symbol}. If you mean that gene, write {coding.symbol}."
            )
    wrong = [(name, id) for name, id in listed.pairs if nomenclature.contradicts(name, id)]
    if clashes := [f"{name} has the ID of {nomenclature.identify(id).symbol or id}" for name, id in wrong]:
        messages.warn(f"In {listed.name}, {listing(clashes)}. Check which gene you mean.")


def warn_of_prose(list_name: str, lines: Sequence[str], messages: Messages) -> None:
    if lines:
        messages.warn(
            f"Read as titles or notes in {list_name}, and not as genes: {listing([repr(x) for x in lines], 3)}."
        )


def _covered(target: str, known: Container[str]) -> list[str]:
    """The genes of a target such as Lyz1/2, Tuba1a/b/c, CCL3/L1/L3 or TPSAB1/B2."""
    first, *endings = target.split("/")
    genes = [first] if endings else []
    for ending in filter(None, endings):
        stem = re.sub(r"\d+$" if ending[0].isdecimal() else r"[a-z]\d*$" if first[-1:].isalpha() else "$^", "", first)
        guesses = [
            stem + ending,
            (first + ending) * ending[0].isalpha(),
            *(first[:-cut] + ending for cut in (2, 3) if len(ending) > 1),
            ending * (len(ending) > 2),
            (stem[:-2] + stem[-1:] + ending) * (ending.isdecimal() and len(stem) > 4),  # TPSAB1/2 covers TPSB2
        ]
        genes += [next((guess for guess in guesses if guess in known), "")]
    return genes
