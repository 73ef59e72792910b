"""The page of an annotated measurement, and its answers."""

from collections import Counter
from statistics import median

from genepanel.assay import verdicts
from genepanel.errors import counted, listing
from genepanel.report.page import Answer, Tone, render_page
from genepanel.report.tissue_view import MOST_LISTED, Tissue, leading_level, viewer_data
from genepanel.report.wording import percent
from genepanel.run.schema import AnnotateReport

DOUBTFUL = 0.5  # the mean confidence of a type, below which most of its labels are expected to be wrong
GOOD_CONFIDENCE, FAIR_CONFIDENCE = 0.8, 0.6
SOME_UNASSIGNED, MANY_UNASSIGNED = 0.1, 0.3
REORDER = "If the gene is known to be expressed in this tissue, replace or reorder the probe."
ADVICE = {
    verdicts.NO_COUNTS: f"This probe gave no counts, and was not used for typing. {REORDER}",
    verdicts.ONLY_BACKGROUND: f"Its counts are at the level of the background. It was not used for typing. {REORDER}",
    verdicts.NO_PATTERN: "Its counts follow neither the cell types nor another probe, so it was not used for typing. "
    "Check the codebook, and check whether the probe binds another gene.",
    verdicts.DIFFERS: "It has a clear pattern, but not that of the reference. This is often biology, and is not a "
    "failure. Look at where it is detected before you use it as a marker.",
    verdicts.NOT_TESTED: "These cells cannot show whether it works, for example because its cell type is absent. "
    "This is not a failure.",
    verdicts.OK: "Its counts follow the reference. No action is needed.",
    verdicts.NOT_IN_REFERENCE: "The reference lacks this gene, so it was not used or tested. If the reference has it "
    "under another name, give --annotation.",
    verdicts.REPEATED: "An earlier column has the same gene, and only that one was used.",
}


def annotation_page(report: AnnotateReport, tissue: Tissue) -> str:
    present = {probe.verdict for probe in report.probes}
    leading = leading_level(report)
    by_sample = tissue.cells.groupby(["predicted_label", "sample"], observed=False).size().unstack()
    shares = by_sample / by_sample.sum()
    return render_page(
        "annotation.html",
        report,
        title=f"Cell types in {report.input.name}",
        subtitle=f"{counted(report.input.samples, 'cell')} × {counted(report.input.genes, 'gene')}, "
        f"typed with the reference {report.reference}",
        answers=annotation_answers(report),
        facts=[("Note", note) for note in report.notes],
        paragraph=_methods(report),
        citations=[],
        viewer=viewer_data(report, tissue),
        types=tissue.types,
        shares={one.type: shares.loc[one.type].tolist() for one in tissue.types[:MOST_LISTED]},
        finer_levels=[] if leading is None else list(enumerate(report.levels, 1))[leading + 1 :],
        most_listed=MOST_LISTED,
        advice={verdict: text for verdict, text in ADVICE.items() if verdict in present},
        failures=verdicts.FAILURES,
        doubtful=DOUBTFUL,
    )


def annotation_answers(report: AnnotateReport) -> list[Answer]:
    parts = {
        "the failed probes": _probes(report),
        "the unassigned cells": _unassigned(report),
        "the uncertain labels": _labels(report),
    }
    checks = {name: answer.tone for name, answer in parts.items() if answer.tone in ("mixed", "poor")}
    checks |= {f"the sample {one.sample}": "poor" for one in report.samples if one.problems}
    tone: Tone = "poor" if "poor" in checks.values() else "mixed" if checks else "good"
    verdict = {"good": "Yes.", "mixed": "Mostly.", "poor": "Only in part."}[tone]
    verdict += f" Check {' and '.join(list(checks)[:4])}." * bool(checks)
    return [Answer("Did the experiment work?", verdict, _depth(report), tone), *parts.values()]


def _depth(report: AnnotateReport) -> str:
    def spread(field: str) -> str:
        values = sorted(round(getattr(one, field)) for one in report.samples)
        return " to ".join(dict.fromkeys(f"{value:,}" for value in (values[0], values[-1])))

    text = f"The median cell has {spread('median_counts')} counts of {spread('median_genes')} genes"
    text += ", depending on the sample." if len(report.samples) > 1 else "."
    if report.negative_counts is not None:
        return f"{text} Background: a negative control has {report.negative_counts:.2g} counts per cell."
    fitted = median(probe.background for probe in report.probes if probe.background is not None)
    return f"{text} Background, estimated without negative controls: {fitted:.2g} counts per cell for a typical probe."


