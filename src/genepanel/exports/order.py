"""A panel under the names and IDs that it is ordered by, taken from a run, a reference or a gene list."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from genepanel.errors import GenepanelError, UsageError, counted, listing
from genepanel.exports.codebook import types_to_balance
from genepanel.genes.features import Genes as Features
from genepanel.genes.lists import GeneList
from genepanel.genes.matching import GeneIndex, warn_of_prose, warn_of_wrong_ids
from genepanel.genes.names import ENSEMBL, date_advice, loose_name, split_name
from genepanel.genes.nomenclature import Nomenclature
from genepanel.genes.records import GeneRecord, ensembl_id
from genepanel.messages import Messages
from genepanel.options import DataOptions, ExportOptions, ReadOptions, flag, validated
from genepanel.readers.gene_sources import GeneSources
from genepanel.readers.load import Data, load_reference
from genepanel.run.lists import RunList
from genepanel.run.run import Run
from genepanel.run.schema import EarlierPanel

DESCRIBE_A_REFERENCE = set(DataOptions.model_fields) - {"annotation"}
SHAPE_THE_WORDS = set(DataOptions.model_fields) - set(ReadOptions.model_fields)


@dataclass(frozen=True)
class OrderedGene:
    name: str
    id: str = ""
    """The Ensembl ID without its version, or empty."""
    forced: bool = False
    length: int | None = None
    cautions: Sequence[str] = ()
    has_probes: bool | None = None
    """None without a vendor's list."""
    written: str = ""
    """The gene's name in the reference or the list. `name` may differ."""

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
    earlier_panels: Sequence[EarlierPanel] = ()
    """The panels that this one was revised from."""
    stock: Sequence[str] = ()
    """The genes of the stock panel."""

    def only(self, places: list[int]) -> "Order":
        expression = None if self.expression is None else self.expression[:, places]
        return replace(self, genes=[self.genes[place] for place in places], expression=expression)


def gather_order(
    listed: GeneList,
    data: "Data | None",
    options: ExportOptions,
    given: Mapping[str, Any],
    naming: GeneSources,
    messages: Messages,
) -> Order:
    if listed.note:
        messages.note(listed.note)
    if dates := date_advice(listed.genes):
        if not (isinstance(listed, RunList) and options.coded):  # a run keeps its codebook
            raise GenepanelError(f"{listed.name} cannot be used for an order.{dates}")
        messages.warn(f"In {listed.name}:{dates}")
    run = listed.run if isinstance(listed, RunList) else None
    if run:
        return _of_run(run, listed, data, options, given, naming, messages)
    order = _look_up(listed, data, options, naming, messages) if data else _as_listed(listed, given, naming, messages)
    if not naming:
        return order
    firsts = {gene.name: place for place, gene in reversed(list(enumerate(order.genes)))}  # two aliases are one gene
    return order.only(sorted(firsts.values()))


def _as_listed(listed: GeneList, given: Mapping[str, Any], naming: GeneSources, messages: Messages) -> Order:
    if unused := [flag(name) for name in given if name in DESCRIBE_A_REFERENCE]:
        raise UsageError(f"{listing(unused)} can only be used with a reference. Give one with --data.")
    if listed.headers:
        messages.warn(f"The first row of {listed.name} ({listing(listed.headers, 3)}) was read as headers, not genes.")
    warn_of_prose(listed.name, [line for line in listed.prose if line not in listed.genes], messages)
    if doubtful := [repr(line) for line in listed.prose if line in listed.genes]:
        messages.warn(f"Read {listing(doubtful, 3)} in {listed.name} as genes. Start a title or a note with #.")
    genes = _with_own_ids(listed)
    if nomenclature := naming.nomenclature_for(_as_features(genes), listed.name, messages):
        warn_of_wrong_ids(listed, nomenclature, messages)
        genes = _renamed(genes, [nomenclature.identify(gene.name, gene.id) for gene in genes], nomenclature, messages)
    return Order(genes, nomenclature=nomenclature)


