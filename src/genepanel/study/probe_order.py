"""The work of `probes`: from a run or a list to an order of oligos."""

import numpy as np

from genepanel.errors import GenepanelError, listing
from genepanel.exports.order import gather_order
from genepanel.genes.features import Genes
from genepanel.genes.lists import GeneList
from genepanel.messages import Messages, Progress
from genepanel.options import ExportOptions, ProbeOptions, validated
from genepanel.output.destination import OutputFolder
from genepanel.probes.design import design_probes
from genepanel.probes.files import Probes, describe_genes, oligo_table, order_files
from genepanel.probes.reagents import Reagents
from genepanel.probes.targets import open_finder
from genepanel.readers.gene_sources import GeneSources
from genepanel.readers.load import Data, load_reference
from genepanel.report.probe_page import probe_page
from genepanel.report.tables import PAGE, frame_as_tsv, with_report
from genepanel.run.lists import RunList
from genepanel.run.schema import ProbesReport

SITE_OPTIONS = ("min_probes", "site_rule")


def order_probes(
    listed: GeneList,
    data: "Data | None",
    options: ProbeOptions,
    out: OutputFolder | None,
    progress: Progress,
    command_line: str | None,
) -> Probes:
    messages, run = Messages(), listed.run if isinstance(listed, RunList) else None
    if run and run.report.options.get("chemistry") == options.chemistry:
        inherited = {name: run.report.options[name] for name in SITE_OPTIONS if name not in options.model_fields_set}
        options = options.model_copy(update=inherited)
    given = options.model_dump(include={"annotation", "labels"}, exclude_unset=True)
    reading = validated(ExportOptions, {"format": "merlin", **given})
    order = gather_order(listed, data, reading, given, GeneSources.read(options.annotation), messages)
    reagents = Reagents.of(order, options, messages)
    places = _new_places(reagents) if options.only_new else list(range(len(order.genes)))
    finder = open_finder(options, options.annotation, *_expression(listed, data, reading), messages, progress)
    designed = design_probes(order, places, reagents, finder, options, listed.name, messages, progress)

    genes, rules = describe_genes(order, designed, finder), finder.rules
    if absent := [gene.gene for gene in genes if not gene.transcript]:
        messages.warn(
            f"These genes have no probes, as --transcripts lacks them: {listing(absent, 30)}. --annotation finds "
            "older symbols."
        )
    if short := [f"{gene.gene} has {gene.found}: {gene.limit}" for gene in genes if gene.status == "too few"]:
        more = f" genes.tsv has {len(short) - 5:,} more." * (len(short) > 5)
        messages.warn(
            f"{len(short):,} of the genes have fewer than {max(1, rules.fewest)} probes. {'. '.join(short[:5])}.{more}"
        )
    oligos = oligo_table(order, designed, reagents, options)
    report = ProbesReport(
        command_line=command_line,
        options=options.model_dump(mode="json"),
        panel=listed.name,
        rules=rules.model_dump(),
        transcripts=len(finder.index.transcriptome.table),
        weighted_by_expression=finder.expression is not None,
        oligos=len(oligos),
        genes=genes,
        notes=messages.notes,
        warnings=messages.warnings,
    )
    probes = Probes(report, oligos)
    if out:
        texts = {"probes.tsv": frame_as_tsv(oligos), "genes.tsv": frame_as_tsv(probes.genes), PAGE: probe_page(report)}
        files = {name: text.encode() for name, text in texts.items()} | order_files(probes, designed, reagents, options)
        out.write(with_report(files, report))
    return probes


def _new_places(reagents: Reagents) -> list[int]:
    if not reagents.coded.new:
        raise GenepanelError("no gene is new, so there is nothing to order.")
    return reagents.coded.new


def _expression(
    listed: GeneList, data: "Data | None", options: ExportOptions
) -> tuple[Genes | None, np.ndarray | None]:
    """The genes of the reference, and the level of each in its highest type."""
    if data is not None:
        from genepanel.exports.mean_counts import reference_profiles  # a plain list can do without torch

        profiles = reference_profiles(load_reference(data, options, Messages()), options)
        return profiles.split.sample.genes, None if profiles.levels is None else profiles.levels.max(0)
    if (
        isinstance(listed, RunList)
        and listed.run.read_genes() is not None
        and (typing := listed.run.read_model().typing)
    ):
        return typing.genes.described_by(listed.run.read_nomenclature()), typing.profiles.means.max(0)
    return None, None
