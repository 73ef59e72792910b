"""Finding the genes of a list in a reference."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from genepanel.errors import GenepanelError, listing, near_names, suggestion
from genepanel.feedback import Messages
from genepanel.readers.features import ENSEMBL
from genepanel.readers.gene_list import GeneList
from genepanel.readers.reference import Genes

MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sept?|oct|nov|dec)"
DATE = re.compile(
    rf"\d{{1,2}}[-/. ]+{MONTH}([-/. ]\d{{2,4}})?|{MONTH}[-/ ]\d{{2}}"
    r"|\d{4}-\d\d-\d\d([ T][\d:]+)?|\d{1,2}[/.]\d{1,2}[/.]\d{2,4}",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Matched:
    columns: list[int]
    missing: list[str]


def loose_name(name: str) -> str:
    """A name without its case, its spaces, or the version of an Ensembl ID."""
    key = "".join(name.split()).casefold()
    return key.partition(".")[0] if ENSEMBL.fullmatch(key) else key


class GeneIndex:
    def __init__(self, genes: Genes, source: str, preference: np.ndarray | None = None) -> None:
        """Of features that share a name, the one with the highest `preference` stands for it."""
        self.genes, self.source = genes, source
        self.preference = np.zeros(len(genes)) if preference is None else preference
        self.lookups = [(key, self._lookup(key)) for key in (str, loose_name)]

    def _lookup(self, key: Callable[[str], str]) -> dict[str, list[int]]:
        found = defaultdict(list)
        for column, aliases in enumerate(zip(self.genes.names, self.genes.ids, strict=True)):
            for alias in {key(alias) for alias in aliases if alias}:
                found[alias].append(column)
        return dict(found)

    def find(self, name: str) -> int | None:
        for key, lookup in self.lookups:
            if columns := lookup.get(key(name)):
                if len(spellings := sorted(set(self.genes.names[columns]))) > 1:
                    raise GenepanelError(
                        f"{name} could be {listing(spellings)} in {self.source}. Write the one that you mean."
                    )
                return max(columns, key=self.preference.__getitem__)
        return None

    def find_listed(self, listed: GeneList, name: str) -> int | None:
        """By the ID beside the name if there is one, as that tells apart features that share a symbol."""
        by_id = self.find(listed.ids[name]) if listed.ids.get(name) else None
        return by_id if by_id is not None and self.genes.names[by_id] == name else self.find(name)

    def find_all(self, names: Sequence[str]) -> list[int]:
        found = {name: self.find(name) for name in names}
        for name, column in found.items():
            if column is None:
                raise GenepanelError(f"{name} is not in {self.source}. {suggestion(name, self.genes.names)}")
        return list(dict.fromkeys(column for column in found.values() if column is not None))

    def match(self, listed: GeneList, ignore_missing: bool, messages: Messages, may_be_empty: bool = False) -> Matched:
        list_name = listed.name
        if listed.note:
            messages.note(listed.note)
        worded = [line for line in listed.prose if self.find(line) is not None]
        prose = [line for line in listed.prose if line not in worded]
        if doubtful := [line for line in prose if self.find(line.split()[0]) is not None]:
            raise GenepanelError(f"{doubtful[0]!r} in {list_name} could be a gene or a note. Start a note with #.")
        warn_of_prose(list_name, prose, messages)
        found = {name: self.find_listed(listed, name) for name in (*listed.genes, *worded)}
        missing = [name for name, column in found.items() if column is None]
        # Types are often named after genes, but then their columns hold nothing except genes.
        gene_headers = [header for header in listed.headers if self.find(header) is not None]
        if gene_headers and (missing or len(gene_headers) == len(listed.headers)):
            raise GenepanelError(
                f"the first row of {list_name} ({listing(listed.headers, 3)}) could be genes or the names of "
                "cell types. Write one gene a line, or use a column headed gene."
            )
        if missing and (not ignore_missing or (len(missing) == len(found) and not may_be_empty)):
            raise GenepanelError(self._explain(missing, len(found), list_name))
        if missing:
            messages.warn(
                f"Left out {len(missing):,} of the genes in {list_name}, which {self.source} lacks: "
                f"{listing(missing)}.{date_advice(missing)}"
            )
        return Matched(list(dict.fromkeys(c for c in found.values() if c is not None)), missing)

    def _explain(self, missing: list[str], listed: int, list_name: str) -> str:
        shown = []
        for name in missing[:5]:
            near = [] if DATE.fullmatch(name) else near_names(name, self.genes.names)
            shown.append(f"{name} (did you mean {' or '.join(near)}?)" if near else name)
        names = listing([*shown, *missing[5:]], 5)
        if len(missing) == listed > 1:
            return (
                f"none of the genes in {list_name} is in {self.source}: {names}. Its genes have names like "
                f"{listing(list(self.genes.names[:3]))}; check the species and the kind of name." + date_advice(missing)
            )
        advice = date_advice(missing) or " Correct the list, or give --ignore-missing to go on without them."
        return f"{list_name} has genes that {self.source} lacks: {names}.{advice}"


def date_advice(missing: list[str]) -> str:
    if dates := [name for name in missing if DATE.fullmatch(name)]:
        return (
            f" A spreadsheet has turned gene names into dates ({listing(dates, 3)}), as it does MARCH1 and SEPT2."
            " Type them again in a column formatted as text."
        )
    return ""


def warn_of_prose(list_name: str, lines: Sequence[str], messages: Messages) -> None:
    if lines:
        messages.warn(
            f"Read as titles or notes in {list_name}, and not as genes: {listing([repr(x) for x in lines], 3)}."
        )