def _with_own_ids(listed: GeneList) -> list[OrderedGene]:
    parts = {gene: split_name(gene) for gene in listed.genes}
    return [OrderedGene.of(symbol, listed.ids.get(gene) or id or symbol) for gene, (symbol, id) in parts.items()]


def _as_features(genes: Sequence[OrderedGene]) -> Features:
    return Features(np.array([gene.written for gene in genes], object), np.array([gene.id for gene in genes], object))


def _renamed(
    genes: Sequence[OrderedGene], records: Sequence[GeneRecord], nomenclature: Nomenclature, messages: Messages
) -> list[OrderedGene]:
    ordered = [g.according_to(r, nomenclature.has_vendor_list) for g, r in zip(genes, records, strict=True)]
    _note_names(ordered, messages)
    return ordered


def _note_names(ordered: Sequence[OrderedGene], messages: Messages) -> None:
    pairs = [(gene.written, gene.name) for gene in ordered if not ENSEMBL.fullmatch(gene.written)]
    if changed := [f"{old} as {new}" for old, new in pairs if old != new]:
        messages.note(f"Wrote {listing(changed, 20)}.")


def _look_up(listed: GeneList, data: Data, options: ExportOptions, naming: GeneSources, messages: Messages) -> Order:
    """The reference's own spelling and ID for each gene, and its expression if that is needed."""
    reference = load_reference(data, options, messages, listed.genes)
    profiles, genes, balanced = None, reference.genes, options.coded and reference.values == "counts"
    repeated = {loose_name(name) for name, count in Counter(genes.names).items() if count > 1}
    if balanced or any(loose_name(gene) in repeated and gene not in listed.ids for gene in listed.genes):
        from genepanel.exports.mean_counts import counts_of, reference_profiles  # a plain list can do without torch

        profiles = reference_profiles(reference, options)
        genes = profiles.split.sample.genes
    genes = genes.described_by(naming.nomenclature_for(genes, reference.name, messages))
    index = GeneIndex(genes, reference.name, profiles.split.variances if profiles else None)
    matched = index.match(listed, options.ignore_missing, messages, kept=True).found
    found = list(dict.fromkeys(name if column is None else column for name, column in matched.items()))
    columns = [column if isinstance(column, int) else None for column in found]
    names = [genes.names[column] if isinstance(column, int) else column for column in found]
    ordered = [
        OrderedGene.of(name, ("" if column is None else genes.ids[column]) or listed.ids.get(name, name))
        for column, name in zip(columns, names, strict=True)
    ]
    if genes.nomenclature:
        ordered = _renamed(ordered, _records(ordered, columns, genes), genes.nomenclature, messages)
    counts = counts_of(profiles, columns) if profiles and balanced else None
    return Order(ordered, None if counts is None else counts[types_to_balance(counts)], genes.nomenclature)


def _records(ordered: Sequence[OrderedGene], columns: Sequence[int | None], genes: Features) -> list[GeneRecord]:
    assert genes.nomenclature is not None
    pairs = zip(ordered, columns, strict=True)
    return [genes.nomenclature.identify(g.name, g.id) if at is None else genes.records[at] for g, at in pairs]


