"""The charts of a comparison."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator

from genepanel.papers.simulated import win_shares
from genepanel.report.charts import COLOURS, GREY, Chart, as_png, drawing, look, new_figure, shorten
from genepanel.run.schema import CompareReport, MethodResult, Score

LOSS, ACCURACY = Score.LOSS, Score.ACCURACY
AXIS_NAMES = {LOSS: "imputation loss", ACCURACY: "cell-type accuracy", None: "seconds"}
MOST_FREQUENT = 40


def compare_charts(report: CompareReport) -> list[Chart]:
    with drawing():
        return [Chart(name, title, caption, as_png(figure)) for name, title, caption, figure in _Charts(report).all()]


class _Charts:
    def __init__(self, report: CompareReport) -> None:
        self.report, self.experiments = report, report.experiments
        self.results: dict[str, list[MethodResult]] = {}
        for result in report.results:
            if not result.error:
                self.results.setdefault(result.name, []).append(result)
        self.looks = {method: look(index) for index, method in enumerate(self.results)}
        self.at_k = [r for results in self.results.values() for r in results if r.k == self.experiments.k]

    def all(self) -> Iterator[tuple[str, str, str, Figure]]:
        k, methods = self.experiments.k, list(self.results)
        band = "The grey band spans the random panels."
        yield "loss", "Imputation loss", f"Lower is better. {band}", self.against_k(LOSS, methods)
        if self.report.random_panels[0].classification:
            yield "accuracy", "Cell-type accuracy", f"Higher is better. {band}", self.against_k(ACCURACY, methods)
            caption = f"Each point is a method at k = {k}. A downward slope means that imputing well helps typing."
            yield "accuracy_against_loss", "Accuracy against loss", caption, self.accuracy_against_loss()
        yield "time", "Time", "A flat line is a ranked method, run once.", self.against_k(None, methods)
        if any(result.jaccard is not None for result in self.at_k):
            caption = f"How often each method's trials chose a gene at k = {k}. A long bar is a gene that all agree on."
            yield "frequency", "Selection frequency", caption, self.frequency()
        if pairs := [m for m in methods if m.endswith("(one ranking)") or f"{m} (one ranking)" in methods]:
            caption = "Where the single ranking lies higher, eliminating in rounds was worth its time."
            yield "elimination", "One ranking against elimination", caption, self.against_k(LOSS, pairs)
        if any(result.trial_losses for result in self.at_k):
            yield "spread", "Spread over trials", f"Mean and standard deviation. {band}", self.spread()
        if "simulated" in self.report.options["experiment"] and self.experiments.task_errors:
            for kind in self.experiments.task_errors:
                caption = f"The share of tasks on which the row's {k} genes predict better than the column's."
                yield f"wins_{kind}", f"Simulated {kind} tasks", caption, self.wins(kind)
        if self.experiments.linear_model_errors:
            caption = "Each point is a task. Below the diagonal, the upright axis has the lower error."
            yield "linear_models", "Linear against nonlinear models", caption, self.linear_models()
        if self.experiments.error_curves:
            caption = "The error in rebuilding every gene from the top of each ranking. Lower is better."
            yield "error_curve", "Error against number of genes", caption, self.error_curves()

    def against_k(self, score: Score | None, methods: list[str]) -> Figure:
        """Without a score, the time."""
        figure, axes = self._by_size(AXIS_NAMES[score])
        for method in methods:
            results = self.results[method]
            values: list[Any] = [r.figure(score) if score else r.seconds for r in results]
            axes.plot([r.k for r in results], values, label=method, **self.looks[method])
        if score is None:
            axes.set_yscale("log")
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axes.yaxis.set_major_formatter("{x:g}")
            axes.yaxis.set_minor_formatter("")
        else:
            self._band(axes, score)
        figure.legend(loc="outside right upper")
        return figure

    def spread(self) -> Figure:
        figure, axes = self._by_size("imputation loss of each trial")
        for method, results in self.results.items():
            losses = np.array([result.trial_losses for result in results])
            axes.errorbar(
                [r.k for r in results], losses.mean(1), losses.std(1), capsize=2, label=method, **self.looks[method]
            )
        self._band(axes, LOSS)
        figure.legend(loc="outside right upper")
        return figure

    def error_curves(self) -> Figure:
        figure, axes = self._by_size("mean squared error")
        for method, curve in self.experiments.error_curves.items():
            axes.plot(list(curve), list(curve.values()), label=method, **self.looks[method])
        figure.legend(loc="outside right upper")
        return figure

    def accuracy_against_loss(self) -> Figure:
        figure = new_figure(7.5, 4.4)
        axes = figure.add_subplot(xlabel=AXIS_NAMES[LOSS], ylabel=AXIS_NAMES[ACCURACY])
        for result in self.at_k:
            style: dict[str, Any] = {**self.looks[result.name], "linestyle": "", "markersize": 7}
            axes.plot(result.figure(LOSS), result.figure(ACCURACY), label=result.name, **style)
        figure.legend(loc="outside right upper")
        return figure

    def frequency(self) -> Figure:
        totals: Counter[str] = Counter()
        for result in self.at_k:
            totals.update(result.frequency)
        genes = [gene for gene, _ in totals.most_common(MOST_FREQUENT)]
        figure = new_figure(7.5, max(4.4, 0.17 * len(genes) + 0.8))
        axes = figure.add_subplot(xlabel="share of trials, summed over methods", ylabel="gene")
        left = np.zeros(len(genes))
        for result in self.at_k:
            shares, style = [result.frequency.get(gene, 0) for gene in genes], self.looks[result.name]
            hatch = {"-": "", "--": "////", ":": "...."}[style["linestyle"]]
            axes.barh(
                range(len(genes)),
                shares,
                left=left,
                color=style["color"],
                hatch=hatch,
                edgecolor="white",
                label=result.name,
            )
            left += shares
        axes.set_yticks(range(len(genes)), map(shorten, genes))
        axes.set_ylim(len(genes) - 0.4, -0.6)
        figure.legend(loc="outside right upper")
        return figure

    def wins(self, kind: str) -> Figure:
        methods = list(self.experiments.task_errors[kind])
        shares = win_shares(list(self.experiments.task_errors[kind].values()))
        figure = new_figure(3.6 + 0.3 * len(methods), 2.4 + 0.3 * len(methods))
        axes = figure.add_subplot(xlabel="against", ylabel="method")
        figure.colorbar(axes.imshow(shares, cmap="RdBu", vmin=0, vmax=1), label="share of tasks won", shrink=0.7)
        for (row, column), share in np.ndenumerate(shares):
            colour = "white" if abs(share - 0.5) > 0.3 else "black"
            axes.text(
                column, row, "" if row == column else f"{share:.2f}", ha="center", va="center", size=6.5, color=colour
            )
        axes.set_xticks(range(len(methods)), methods, rotation=60, ha="right")
        axes.set_yticks(range(len(methods)), methods)
        return figure

    def linear_models(self) -> Figure:
        """The paper's Figure 1, for the panel with the best loss and the other with the best linear loss."""
        best = min(self.at_k, key=lambda result: result.figure(LOSS))
        others = [result for result in self.at_k if result is not best] or [best]
        rival = min(others, key=lambda result: result.figure(Score.LINEAR_LOSS)).name
        errors = {
            "network": self.experiments.task_errors["linear"],
            "linear model": self.experiments.linear_model_errors,
        }
        contests = [
            (("linear model", best.name), ("network", best.name)),
            (("network", rival), ("network", best.name)),
            (("linear model", rival), ("linear model", best.name)),
        ]
        figure = new_figure(9.5, 3.4)
        for axes, contest in zip(figure.subplots(1, 3), contests, strict=True):
            x, y = (np.array(errors[model][method]) for model, method in contest)
            axes.plot(x, y, ".", color=COLOURS[0], alpha=0.6)
            axes.axline((x.mean(), x.mean()), slope=1, color=GREY)
            names = [f"error: {method}, {model}" for model, method in contest]
            axes.set(xlabel=names[0], ylabel=names[1], title=f"{np.mean(y < x):.0%} below the diagonal")
        return figure

    def _by_size(self, ylabel: str) -> tuple[Figure, Axes]:
        figure = new_figure(7.5, 4.4)
        axes = figure.add_subplot(xlabel="genes in the panel", ylabel=ylabel)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        return figure, axes

    def _band(self, axes: Axes, score: Score) -> None:
        sizes = sorted(self.report.options["k"])
        scores = np.array([[p.figure(score) for p in self.report.random_panels if p.k == k] for k in sizes])
        edges = sizes if len(sizes) > 1 else [sizes[0] - 0.3, sizes[0] + 0.3]
        low, high = (np.broadcast_to(bound, len(edges)) for bound in (scores.min(1), scores.max(1)))
        axes.fill_between(edges, low, high, color=GREY, alpha=0.25, linewidth=0, label="random panels")
