"""A panel under the names and IDs that it is ordered by."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from genepanel.readers.gene_records import GeneRecord, ensembl_id
from genepanel.readers.names import ENSEMBL
from genepanel.readers.nomenclature import Nomenclature


@dataclass(frozen=True)
class OrderedGene:
    name: str
    id: str = ""
    """Ensembl's, without a version, or empty."""
    forced: bool = False
    length: int | None = None
    cautions: Sequence[str] = ()
    has_probes: bool | None = None
    """None without a vendor's list."""
    written: str = ""
    """Its name in the reference or the list, which `name` may have taken the place of."""

    @classmethod
    def of(cls, name: str, id: str) -> "OrderedGene":
        """`id` may be of any kind."""
        return cls(name, ensembl_id(id) if ENSEMBL.fullmatch(id) else "", written=name)

    def according_to(self, record: GeneRecord, vendor_list: bool) -> "OrderedGene":
        return replace(
            self,
            name=record.vendor_symbol or record.symbol or self.name,
            id=record.id or self.id,
            length=record.length or self.length,
            has_probes=bool(record.vendor_symbol) if vendor_list else self.has_probes,
        )


@dataclass(frozen=True)
class Order:
    genes: list[OrderedGene]
    expression: np.ndarray | None = None
    """Types × genes, in mean counts."""
    nomenclature: Nomenclature | None = None
    """The one that named the genes, unless that was a run's own."""

    def only(self, places: list[int]) -> "Order":
        expression = None if self.expression is None else self.expression[:, places]
        return replace(self, genes=[self.genes[place] for place in places], expression=expression)