def _of_run(
    run: Run,
    listed: GeneList,
    data: "Data | None",
    options: ExportOptions,
    given: Mapping[str, Any],
    naming: GeneSources,
    messages: Messages,
) -> Order:
    """Other data adds only the IDs that the run lacks."""
    for name in SHAPE_THE_WORDS.intersection(given):
        if given[name] != run.report.options[name]:
            raise UsageError(f"{flag(name)} cannot change for a run, because its codebook is fixed. Remove the option.")
    if options.metadata and data is None and run.report.mean_counts is not None:
        raise UsageError("--metadata can only be used with a reference. Give one with --data.")
    if options.coded and not run.report.genes:
        raise UsageError("a codebook needs a complete run. Use select with report=True, or evaluate with out.")
    genes = _with_own_ids(listed)
    if options.coded:  # a codebook must stay exactly the same
        genes = [OrderedGene.of(gene, listed.ids.get(gene, gene)) for gene in listed.genes]
    forced = set(run.forced)
    genes = [replace(gene, forced=name in forced) for gene, name in zip(genes, listed.genes, strict=True)]
    for place, own in enumerate(run.report.genes):
        record = GeneRecord(
            own.symbol, length=own.transcript_length, vendor_symbol=own.vendor_symbol, vendor_id=own.ensembl_id
        )
        genes[place] = replace(genes[place].according_to(record, run.report.vendor_list), cautions=own.cautions)
    if data is not None:
        reading = validated(ReadOptions, options.model_dump(include=set(ReadOptions.model_fields)))
        reference = load_reference(data, reading, Messages(), listed.genes)
        index = GeneIndex(reference.genes, reference.name)
        for place, gene in enumerate(genes):
            if not gene.id and (column := index.find(gene.written)) is not None:
                genes[place] = replace(gene, id=OrderedGene.of(gene.written, reference.genes.ids[column]).id)
    nomenclature = None
    if naming or (run.nomenclature and not run.report.genes):
        genes, nomenclature = _annotated(run, genes, naming, options.coded, messages)
    _note_names(genes, messages)
    counts = mean_counts_of(run, data, given) if options.coded else None
    return Order(
        genes,
        np.array(list(counts.values())) if counts else None,
        nomenclature,
        run.report.earlier_panels,
        run.report.lists.get("stock", ()),
    )


def _annotated(
    run: Run, genes: list[OrderedGene], naming: GeneSources, coded: bool, messages: Messages
) -> tuple[list[OrderedGene], Nomenclature]:
    """Among all the genes of the run's reference, which rule out other meanings of an old name."""
    known, columns = _as_features(genes), list[int | None](range(len(genes)))
    if (stored := run.read_genes()) is not None:
        known = stored
        columns = [gene.column for gene in run.report.genes]
    known = known.described_by(
        nomenclature := naming.nomenclature_for(known, run.name, messages, run.read_nomenclature())
    )
    assert nomenclature is not None
    pairs = zip(genes, _records(genes, columns, known), strict=True)
    if coded:
        return [replace(gene, id=gene.id or record.id) for gene, record in pairs], nomenclature
    return [gene.according_to(record, nomenclature.has_vendor_list) for gene, record in pairs], nomenclature


def without(order: Order, listed: GeneList, excluded: GeneList, messages: Messages) -> Order:
    """`excluded` may know a gene by any of its names. `listed` is what the order was gathered from."""
    genes = _as_features(order.genes)
    if nomenclature := order.nomenclature or (listed.run.read_nomenclature() if isinstance(listed, RunList) else None):
        # So that an ambiguous alias matters only if it could mean a gene of the panel.
        genes = genes.described_by(nomenclature.needed_for([*genes.names, *genes.ids]))
    index = GeneIndex(genes, "the panel")
    dropped = {index.find(name, excluded.ids.get(name, "")) for name in excluded.genes} - {None}
    if len(dropped) == len(order.genes):
        raise GenepanelError(f"every gene of the panel is in {excluded.name}, so there is nothing to order.")
    messages.note(f"Left out {counted(len(dropped), 'gene')} of the panel, already in {excluded.name}.")
    return order.only([place for place in range(len(order.genes)) if place not in dropped])


def mean_counts_of(run: Run, data: "Data | None", given: Mapping[str, Any]) -> dict[str, list[float]]:
    """By cell type, for each gene of the panel. A run's codebook follows from these alone."""
    if run.report.mean_counts is not None:
        return run.report.mean_counts
    from genepanel.exports.mean_counts import recompute_format_1

    return recompute_format_1(run, data, given)
