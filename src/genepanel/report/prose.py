"""The sentences of the HTML report: the answers, the methods paragraph and the citations."""

from collections.abc import Sequence

from genepanel.data.values import DESCRIPTIONS
from genepanel.errors import counted, listing
from genepanel.report.page import Answer, Tone
from genepanel.report.verdict import overall_verdict, standings, types_at_risk
from genepanel.report.wording import (
    POOR_RECALL,
    SEEN_WELL,
    decimals,
    describe_advice,
    describe_basis,
    describe_condition,
    describe_forecast,
    describe_levels,
    describe_pilot,
    describe_recurrence,
    describe_targets,
    describe_types,
    describe_untested,
    headline,
    percent,
    size_bound,
    tested_types,
)
from genepanel.run.schema import (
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


def how_good(scores: PanelScores, others: Sequence[PanelScores], report: PanelReport) -> Answer:
    question = "Is this panel good enough?"
    if scores.imputation is None:
        return Answer(question, "Not measured.", f"There is no score, because {scores.unscored_because}.", "unknown")
    score, unit = headline(scores), report.input.unit
    standing = standings(scores, report)
    rivals = {
        other.name: other
        for other in sorted(others, key=lambda other: len(other.panel))
        if other.name in standing and (other.name not in BASELINE_NAMES or len(other.panel) <= len(scores.panel))
    }
    sentences = []
    if score != Score.LOSS:
        low, high = scores.interval(score) or (0, 1)
        thing = "type" if scores.best_typing else "condition"
        sentences.append(
            f"On reference {unit}s, balanced accuracy is {percent(scores.figure(score))} (95% interval {percent(low)} "
            f"to {percent(high)}). That is the share of {unit}s with the right {thing}, averaged over {thing}s."
        )
    else:
        sentences.append(
            f"The imputation loss is {decimals(scores.imputation.loss)}. That is the share of all genes' variance "
            "that cannot be predicted from the panel, so lower is better."
        )
    for sign, words in ((1, "Better than"), (0, "No clear difference from"), (-1, "Worse than")):
        shown = percent if score != Score.LOSS else decimals
        names = [
            f"{BASELINE_NAMES.get(name, name)} ({shown(other.figure(score))})"
            for name, other in rivals.items()
            if standing[name] == sign
        ]
        sentences += [f"{words} {' and '.join(names)}."] * bool(names)
    sentences += filter(None, [describe_levels(scores)])
    if scores.forecast:
        forecast = describe_forecast(scores.forecast, bool(report.options.get("target_type")))
        in_pilot = [describe_pilot(scores.pilot)] if scores.pilot else []
        sentences = [forecast, describe_basis(scores.forecast), *in_pilot, *sentences]
    verdict, tone = overall_verdict(scores, report)
    return Answer(question, verdict, " ".join(sentences), tone)


def which_types(scores: PanelScores, report: Report) -> Answer:
    targeted = bool(report.options.get("target_type"))
    question = "Will it find the target types?" if targeted else "Which cell types are at risk in tissue?"
    if (typing := scores.best_typing) is None:
        need = "held-out cells" if scores.imputation is None else "cell types, given with --labels"
        return Answer(question, "Not measured.", f"That needs {need}.", "unknown")
    tested, untested, risky = tested_types(typing), describe_untested(typing), types_at_risk(scores)
    if not tested:
        return Answer(question, untested.strip(), "", "poor")
    if targeted:
        recall, precision = (min(getattr(one, name) or 0 for one in tested) for name in ("recall", "precision"))
        verdict = (
            f"On reference cells, recall is {percent(recall)} or more, and precision {percent(precision)} or more."
        )
        detail = describe_targets(typing) + f" At risk in tissue: {listing(risky)}." * bool(risky) + untested
        risky = [one.type for one in tested if one.type in risky or (one.precision or 0) < POOR_RECALL]
    else:
        verdict = f"{len(risky):,} of {len(tested):,}: {listing(risky, 5)}." if risky else "None of the tested types."
        detail = "At risk means that most cells of the type may be missed in tissue. This is a rough estimate. "
        detail += f"In the reference: {describe_types(typing, targeted)}"
    doubts = len(risky) + len(typing.untested)
    tone: Tone = "poor" if 3 * doubts > len(tested) + len(typing.untested) else "mixed" if doubts else "good"
    return Answer(question, verdict, detail, tone)


def which_conditions(scores: PanelScores, report: Report) -> Answer:
    question = "Will it show the condition?"
    if (condition := scores.best_view.condition) is None:
        return Answer(question, "Not measured.", "That needs a type with held-out cells of two conditions.", "unknown")
    sure = [one for one in condition.by_type if one.interval[0] > condition.chance]
    well, types = sum(one.balanced_accuracy >= SEEN_WELL for one in sure), len(condition.by_type)
    verdict = (
        f"Well in {well} of {types} types." if types > 1 else "Well." if well else "Weakly." if sure else "Not clearly."
    )
    tone: Tone = "good" if well == types else "mixed" if sure else "poor"
    return Answer(question, verdict, describe_condition(condition), tone)


def how_many(scores: PanelScores, recommended: int, advice: SizeAdvice, budgeted: bool) -> Answer:
    own, detail = len(scores.panel), describe_advice(advice, recommended, budgeted)
    if own < recommended:
        return Answer(
            "How many genes are needed?",
            f"{size_bound(advice, recommended).capitalize()} {recommended:,}.",
            detail,
            "mixed",
        )
    detail += " These are scores on reference cells. In tissue, extra genes are a useful reserve."
    return Answer(
        "How many genes are needed?", f"About {counted(recommended, 'gene')} would be enough.", detail, "good"
    )


def how_stable(stability: Stability | None) -> Answer:
    question = "Would another run give the same genes?"
    if stability is None or stability.recurrence is None or stability.role_recurrence is None:
        why = "That needs at least two trials." if stability and not stability.pairs else "This panel was given."
        return Answer(question, "Not measured.", why, "unknown")
    detail = (
        f"The search was repeated in {len(stability.trials)} trials, which differ in {stability.trials_differ_in}. "
        f"{describe_recurrence(stability)}"
    )
    if stability.recurrence >= 0.8:
        return Answer(question, "Mostly the same genes.", detail, "good")
    if stability.role_recurrence >= 0.8:
        return Answer(question, "Some genes would change, mostly to equivalent ones.", detail, "good")
    if stability.recurrence >= 0.5:
        return Answer(question, "Partly: many genes would change.", detail, "mixed")
    return Answer(question, "No: most of these genes would change.", detail, "poor")


def comparison_answers(report: CompareReport) -> list[Answer]:
    k = max(result.k for result in report.results if not result.error)
    results = sorted((r for r in report.results if r.k == k and not r.error), key=lambda r: r.figure(Score.LOSS))
    best, losses = results[0], [panel.figure(Score.LOSS) for panel in report.random_panels if panel.k == k]
    beaten = [result.name for result in results if result.figure(Score.LOSS) >= min(losses)]
    detail = f"At k = {k}, its imputation loss is {best.figure(Score.LOSS):.3f}"
    detail += "".join(f", then {r.name} at {r.figure(Score.LOSS):.3f}" for r in results[1:3])
    detail += f". The loss of random panels is {min(losses):.3f} to {max(losses):.3f}."
    detail += f" No better than random: {listing(beaten)}." if beaten else ""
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
            Answer("Which separates cell types best?", verdict, f"{detail} {types.verdict} {types.detail}", tone)
        )
    if repeated := [result for result in results if result.jaccard is not None]:
        steady = max(repeated, key=lambda result: result.jaccard or 0)
        detail = "Jaccard between trials: " + ", ".join(
            f"{r.name} {r.jaccard:.2f}" for r in {steady.name: steady, best.name: best}.values()
        )
        answers.append(Answer("Which gives the same genes again?", f"{steady.name}.", f"{detail}.", "unknown"))
    return answers


