"""The part of an annotation that a run keeps, so that later commands need no file."""

import csv
from dataclasses import fields
from pathlib import Path
from typing import Any

from genepanel.errors import GenepanelError
from genepanel.genes.nomenclature import Nomenclature
from genepanel.genes.records import GeneRecord
from genepanel.output.tsv import as_tsv, unprotect

GENE_ANNOTATION = "gene_annotation.tsv"
HEADER = [field.name for field in fields(GeneRecord)]


def annotation_text(nomenclature: Nomenclature) -> str:
    rows = ([getattr(record, name) for name in HEADER] for record in nomenclature.records)
    return as_tsv(HEADER, (["|".join(value) if isinstance(value, tuple) else value for value in row] for row in rows))


def read_stored_annotation(folder: Path) -> Nomenclature:
    try:
        with (folder / GENE_ANNOTATION).open(encoding="utf-8", newline="") as file:
            rows = list(csv.DictReader(file, delimiter="\t"))
        return Nomenclature([_record({name: unprotect(row[name]) for name in HEADER}) for row in rows])
    except (OSError, ValueError, KeyError, AttributeError, csv.Error) as error:
        raise GenepanelError(f"{folder / GENE_ANNOTATION} is missing or damaged. Restore it.") from error


def _record(cells: dict[str, str]) -> GeneRecord:
    values: dict[str, Any] = {**cells, "length": int(cells["length"]) if cells["length"] else None}
    values |= {name: tuple(filter(None, cells[name].split("|"))) for name in ("ids", "previous", "aliases")}
    return GeneRecord(**values)
