"""The page of an order of oligos."""

from genepanel.errors import counted, listing
from genepanel.report.page import Answer, render_page
from genepanel.run.schema import ProbesReport

CHEMISTRY_NAMES = {"merfish": "MERFISH", "smfish": "smFISH", "hcr": "HCR v3"}
UNTESTED = "No probe from genepanel has been tested at the bench. Test a few genes before you order a large pool."


def probe_answers(report: ProbesReport) -> list[Answer]:
    unit = "pairs" if report.rules["split"] is not None else "probes"
    short, full = (
        [gene.gene for gene in report.genes if gene.status != "ok"],
        sum(gene.found == gene.wanted for gene in report.genes),
    )
    detail = f"{full:,} have all {report.rules['wanted']} {unit} that were wanted."
    detail += f" These have fewer than {max(1, report.rules['fewest'])}: {listing(short, 12)}." * bool(short)
    verdict = f"{len(report.genes) - len(short):,} of {counted(len(report.genes), 'gene')} have enough {unit}."
    return [
        Answer("Can every gene be probed?", verdict, detail, "mixed" if short else "good"),
        Answer(
            "What do I order?",
            f"{counted(report.oligos, 'oligo')}.",
            "They are in probes.tsv, probes.fasta and idt_opools.xlsx, written 5′ to 3′.",
            "unknown",
        ),
        Answer("Will they work?", "They pass the design rules.", UNTESTED, "unknown"),
    ]


def probe_page(report: ProbesReport) -> str:
    rules, chemistry = report.rules, CHEMISTRY_NAMES[report.options["chemistry"]]
    weighting = (
        " A gene with too few sites may use those that it shares with a gene of under a twentieth of its expression."
    )
    paragraph = (
        f"{chemistry} probes were designed with genepanel {report.versions['genepanel']}. Each binds "
        f"{rules['length']} bases with "
        f"{rules['min_gc']:.0f}% to {rules['max_gc']:.0f}% GC and a melting temperature of {rules['min_tm']:g} to "
        f"{rules['max_tm']:g} °C. "
        f"Sites were screened against {report.transcripts:,} transcripts, and removed if another gene matched "
        f"{rules['identity']:.0%} of their bases or 20 in a row.{weighting * report.weighted_by_expression}"
    )
    return render_page(
        "probes.html",
        report,
        title=f"{chemistry} probes for {report.panel}",
        subtitle=f"{counted(report.oligos, 'oligo')} for {counted(len(report.genes), 'gene')}",
        answers=probe_answers(report),
        facts=[("Note", note) for note in report.notes],
        paragraph=paragraph,
        citations=[],
        span=rules["length"] if rules["split"] is None else 2 * rules["length"] + rules["split"],
    )