def methods_paragraph(report: Report) -> str:
    units = f"{report.input.unit}s"
    source, split, folds, options = report.input, report.split, report.folds, report.options
    grouping = f" by {folds.split_by}" if folds.split_by else " at random"
    parts = ", ".join(f"{split[part]:,} {part}" for part in ("train", "validation", "test") if split[part])
    text = f"The reference had {source.samples:,} {units} and {source.genes:,} genes ({DESCRIPTIONS[source.values]}). "
    if folds.one_split:
        text += f"It was split{grouping} (seed {options['seed']}) into {parts} {units}. "
    elif folds.cells:
        text += (
            f"It was divided{grouping} (seed {options['seed']}) into folds that spread each type evenly, of which "
            f"{len(folds.cells)}, with {sum(folds.cells):,} {units}, were scored. "
        )
    if split["unused"]:
        text += f"Another {split['unused']:,} were empty, duplicates, or left out of a weighted sample. "
    if report.preprocessing:
        text += f"Preprocessing, fitted on the training {units}, was as follows: {'; '.join(report.preprocessing)}. "
    tool = f"genepanel {report.versions['genepanel']}"
    if report.command == "select":
        text += f"A panel of {counted(options['k'], 'gene')} was chosen with the {options['method']} method of {tool}. "
    else:
        text += f"Panels were {'chosen and ' * (report.command == 'compare')}scored with {tool}. "
    if folds.cells:
        paper = options["recipe"] == "paper"
        if not folds.one_split:
            repeated = "" if report.command == "evaluate" else "the choice of genes, "
            text += f"For each fold, {repeated}the preprocessing and every model were repeated without it. "
        imputer = "A neural network" if paper else "Ridge regression with one layer of random nonlinear units"
        text += (
            f"{imputer} predicted the other genes from the panel. Its squared error on the held-out {units}, divided "
            "by their total variance, is the imputation loss. "
        )
        levels = [options["labels"]] if isinstance(options["labels"], str) else options["labels"]
        classifier = "Ten neural networks" if paper else "Class-balanced logistic regression"
        text += f"{classifier} predicted {' and '.join(levels)}. " if levels else ""
        if options.get("condition"):
            text += f"Within each type, linear discriminant analysis predicted {options['condition']}. "
        if source.values == "counts":
            text += (
                f"For the simulated assay, the panel's counts were thinned to {options['detection']:.0%} and used "
                "without library-size normalisation. "
            )
            text += (
                "The forecast comes from typing tissue that was simulated from the held-out cells' profiles, with "
                "uneven probe efficiencies, spillover from neighbours and random changes in each type's expression. "
            ) * bool(isinstance(report, SelectReport) and report.forecast and report.forecast.basis == "simulation")
        drawn = f"the groups of {folds.split_by}" if folds.intervals_from == "donors" else f"the held-out {units}"
        text += f"The 95% intervals come from a Bayesian bootstrap over {drawn}."
    return text.strip()


def citations(report: Report) -> list[str]:
    used = report.options.get("method", [])
    methods = list(METHOD_SOURCES) if "all" in used else [used] if isinstance(used, str) else used
    sources = [RAE_PAPER, *(METHOD_SOURCES[method] for method in methods if method in METHOD_SOURCES)]
    return list(dict.fromkeys(sources + [COMBAT] * any("ComBat" in step for step in report.preprocessing)))
