"""A list of genes that a user gave."""

from collections.abc import Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class GeneList:
    name: str
    genes: Sequence[str]
    """In order, without repeats."""
    ids: dict[str, str] = field(default_factory=dict)
    """The Ensembl ID beside a gene, where the list has both."""
    headers: Sequence[str] = ()
    """A first row that was assumed to hold column names."""
    note: str = ""
    prose: Sequence[str] = ()
    """Lines that may be titles or footnotes, which only a reference can tell. The likely names are among `genes`."""
    groups: dict[str, list[str]] = field(default_factory=dict)
    """Its columns, sheets, clusters or gene sets, if it has several."""
    pairs: Sequence[tuple[str, str]] = ()
    """Every symbol with its Ensembl ID, if nearly all have one. A symbol may repeat, as in a list of two species."""
    parts: "Sequence[GeneList]" = ()
    """The lists that it was joined from."""

    @property
    def sets(self) -> dict[str, list[str]]:
        """Its groups, or the whole list as one."""
        return self.groups or {self.name: list(self.genes)}


def join_lists(lists: Sequence[GeneList]) -> GeneList:
    """Their genes in order, without repeats."""
    if len(lists) == 1:
        return lists[0]
    return GeneList(
        name=" + ".join(listed.name for listed in lists),
        genes=list(dict.fromkeys(gene for listed in lists for gene in listed.genes)),
        ids={gene: id for listed in reversed(lists) for gene, id in listed.ids.items()},
        groups={name: genes for listed in lists for name, genes in listed.sets.items()},
        parts=lists,
    )
