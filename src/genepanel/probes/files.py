"""The oligos of an order as tables, a FASTA file and a vendor's sheet."""

import io
import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from genepanel.errors import counted
from genepanel.exports.codebook_layouts import channel_name, merlin_codebook, rounds_table
from genepanel.exports.order import Order
from genepanel.options import ProbeOptions
from genepanel.probes.bases import gc_percent, melting_temperatures
from genepanel.probes.design import GeneProbes
from genepanel.probes.reagents import Reagents
from genepanel.probes.sites import SiteFinder
from genepanel.probes.targets import limit_of
from genepanel.run.schema import ProbedGene, ProbesReport

OLIGO_COLUMNS = ["gene", "transcript", "start", "target", "sequence", "name", "pool", "gc", "tm", "isoform_share"]
FILES = ("probes.tsv", "genes.tsv", "probes.fasta", "idt_opools.xlsx", "codebook.csv", "rounds.tsv")


@dataclass(frozen=True)
class Probes:
    report: ProbesReport
    oligos: pd.DataFrame
    """As probes.tsv."""

    @property
    def genes(self) -> pd.DataFrame:
        """As genes.tsv."""
        rows = [
            one.model_dump(exclude={"starts", "removed", "if_relaxed"})
            | {"paralogues": ",".join(one.paralogues)}
            | {f"removed by {rule}": share for rule, share in one.removed.items()}
            | {"if_relaxed": "; ".join(f"{rule}: {count}" for rule, count in one.if_relaxed.items())}
            for one in self.report.genes
        ]
        return pd.DataFrame(rows)


def describe_genes(order: Order, designed: list[GeneProbes], finder: SiteFinder) -> list[ProbedGene]:
    rules, transcriptome, genes = finder.rules, finder.index.transcriptome, []
    for one in designed:
        found = len(one.oligos) // len(rules.arms)
        gene = ProbedGene(
            gene=order.genes[one.place].name, wanted=rules.wanted, found=found, status="not in the transcripts"
        )
        if sites := one.sites:
            gene.transcript, gene.length = sites.transcript, len(sites.bases)
            gene.status = "too few" if found < max(1, rules.fewest) else "ok"
            gene.starts = [oligo.start + 1 for oligo in one.oligos[:: len(rules.arms)]]
            gene.removed = {
                rule: round(float(broken.mean()), 3) if len(broken) else 0 for rule, broken in sites.broken.items()
            }
            gene.paralogues = list(transcriptome.genes.names[sites.paralogues])
            if len(sites.chosen) < rules.wanted:
                gene.limit, gene.if_relaxed = limit_of(sites, transcriptome), sites.if_relaxed
            if lost := len(sites.chosen) - found:
                balance = f"{counted(lost, 'site')} dropped in assembly, for specificity or to balance the bits"
                gene.limit = "; ".join(filter(None, [gene.limit, balance]))
        genes.append(gene)
    return genes


def oligo_table(order: Order, designed: list[GeneProbes], reagents: Reagents, options: ProbeOptions) -> pd.DataFrame:
    """Without readouts, each gene has its own pool: amplifiers and dyes are used again in each round."""
    rows, book = [], reagents.coded.book
    for one in designed:
        if (sites := one.sites) is None:
            continue
        gene, length, arms = order.genes[one.place].name, sites.rules.length, len(sites.rules.arms)
        round_, channel = divmod(reagents.coded.rows[one.place], book.channels or 1)
        imaging = {"round": round_ + 1, "channel": channel_name(channel, options)} if book.words is None else {}
        gc, melting = gc_percent(sites.bases, length), melting_temperatures(sites.bases, length)
        for number, oligo in enumerate(one.oligos):
            label = re.sub(r"\s+", "_", f"{gene}_{oligo.details['amplifier']}" if arms > 1 else gene)
            site = one.oligos[number - number % arms].start
            values = (
                *(gene, sites.transcript, oligo.start + 1, oligo.target, oligo.sequence),
                f"{label}_{number // arms + 1}{'ab'[number % 2] * (arms > 1)}",
                "library" if reagents.readouts else label,
                *np.round([gc[oligo.start], melting[oligo.start], sites.isoform_shares[site]], 2),
            )
            rows.append(dict(zip(OLIGO_COLUMNS, values, strict=True)) | oligo.details | imaging)
    return pd.DataFrame(rows, columns=list(rows[0]) if rows else OLIGO_COLUMNS)


def order_files(
    probes: Probes, designed: list[GeneProbes], reagents: Reagents, options: ProbeOptions
) -> dict[str, bytes]:
    """All but the two tables."""
    oligos, coded = probes.oligos, reagents.coded
    texts = {
        "probes.fasta": "".join(
            f">{name}\n{bases}\n" for name, bases in zip(oligos["name"], oligos["sequence"], strict=True)
        )
    }
    if coded.book.words is None:
        texts["rounds.tsv"] = _with_amplifiers(rounds_table(coded, options), reagents.amplifiers)
    else:
        transcripts = {coded.rows[one.place]: one.sites.transcript for one in designed if one.sites}
        ids = [transcripts.get(row, id) for row, id in enumerate(coded.book.ids)]
        texts["codebook.csv"] = merlin_codebook(replace(coded.book, ids=ids))
    return {name: text.encode() for name, text in texts.items()} | {"idt_opools.xlsx": _opools_sheet(oligos)}


def _with_amplifiers(rounds: str, amplifiers: list[str]) -> str:
    if not amplifiers:
        return rounds
    header, *rows = (line.split("\t") for line in rounds.splitlines())
    named = [[*row, amplifiers[int(row[header.index("channel")]) - 1]] for row in rows]
    return "".join("\t".join(row) + "\n" for row in [[*header, "amplifier"], *named])


def _opools_sheet(oligos: pd.DataFrame) -> bytes:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    book, content = Workbook(write_only=True), io.BytesIO()
    sheet = book.create_sheet()
    sheet.append(["Pool name", "Sequence"])
    for pool, bases in zip(oligos["pool"], oligos["sequence"], strict=True):
        name = WriteOnlyCell(sheet, pool)
        name.data_type = "s"  # never a formula
        sheet.append([name, bases])
    book.save(content)
    return content.getvalue()