def _probes(report: AnnotateReport) -> Answer:
    failed, counts = report.failed_probes, Counter(probe.verdict for probe in report.probes)
    tested = len(failed) + counts[verdicts.OK] + counts[verdicts.DIFFERS]
    details = []
    if failed:
        details.append(f"{listing([f'{one.gene} ({one.verdict})' for one in failed], 4)}.")
        details.append("A probe also fails if its gene is not expressed in this tissue. Check that before you reorder.")
    if differing := [probe.gene for probe in report.probes if probe.verdict == verdicts.DIFFERS]:
        details.append(
            f"Not failed, but different from the reference, which is often biology: {listing(differing, 4)}."
        )
    if counts[verdicts.NOT_TESTED]:
        details.append(f"{counted(counts[verdicts.NOT_TESTED], 'probe')} could not be tested in these cells.")
    tone: Tone = "poor" if 5 * len(failed) > tested else "mixed" if failed else "good" if tested else "unknown"
    verdict = f"{len(failed):,} of the {tested:,} that were tested."
    return Answer("Which probes failed?", verdict, " ".join(details), tone)


def _unassigned(report: AnnotateReport) -> Answer:
    unassigned = report.fits_no_type + report.too_few_counts
    share = unassigned / report.input.samples
    detail = (
        f"{report.fits_no_type:,} match no type of the reference, and {report.too_few_counts:,} have too few counts."
    )
    if report.populations:
        described = [f"{', '.join(one.top_genes[:2])} ({one.cells:,} cells)" for one in report.populations[:4]]
        detail += f" The largest unassigned populations express {'; '.join(described)}."
        detail += " A known type can look like a new population if its marker failed." * bool(report.failed_probes)
    tone: Tone = "poor" if share > MANY_UNASSIGNED else "mixed" if share > SOME_UNASSIGNED else "good"
    return Answer("How many cells are unassigned?", f"{counted(unassigned, 'cell')} ({share:.1%}).", detail, tone)


def _labels(report: AnnotateReport) -> Answer:
    confidence, found = report.mean_confidence, [one for one in report.types if one.cells]
    doubtful = [one.type for one in found if (one.mean_confidence or 0) < DOUBTFUL]
    verdict = f"{listing(doubtful, 4)}." if doubtful else "None of the types."
    detail = "Under half of the cells with these labels are expected to be right. " * bool(doubtful)
    if (leading := leading_level(report)) is None:
        detail += f"Over all cells, about {percent(confidence)} of the best labels should be right."
    else:
        confidence = report.levels[leading].mean_confidence
        each = (f"{percent(one.mean_confidence)} among {len(one.types):,} types" for one in report.levels)
        detail += f"The share of best labels that should be right, from broad to fine: {', '.join(each)}."
    if coarse := sum(one.cells for one in found if one.coarse):
        share = coarse / report.input.samples
        detail += f" {share:.1%} of the cells have a broader label, because their subtype is uncertain."
    if absent := [one.type for one in (report.types if leading is None else report.levels[-1].types) if not one.cells]:
        detail += f" Not found: {listing(absent, 5)}."
    detail += " A type that the reference lacks may get the name of a similar one."
    good = confidence >= GOOD_CONFIDENCE and not doubtful
    tone: Tone = "good" if good else "mixed" if confidence >= FAIR_CONFIDENCE else "poor"
    return Answer("Which labels should not be trusted?", verdict, detail, tone)


def _methods(report: AnnotateReport) -> str:
    within = f" within each {' and '.join(report.sections)}" * bool(report.sections)
    neighbours = f"The ten nearest cells{within} informed each cell's prior. " * report.coordinates
    return (
        f"{report.input.samples:,} cells were typed by the mean expression of each type in {report.reference}, with "
        f"genepanel {report.versions['genepanel']}. Their counts were fitted as a mixture of those types. The model "
        "had an efficiency for each gene, spillover between cells, and differences of each type from the reference. "
        f"{neighbours}A probe failed if it had no counts, or followed neither the cell types nor any other probe. "
        "Cells were left unassigned if they had almost no counts, or belonged to a cluster whose enriched genes "
        "matched no type."
    )
