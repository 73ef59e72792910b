"""The charts of one panel. Each function gives none when there is nothing to draw."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke
from matplotlib.ticker import LogLocator, NullLocator, PercentFormatter
from scipy.optimize import isotonic_regression

from genepanel.report.charts import COLOURS, GREY, Chart, as_png, look, new_figure, shorten
from genepanel.report.wording import POOR_RECALL, SCORE_NAMES, SIZE_SCORE_NAMES, headline, percent
from genepanel.run.plot_data import DotPlot, Embeddings
from genepanel.run.run import Run
from genepanel.run.schema import Ceiling, PanelScores, Stability

GENES_PER_CHART = 50
MOST_GROUPS = 80  # more cannot be labelled legibly


def dot_plots(dots: DotPlot | None, kind: str) -> Iterator[Chart]:
    if dots is None:
        return
    size = "" if dots.detected is None else ", and a larger one is detected in more of its cells"
    for start in range(0, len(dots.genes), GENES_PER_CHART):
        span = slice(start, start + GENES_PER_CHART)
        means, detected = dots.means[span], None if dots.detected is None else dots.detected[span]
        order = np.argsort(means.argmax(1), kind="stable")
        longest = max(len(shorten(name)) for name in dots.groups)
        figure = new_figure(
            max(5.5, 2.6 + 0.19 * len(dots.groups)), max(2.2, 0.17 * len(means)) + 0.7 + 0.07 * longest, "tight"
        )
        axes = figure.add_subplot(xlabel=kind, ylabel="gene")
        rows, columns = np.indices(means.shape)
        areas = 80.0 if detected is None else 90 * detected[order].ravel()
        marks = axes.scatter(
            columns, rows, areas, means[order].ravel(), cmap="Blues", vmin=0, vmax=1, edgecolors=GREY, linewidths=0.3
        )
        axes.set_xticks(range(len(dots.groups)), map(shorten, dots.groups), rotation=90)
        axes.set_yticks(range(len(means)), [shorten(dots.genes[span][gene]) for gene in order])
        axes.set(xlim=(-0.7, len(dots.groups) - 0.3), ylim=(len(means) - 0.3, -0.7))
        inch = 1 / figure.get_figwidth()
        figure.colorbar(
            marks,
            label="mean, scaled for each gene",
            fraction=0.5 * inch,
            pad=0.2 * inch,
            shrink=min(1, 14 / len(means)),
            aspect=25,
        )
        first = dots.first_rank + start
        part = f", genes {first} to {first + len(means) - 1}" if len(dots.genes) > GENES_PER_CHART else ""
        caption = f"A darker dot is a higher mean in that {kind}{size}."
        yield Chart("dots", f"Expression by {kind}{part}", caption, as_png(figure))


def size_curves(panels: Sequence[PanelScores], ceiling: Ceiling | None, recommended: int | None) -> Iterator[Chart]:
    drawn = [panel for panel in panels if len(panel.curve) > 1]
    if not drawn:
        return
    scores = {"loss": "imputation loss"}
    if drawn[0].curve[0].balanced_accuracy is not None:
        scores = {"balanced_accuracy": SCORE_NAMES[headline(drawn[0])]} | scores
    elif all(point.cluster_accuracy is not None for panel in drawn for point in panel.curve):
        scores = {"cluster_accuracy": SIZE_SCORE_NAMES["cluster_accuracy"]} | scores
    figure, own = new_figure(3.9 * len(scores) + 1.6, 3.2), len(drawn[0].panel)
    for place, (score, label) in enumerate(scores.items(), 1):
        axes = figure.add_subplot(1, len(scores), place, xlabel="genes", ylabel=label, xscale="log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.xaxis.set_minor_locator(NullLocator())
        if score != "loss":
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        for index, panel in enumerate(drawn):
            sizes, values = [p.k for p in panel.curve], np.array([getattr(p, score) for p in panel.curve], float)
            axes.plot(sizes, values, label=shorten(panel.name), **look(index, joined=False))
            smooth = _smooth(sizes, values, score != "loss")
            axes.plot(*smooth, color=look(index)["color"])
            if not index and all(spans := [getattr(p, f"{score}_interval") for p in panel.curve]):
                ends = (np.interp(smooth[0], sizes, end - values) + smooth[1] for end in np.transpose(spans))
                axes.fill_between(smooth[0], *ends, color=COLOURS[0], alpha=0.15, linewidth=0)
        axes.axvline(own, color=GREY, linewidth=0.8, label="this panel")
        if recommended and recommended != own:
            axes.axvline(recommended, color=GREY, linestyle=":", label="recommended")
        if ceiling and score != "loss":
            axes.axhline(ceiling.balanced_accuracy, color=GREY, linestyle="--", label="likely upper limit")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right upper")
    caption = "The band is the 95% interval. Where a curve flattens, more genes add little. A lower loss is better."
    yield Chart("sizes", "Score against panel size", caption, as_png(figure))


def _smooth(sizes: list[int], values: np.ndarray, rising: bool) -> tuple[np.ndarray, np.ndarray]:
    """The nearest curve that only gets better with more genes."""
    return np.array(sizes), isotonic_regression(values, increasing=rising).x


def confusion_chart(result: Run) -> Iterator[Chart]:
    if result.confusion is None:
        return
    level = result.confusion.index.name
    typing = result.scores.best_view.levels[level]
    worst = {one.type: one for one in typing.recall[:MOST_GROUPS]}
    table = result.confusion.loc[[name for name in result.confusion.index if name in worst]]
    table = table.div(table.sum(axis=1), axis=0)
    others = table.drop(columns=table.index).max().nlargest(MOST_GROUPS)
    table = table.loc[:, table.columns.isin([*table.index, *others.index[others > 0.1]])]
    margin = 0.07 * max(len(shorten(name)) for name in table.columns)
    figure = new_figure(max(3, 0.16 * table.shape[1]) + 3 + margin, max(2.4, 0.16 * len(table)) + 0.6 + margin)
    matrix, bars = figure.subplots(1, 2, sharey=True, width_ratios=[max(3, 0.16 * table.shape[1]), 1.2])
    image = matrix.imshow(table, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    matrix.set_xticks(range(table.shape[1]), map(shorten, table.columns), rotation=90)
    matrix.set_yticks(range(len(table)), [f"{shorten(name)} ({worst[name].test_cells})" for name in table.index])
    matrix.set(xlabel="predicted type", ylabel="true type (cells scored)")
    recalls = [worst[name].recall for name in table.index]
    bars.barh(range(len(table)), recalls, color=[COLOURS[recall < POOR_RECALL] for recall in recalls])
    for row in np.flatnonzero(np.array(recalls) < POOR_RECALL):  # a bar may be too short to see
        bars.text(
            recalls[row] + 0.03, row, percent(recalls[row]), color=COLOURS[1], va="center", weight="bold", size=7.5
        )
    bars.set(xlim=(0, 1), xlabel="recall")
    bars.xaxis.set_major_formatter(PercentFormatter(1))
    shrink = min(1, 16 / len(table))
    figure.colorbar(
        image, ax=bars, label="share of the true type", shrink=shrink, aspect=25, format=PercentFormatter(1)
    )
    caption = "Each row shows the labels that one type's cells got. Orange marks a recall under 50%."
    if len(table) < len(typing.recall):
        caption += f" These are the {len(table)} types with the lowest recall."
    title = "Confusion and recall" + f", by {level}" * (len(result.scores.best_view.levels) > 1)
    yield Chart("confusion", title, caption, as_png(figure))


def embedding_chart(embeddings: Embeddings | None, kind: str) -> Iterator[Chart]:
    if embeddings is None:
        return
    groups = embeddings.groups
    shown = np.sort(np.argsort(-groups.sizes(), kind="stable")[: min(MOST_GROUPS, np.count_nonzero(groups.sizes()))])
    figure = new_figure(9, 4.2 + 0.17 * (len(shown) / 4 + 1))
    for axes, (title, points) in zip(
        figure.subplots(1, 2), {"all genes": embeddings.all_genes, "panel alone": embeddings.panel}.items(), strict=True
    ):
        axes.set(title=title, xlabel="t-SNE 1", ylabel="t-SNE 2", xticks=[], yticks=[])
        axes.plot(*points[~np.isin(groups.codes, shown)].T, ".", color=GREY, markersize=3)
        for number, code in enumerate(shown):
            own = points[groups.codes == code]
            axes.plot(*own.T, markersize=3, alpha=0.75, **look(number, joined=False))
            centre = own[np.abs(own - np.median(own, 0)).sum(1).argmin()]
            axes.annotate(
                str(number + 1),
                centre,
                ha="center",
                va="center",
                weight="bold",
                size=8,
                path_effects=[withStroke(linewidth=2.5, foreground="white")],
            )
    keys = [Line2D([], [], **look(number, joined=False)) for number in range(len(shown))]
    names = [f"{number + 1}: {shorten(groups.names[code])}" for number, code in enumerate(shown)]
    figure.legend(keys, names, loc="outside lower center", ncols=4, fontsize=8)
    caption = (
        f"Both show the same {len(groups.codes)} cells. The panel misses a {kind} that is separate only on the left."
    )
    yield Chart("embedding", "Cells from all genes and from the panel", caption, as_png(figure))


def accuracy_chart(result: Run) -> Iterator[Chart]:
    if result.imputation is None:
        return
    table = result.imputation[~result.imputation["in_panel"]]
    scores = table["assayed_correlation" if "assayed_correlation" in table else "correlation"].dropna()
    if scores.empty:
        return
    figure = new_figure(6, 2.8, "tight")
    axes = figure.add_subplot(xlabel="correlation of imputed with true, in held-out data", ylabel="genes (log scale)")
    axes.hist(scores.clip(lower=-0.2), bins=30, range=(-0.2, 1), color=COLOURS[0], log=True)
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.yaxis.set_minor_formatter("")
    axes.set_ylim(bottom=0.6)
    caption = f"Further right is better: {(scores >= 0.5).sum():,} of {len(scores):,} unmeasured genes reach 0.5."
    yield Chart("accuracy", "How well each gene is imputed", caption, as_png(figure))


def stability_chart(result: Run, stability: Stability | None) -> Iterator[Chart]:
    if stability is None or not stability.pairs:
        return
    genes = [gene for gene in result.report.genes if gene.status == "chosen"]
    figure = new_figure(9, 3.3, "tight")
    bars, pairs = figure.subplots(1, 2, width_ratios=[2.7, 1])
    ranks = [gene.rank for gene in genes]
    width = 0.8 if len(genes) <= 60 else 1
    bars.bar(ranks, [gene.role_frequency for gene in genes], width, color=COLOURS[5], label="it or an equivalent")
    bars.bar(ranks, [gene.frequency for gene in genes], width, color=COLOURS[0], label="the gene itself")
    bars.set(xlabel="gene, by rank", ylabel="share of trials that chose it", ylim=(0, 1))
    if len(genes) <= 40:
        bars.set_xticks(ranks, [shorten(gene.gene, 14) for gene in genes], rotation=90)
    bars.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2)
    names = {"jaccard": "Jaccard", "role_jaccard": "with\nequivalents", "adjusted_rand": "adjusted\nRand"}
    for place, score in enumerate(names):
        values = [getattr(pair, score) for pair in stability.pairs[:500]]
        pairs.plot(place + np.linspace(-0.2, 0.2, len(values)), values, "o", color=COLOURS[0], alpha=0.6)
    pairs.set_xticks(range(3), names.values())
    pairs.set(xlim=(-0.5, 2.5), ylim=(-0.03, 1.03), xlabel="measure", ylabel="agreement of two trials")
    caption = "A full bar is a gene that every trial chose. On the right, each dot is a pair of trials."
    yield Chart("stability", "Agreement between trials", caption, as_png(figure))


def load_chart(loads: dict[str, float], budget: float | None, kind: str) -> Iterator[Chart]:
    if not loads:
        return
    fullest = sorted(loads, key=loads.__getitem__, reverse=True)[:MOST_GROUPS]
    figure = new_figure(6.5, 1.2 + 0.17 * len(fullest), "tight")
    axes = figure.add_subplot(xlabel="mean counts of the whole panel in a cell", ylabel=kind)
    axes.barh(range(len(fullest)), [loads[name] for name in fullest], color=COLOURS[0])
    axes.set_yticks(range(len(fullest)), map(shorten, fullest))
    axes.set_ylim(len(fullest) - 0.4, -0.6)
    if budget:
        axes.axvline(budget, color=COLOURS[1], linestyle="--", label=f"budget, {budget:g}")
        axes.legend(loc="lower right", bbox_to_anchor=(1, 1))
    caption = "The longest bars are the cells that will be most crowded with spots." + " No --budget was set." * (
        not budget
    )
    yield Chart("loads", f"Summed expression by {kind}", caption, as_png(figure))
