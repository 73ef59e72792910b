"""The sentences of the HTML report: the answers, the methods paragraph and the citations."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from genepanel.assay.verdicts import DIFFERS, NOT_TESTED, OK
from genepanel.data.values import DESCRIPTIONS
from genepanel.errors import counted, listing
from genepanel.report.wording import (
    POOR_RECALL,
    SEEN_WELL,
    describe_advice,
    describe_basis,
    describe_condition,
    describe_forecast,
    describe_found,
    describe_imprecise,
    describe_levels,
    describe_missed,
    describe_pilot,
    describe_recurrence,
    describe_targets,
    describe_untested,
    direction,
    headline,
    percent,
    tested_types,
)
from genepanel.run.schema import (
    AnnotateReport,
    CompareReport,
    MethodResult,
    PanelReport,
    PanelScores,
    Report,
    Score,
    SelectReport,
    SizeAdvice,
    Stability,
)

RAE_PAPER = "Anonymous. Deep unsupervised feature selection. Under double-blind review."
ELM_PAPER = "Kanouté M, Grall-Maës E, Beauseroy P. Unsupervised feature selection using extreme learning machine."
COMBAT = "Johnson WE, Li C, Rabinovic A (2007). ComBat. Biostatistics."
METHOD_SOURCES = {
    "forward-rae": ELM_PAPER,
    "u-fs-elm": ELM_PAPER,
    "greedy": "Farahat AK, Ghodsi A, Kamel MS (2011). An efficient greedy method for unsupervised feature selection.",
    "leverage": "Papailiopoulos D, Kyrillidis A, Boutsidis C (2014). Provable deterministic leverage score sampling.",
    "jolliffe": "Jolliffe IT (1972). Discarding variables in a principal component analysis. I: Artificial data.",
    "pfs": "Cui Y, Dy JG (2008). Orthogonal principal feature selection.",
    "laplacian": "He X, Cai D, Niyogi P (2006). Laplacian score for feature selection.",
    "mcfs": "Cai D, Zhang C, He X (2010). Unsupervised feature selection for multi-cluster data.",
    "udfs": "Yang Y et al. (2011). L2,1-norm regularized discriminative feature selection for unsupervised learning.",
    "aefs": "Han K et al. (2018). Autoencoder inspired unsupervised feature selection.",
    "rsr": "Zhu P et al. (2015). Unsupervised feature selection by regularized self-representation.",
    "u-tsfs": f"Mirzaei et al. (2020), as described in: {ELM_PAPER}",
}
BASELINE_NAMES = {"variance": "the most variable genes", "random": "random genes", "markers": "top markers"}
DOUBTFUL = 0.3  # the mean confidence of a type
Tone = Literal["good", "mixed", "poor", "unknown"]


@dataclass(frozen=True)
class Answer:
    question: str
    verdict: str
    detail: str
    tone: Tone


def how_good(scores: PanelScores, others: Sequence[PanelScores], report: PanelReport) -> Answer:
    question = "How good is this panel?"
    if scores.imputation is None:
        return Answer(question, "Not measured.", f"There is no score, as {scores.unscored_because}.", "unknown")
    score = headline(scores)
    typed = score != Score.LOSS
    standing = {d.second: direction(d) for d in report.differences if (d.first, d.score) == (scores.name, score)}
    others = [
        other
        for other in others
        if other.name in standing and (other.name not in BASELINE_NAMES or len(other.panel) <= len(scores.panel))
    ]
    others = list({other.name: other for other in sorted(others, key=lambda other: len(other.panel))}.values())
    clauses = []
    for sign, words in ((1, "better than"), (0, "not clearly different from"), (-1, "worse than")):
        if names := [BASELINE_NAMES.get(o.name, o.name) for o in others if standing[o.name] == sign]:
            clauses.append(f"{words} {', '.join(names[:-1])}{' and ' * (len(names) > 1)}{names[-1]}")
    verdict = "; ".join(clauses) or "no baseline of its size"

    def share(panel: PanelScores) -> str:
        return percent(panel.figure(score)) if typed else f"{1 - panel.figure(score):.1%}"

    rivals = ", ".join(f"{share(other)} for {BASELINE_NAMES.get(other.name, other.name)}" for other in others)
    explained = f"{1 - scores.imputation.loss:.1%} of the variation in all genes"
    detail = f"It accounts for {explained}, against {rivals}."
    if typed:
        low, high = scores.interval(score) or (0, 1)
        counting = "each target and the rest together" if report.options.get("target_type") else "every type"
        thing, counting = ("type", counting) if scores.best_typing else ("condition", "each")
        units = "cells" if scores.best_typing else "samples"
        view = "On reference cells, it" if scores.assayed else "It"
        detail = (
            f"{view} names the right {thing} for {share(scores)} of {units}, with {counting} counting equally "
            f"(likely {percent(low)} to {percent(high)}), against {rivals}. It accounts for {explained}."
        )
    detail = " ".join(filter(None, [detail, describe_levels(scores)]))
    poor = standing.get("random", 1) < 1 or -1 in standing.values()
    tone: Tone = "poor" if poor else "mixed" if 0 in standing.values() else "good"
    verdict = f"{verdict[0].upper()}{verdict[1:]}."
    if scores.forecast:
        forecast = describe_forecast(scores.forecast, bool(report.options.get("target_type")))
        in_pilot = [describe_pilot(scores.pilot)] if scores.pilot else []
        return Answer(question, forecast, " ".join([describe_basis(scores.forecast), *in_pilot, verdict, detail]), tone)
    return Answer(question, verdict, detail, tone)


def which_types(scores: PanelScores, report: Report) -> Answer:
    targeted = bool(report.options.get("target_type"))
    question = "Will it find the target types?" if targeted else "Which cell types will it miss?"
    if (typing := scores.best_typing) is None:
        need = "held-out cells" if scores.imputation is None else "cell types, given with --labels"
        return Answer(question, "Not measured.", f"That needs {need}.", "unknown")
    tested, untested = tested_types(typing), describe_untested(typing)
    poor = [one for one in tested if min(one.recall, (one.precision or 0) if targeted else 1) < POOR_RECALL]
    worst = [describe_found(one) for one in poor or tested[:2] if one.recall < 1]
    if targeted:
        recall, precision = (
            min((getattr(one, name) or 0 for one in tested), default=0) for name in ("recall", "precision")
        )
        verdict = f"Recall is {percent(recall)} or more, and precision {percent(precision)} or more."
        detail = describe_targets(typing)
    elif poor:
        verdict, detail = describe_missed(len(poor), len(tested)), f"{listing(worst, 3)}.{describe_imprecise(typing)}"
    else:
        verdict = f"All {len(tested)} tested types are found at least half of the time."
        detail = f"The hardest: {listing(worst)}." if worst else "None of their cells was mistaken."
        detail += describe_imprecise(typing)
    doubts = len(poor) + len(typing.untested)
    tone: Tone = "poor" if 3 * doubts > len(tested) + len(typing.untested) else "mixed" if doubts else "good"
    return Answer(question, verdict + untested if tested else untested.strip(), detail if tested else "", tone)


def which_conditions(scores: PanelScores, report: Report) -> Answer:
    question = "Will it show the condition?"
    if (condition := scores.best_view.condition) is None:
        return Answer(question, "Not measured.", "That needs a type with held-out cells of two conditions.", "unknown")
    sure = [one for one in condition.by_type if one.interval[0] > condition.chance]
    well, types = sum(one.balanced_accuracy >= SEEN_WELL for one in sure), len(condition.by_type)
    verdict = (
        f"Well in {well} of {types} types." if types > 1 else "Well." if well else "Weakly." if sure else "Not surely."
    )
    tone: Tone = "good" if well == types else "mixed" if sure else "poor"
    return Answer(question, verdict, describe_condition(condition, bool(scores.assayed)), tone)


def how_many(scores: PanelScores, recommended: int, advice: SizeAdvice, budgeted: bool) -> Answer:
    own, detail = len(scores.panel), describe_advice(advice, recommended, budgeted)
    if own < recommended:
        return Answer("How many genes are needed?", f"About {recommended:,}.", detail, "mixed")
    detail += " These are scores on reference cells. In tissue, spare genes are useful."
    return Answer("How many genes are needed?", f"{counted(recommended, 'gene')} would be enough.", detail, "good")


def how_stable(stability: Stability | None) -> Answer:
    question = "Would another run give the same genes?"
    if stability is None or stability.recurrence is None or stability.role_recurrence is None:
        why = "That needs two trials or more." if stability and not stability.pairs else "This panel was given."
        return Answer(question, "Not measured.", why, "unknown")
    detail = (
        f"Its {len(stability.trials)} trials differ in {stability.trials_differ_in}. {describe_recurrence(stability)}"
    )
    if stability.recurrence >= 0.8:
        return Answer(question, "Mostly the same genes.", detail, "good")
    if stability.role_recurrence >= 0.8:
        return Answer(question, "Other genes in places, but mostly equivalent ones.", detail, "good")
    if stability.recurrence >= 0.5:
        return Answer(question, "A core would stay, and the rest would change.", detail, "mixed")
    return Answer(question, "No: most of these genes would change.", detail, "poor")


def comparison_answers(report: CompareReport) -> list[Answer]:
    k = max(result.k for result in report.results if not result.error)
    results = sorted((r for r in report.results if r.k == k and not r.error), key=lambda r: r.figure(Score.LOSS))
    best, losses = results[0], [panel.figure(Score.LOSS) for panel in report.random_panels if panel.k == k]
    beaten = [result.name for result in results if result.figure(Score.LOSS) >= min(losses)]
    detail = f"At k = {k} its loss is {best.figure(Score.LOSS):.3f}"
    detail += "".join(f", then {r.name} at {r.figure(Score.LOSS):.3f}" for r in results[1:3])
    detail += f". Random panels lose {min(losses):.3f} to {max(losses):.3f}."
    detail += f" No better than those: {listing(beaten)}." if beaten else ""
    answers = [Answer("Which method imputes best?", f"{best.name}.", detail, "poor" if best.name in beaten else "good")]
    if best.classification:
        score = headline(best)
        typist: MethodResult = max(results, key=lambda result: result.figure(score))
        types = which_types(typist, report)
        luck = max(panel.figure(score) for panel in report.random_panels if panel.k == k)
        detail = f"Balanced accuracy is {percent(typist.figure(score))}, and at most {percent(luck)} for random panels."
        verdict, tone = (
            (f"{typist.name}.", types.tone) if typist.figure(score) > luck else ("None beats random genes.", "poor")
        )
        answers.append(
            Answer("Which tells cell types apart best?", verdict, f"{detail} {types.verdict} {types.detail}", tone)
        )
    if repeated := [result for result in results if result.jaccard is not None]:
        steady = max(repeated, key=lambda result: result.jaccard or 0)
        detail = "Jaccard between trials: " + ", ".join(
            f"{r.name} {r.jaccard:.2f}" for r in {steady.name: steady, best.name: best}.values()
        )
        answers.append(Answer("Which gives the same genes again?", f"{steady.name}.", f"{detail}.", "unknown"))
    return answers


def annotation_answers(report: AnnotateReport) -> list[Answer]:
    cells = report.input.samples
    found = [f"{one.type} {one.cells / cells:.1%}" for one in report.types if one.cells]
    absent, fine = [one.type for one in report.types if not one.cells], [one for one in report.types if not one.coarse]
    detail = f"{listing(found, 5)}." * bool(found) + f" Not found: {listing(absent, 5)}." * bool(absent)
    if doubtful := [one.type for one in report.types if one.cells and (one.mean_confidence or 0) < DOUBTFUL]:
        detail += f" These have a mean confidence below {DOUBTFUL}, and may not be present: {listing(doubtful, 5)}."
    types = Answer(
        "What are the cells?", f"{len(fine) - len(absent)} of the reference's {len(fine)} types.", detail, "unknown"
    )
    unassigned, confidence = report.fits_no_type + report.too_few_counts, report.mean_confidence
    detail = (
        f"Unassigned cells: {unassigned:,} ({unassigned / cells:.1%}), of which {report.fits_no_type:,} without a "
        f"matching type and {report.too_few_counts:,} with too few counts."
    )
    if report.populations:
        described = [f"{', '.join(one.top_genes[:2])} ({one.cells:,} cells)" for one in report.populations[:4]]
        detail += f" The largest unassigned populations express {'; '.join(described)}."
        detail += " A known type can look like a new population if its marker failed." * bool(report.failed_probes)
    detail += " A type that the reference lacks may be given the name of a similar one."
    if coarse := sum(one.cells for one in report.types if one.coarse):
        detail += f" {coarse / cells:.1%} have a coarser label, as their fine type is unsure."
    tone: Tone = "good" if confidence >= 0.8 else "mixed" if confidence >= 0.6 else "poor"
    sure = Answer(
        "How sure are the labels?", f"About {percent(confidence)} of the best labels should be right.", detail, tone
    )
    return [types, sure, _probe_answer(report)]


def _probe_answer(report: AnnotateReport) -> Answer:
    failed, verdicts = report.failed_probes, Counter(probe.verdict for probe in report.probes)
    tested = len(failed) + verdicts[OK] + verdicts[DIFFERS]
    details = []
    if failed:
        details.append(
            f"{listing([f'{one.gene} ({one.verdict})' for one in failed])}. "
            "A probe also fails if its gene is not expressed in this tissue, so check that before you reorder."
        )
    if differing := [probe.gene for probe in report.probes if probe.verdict == DIFFERS]:
        details.append(f"Not failed, but different from the reference, which is often biology: {listing(differing)}.")
    if verdicts[NOT_TESTED]:
        details.append(f"{counted(verdicts[NOT_TESTED], 'probe')} could not be tested in these cells.")
    tone: Tone = "poor" if 5 * len(failed) > tested else "mixed" if failed else "good" if tested else "unknown"
    return Answer(
        "Which probes failed?", f"{len(failed):,} of the {tested:,} that were tested.", " ".join(details), tone
    )


def annotation_paragraph(report: AnnotateReport) -> str:
    within = f" within each {' and '.join(report.sections)}" * bool(report.sections)
    return (
        f"{report.input.samples:,} cells were typed by the mean expression of each type in {report.reference}, with "
        f"genepanel {report.versions['genepanel']}. Their counts were fitted as a mixture of those types, with "
        "an efficiency for each gene, spill between cells, and drift of each type from the reference. "
        + f"The ten nearest cells{within} informed each cell's prior. "
        * report.coordinates
        + "A probe failed if it had no counts, or followed neither the cell types nor any other probe. Cells were left "
        "unassigned if they had almost no counts, or belonged to a cluster whose enriched genes matched no type."
    )


def methods_paragraph(report: Report) -> str:
    source, split, folds, options = report.input, report.split, report.folds, report.options
    grouping = f" by {folds.split_by}" if folds.split_by else " at random"
    parts = ", ".join(f"{split[part]:,} {part}" for part in ("train", "validation", "test") if split[part])
    text = f"The reference held {source.samples:,} samples and {source.genes:,} genes ({DESCRIPTIONS[source.values]}). "
    if folds.one_split:
        text += f"It was split{grouping} (seed {options['seed']}) into {parts} samples. "
    elif folds.cells:
        text += (
            f"It was divided{grouping} (seed {options['seed']}) into folds that spread each type evenly, of which "
            f"{len(folds.cells)}, with {sum(folds.cells):,} samples, were scored. "
        )
    if split["unused"]:
        text += f"Another {split['unused']:,} were empty, copies, or left out of a weighted sample. "
    if report.preprocessing:
        text += f"Preprocessing, fitted on the training samples, was as follows: {'; '.join(report.preprocessing)}. "
    tool = f"genepanel {report.versions['genepanel']}"
    if report.command == "select":
        text += f"A panel of {counted(options['k'], 'gene')} was chosen with the {options['method']} method of {tool}. "
    else:
        text += f"Panels were {'chosen and ' * (report.command == 'compare')}scored with {tool}. "
    if folds.cells:
        paper = options["recipe"] == "paper"
        if not folds.one_split:
            repeated = "" if report.command == "evaluate" else "the choice of genes, "
            text += f"For each fold, {repeated}the preprocessing and every model were made anew without it. "
        imputer = "A neural network" if paper else "Ridge regression with one layer of random nonlinear units"
        text += (
            f"{imputer} predicted the other genes from the panel. Its squared error on the held-out samples, divided "
            "by their total variance, is the imputation loss. "
        )
        levels = [options["labels"]] if isinstance(options["labels"], str) else options["labels"]
        classifier = "Ten neural networks" if paper else "Class-balanced logistic regression"
        text += f"{classifier} predicted {' and '.join(levels)}. " if levels else ""
        if options.get("condition"):
            text += f"Within each type, linear discriminant analysis predicted {options['condition']}. "
        if source.values == "counts":
            text += (
                f"For scores as assayed, the panel's counts were thinned to {options['detection']:.0%} and used "
                "without library-size normalisation. "
            )
            text += (
                "The forecast comes from typing tissue that was simulated from the held-out cells' profiles, with "
                "uneven probe efficiencies, spill from neighbours and drift in each type's levels. "
            ) * bool(isinstance(report, SelectReport) and report.forecast and report.forecast.basis == "simulation")
        units = f"the groups of {folds.split_by}" if folds.intervals_from == "donors" else "the held-out samples"
        text += f"Intervals hold 95% of a Bayesian bootstrap over {units}."
    return text.strip()


def citations(report: Report) -> list[str]:
    used = report.options.get("method", [])
    methods = list(METHOD_SOURCES) if "all" in used else [used] if isinstance(used, str) else used
    sources = [RAE_PAPER, *(METHOD_SOURCES[method] for method in methods if method in METHOD_SOURCES)]
    return list(dict.fromkeys(sources + [COMBAT] * any("ComBat" in step for step in report.preprocessing)))
