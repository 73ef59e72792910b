"""Choose a panel, and say how good and how stable it is."""

from statistics import fmean

from genepanel.compute import computing
from genepanel.evaluation.panel_genes import linear_gains, marked_types
from genepanel.evaluation.stability import pairwise_agreement, selection_frequency
from genepanel.feedback import Messages, Progress, no_progress
from genepanel.io.load import Data, load_reference
from genepanel.options import SelectOptions
from genepanel.preprocess.dataset import Dataset, prepare
from genepanel.report.results import Selection
from genepanel.report.schema import PanelGene, SelectReport, Stability, TrialPair
from genepanel.selectors.protocol import Selector
from genepanel.workflows.methods import configure
from genepanel.workflows.provenance import provenance, split_table
from genepanel.workflows.scoring import Scorer, baseline_panels, imputation_table
from genepanel.workflows.trials import Outcome, make_problem, search


def run_select(data: Data, options: SelectOptions, report: bool = True, progress: Progress = no_progress) -> Selection:
    """Without `report` the panel is the same, but nothing is scored."""
    (method,) = configure([options.method], options)
    selector, weight = method.selector, method.label_weight
    messages = Messages()
    with computing(options) as device:
        progress("Reading", 0)
        dataset = prepare(load_reference(data, options, messages), options, messages)
        problem = make_problem(dataset, options.k, options.max_candidates, weight, options.seed, device)
        candidates = len(problem.candidates)
        dataset.steps.append(f"{candidates:,} candidate genes")
        if options.labels:
            messages.note(
                f"The labels guided the choice, with weight {weight:g}."
                if weight
                else "The labels did not guide the choice. They only add cell-type scores."
            )
        progress("Reading", 1)
        outcome = search(selector, problem, dataset, options.k, options.trials, progress)
        del problem  # its tensors are the largest thing in memory
        for note in outcome.notes:
            messages.note(note)

        scored = []
        if report and options.test_fraction:
            panels = [
                (options.method, outcome.panel),
                *baseline_panels(dataset, options.k, options.seed).items(),
            ]
            scored = Scorer(dataset, options, device, messages).score(panels, progress)
        elif report:
            messages.note("With --test-fraction 0 there are no test cells, and so no test scores.")
        figures = SelectReport(
            **provenance(data, dataset, options, device, messages),
            **(
                dict(scored[0].scores)
                if scored
                else {"name": options.method, "panel": list(dataset.genes.names[outcome.panel])}
            ),
            genes=_describe_genes(dataset, outcome) if report else [],
            stability=_stability(dataset, outcome, selector, candidates),
            baselines=[baseline.scores for baseline in scored[1:]],
        )
    return Selection(figures, split_table(dataset), imputation_table(dataset, scored[0]) if scored else None)


def _describe_genes(dataset: Dataset, outcome: Outcome) -> list[PanelGene]:
    panel, cells = outcome.panel, dataset.known
    frequency = selection_frequency(outcome.trials)
    gains, marks = linear_gains(cells, panel), marked_types(cells, panel)
    expression = cells.counts.columns(panel).mean(0) if cells.counts else dataset.mean[panel]
    return [
        PanelGene(
            rank=place + 1,
            gene=dataset.genes.names[column],
            gene_id=dataset.genes.ids[column],
            column=column,
            gain=gains[place],
            frequency=frequency.get(column, 0),
            expression=expression[place],
            marks=marks[place],
        )
        for place, column in enumerate(panel)
    ]


def _stability(dataset: Dataset, outcome: Outcome, selector: Selector, candidates: int) -> Stability:
    pairs = pairwise_agreement(outcome.trials, candidates)
    names = dataset.genes.names
    return Stability(
        trials=[list(names[trial]) for trial in outcome.trials],
        trials_differ_in="seed and cells" if selector.resamples else "seed",
        validation_losses=outcome.validation_losses,
        candidates=candidates,
        jaccard=fmean(pair.jaccard for pair in pairs) if pairs else None,
        adjusted_rand=fmean(pair.adjusted_rand for pair in pairs) if pairs else None,
        pairs=[TrialPair(**pair._asdict()) for pair in pairs],
        frequency={names[gene]: share for gene, share in selection_frequency(outcome.trials).items()},
    )
