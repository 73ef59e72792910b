"""The page of an annotated measurement."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.lines import Line2D

from genepanel.data.reference import Positions
from genepanel.report.charts import COLOURS, GREY, Chart, as_png, drawing, new_figure, shorten
from genepanel.report.page import render_page
from genepanel.report.prose import annotation_answers, annotation_paragraph
from genepanel.run.schema import AnnotateReport

MOST_DRAWN, MOST_SECTIONS = 60_000, 6
MOST_TYPES, GENES_PER_CHART, MOST_GENES = 60, 60, 360


def annotation_page(
    report: AnnotateReport,
    cells: pd.DataFrame,
    positions: Positions | None,
    genes: np.ndarray,
    reference: pd.DataFrame,
    tissue: pd.DataFrame,
) -> str:
    """`reference` and `tissue` hold mean counts, with a row for each type and a column for each of `genes`."""
    with drawing():
        charts = {
            "tissue": list(_tissue_chart(report, cells, positions)),
            "confidence": [_confidence_chart(cells)],
            "profiles": list(_profile_charts(genes, reference, tissue)),
        }
    return render_page(
        "annotation.html",
        report,
        title=f"Cell types in {report.input.name}",
        subtitle=f"Typed with the reference {report.reference}",
        answers=annotation_answers(report),
        facts=[("Note", note) for note in report.notes],
        paragraph=annotation_paragraph(report),
        citations=[],
        charts=charts,
    )


def _tissue_chart(report: AnnotateReport, cells: pd.DataFrame, positions: Positions | None) -> Iterator[Chart]:
    if positions is None:
        return
    types = [one.type for one in report.types if one.cells][:MOST_TYPES]
    palette = [
        *COLOURS[:6],
        *colormaps["tab20b"](range(0, 20, 2)),
        *colormaps["tab20"](range(20)),
        *colormaps["tab20c"](range(20)),
    ]
    colours = {name: palette[place % len(palette)] for place, name in enumerate(types)}
    sizes = np.bincount(positions.sections)
    sections = np.sort(np.argsort(-sizes, kind="stable")[:MOST_SECTIONS])
    columns = min(len(sections), 3)
    rows = -(-len(sections) // columns)
    figure = new_figure(9, (6.5 if columns == 1 else 3 * rows) + 0.2 * (len(types) // 4 + 1))
    for place, section in enumerate(sections, 1):
        drawn = np.random.default_rng(0).permutation(np.flatnonzero(positions.sections == section))[
            : MOST_DRAWN // len(sections)
        ]
        names, points = cells["predicted_label"].iloc[drawn].to_numpy(), positions.places[drawn, :2]
        axes = figure.add_subplot(rows, columns, place, aspect="equal", xticks=[], yticks=[], frame_on=False)
        size = float(np.clip(260 / columns / len(drawn) ** 0.5, 1, 6))
        # Rare types come last, and lie on top.
        for chosen, colour in [
            (~np.isin(names, types), "#d0d0d0"),
            *((names == name, colours[name]) for name in types),
        ]:
            axes.plot(*points[chosen].T, "o", color=colour, markersize=size, markeredgewidth=0)
    keys = [Line2D([], [], color=colour, marker="o", linestyle="") for colour in (*colours.values(), "#d0d0d0")]
    figure.legend(keys, [*map(shorten, types), "unassigned or other"], loc="outside lower center", ncols=4, fontsize=8)
    caption = (
        "Each dot is a cell."
        if len(cells) <= MOST_DRAWN
        else f"Each dot is one of {MOST_DRAWN:,} cells drawn at random."
    )
    if len(sizes) > 1:
        caption += f" These are the {len(sections)} largest of {len(sizes):,} groups of {', '.join(report.sections)}."
    yield Chart("tissue", "The tissue by type", caption, as_png(figure))


def _confidence_chart(cells: pd.DataFrame) -> Chart:
    figure = new_figure(6, 2.8)
    axes = figure.add_subplot(xlabel="confidence that the best label is right", ylabel="cells")
    assigned = (cells["predicted_label"] != "unassigned").to_numpy()
    parts = [cells["confidence"].to_numpy()[rows] for rows in (assigned, ~assigned)]
    axes.hist(parts, bins=25, range=(0, 1), stacked=True, color=[COLOURS[0], GREY], label=["assigned", "unassigned"])
    axes.legend()
    return Chart(
        "confidence", "Confidence", "Further right is surer. Filter on it before a fine analysis.", as_png(figure)
    )


def _profile_charts(genes: np.ndarray, reference: pd.DataFrame, tissue: pd.DataFrame) -> Iterator[Chart]:
    types = [name for name in tissue.index if name in reference.index][:MOST_TYPES]
    sides = [side.loc[types].to_numpy() for side in (reference, tissue)]
    if len(types) < 2:
        return
    scaled = [side / side.max(0).clip(1e-12) for side in sides]
    telling = np.sort(np.argsort(-scaled[0].std(0), kind="stable")[:MOST_GENES])
    order = telling[np.argsort(scaled[0].argmax(0)[telling], kind="stable")]
    for start in range(0, len(order), GENES_PER_CHART):
        shown = order[start : start + GENES_PER_CHART]
        figure = new_figure(max(5, 3.2 + 0.14 * len(shown)), 1.6 + 0.36 * len(types))
        axes = figure.add_subplot(xlabel="gene")
        for offset, side, colour in zip((0, 0.4), scaled, ("Greys", "Blues"), strict=True):
            for row, values in enumerate(side[:, shown]):
                box = (-0.5, len(shown) - 0.5, row + offset + 0.4, row + offset)
                axes.imshow(values[None], cmap=colour, vmin=0, vmax=1, extent=box, aspect="auto")
        axes.set_xticks(range(len(shown)), [shorten(name, 14) for name in genes[shown]], rotation=90, fontsize=7)
        axes.set_yticks(np.arange(len(types)) + 0.4, map(shorten, types))
        axes.set_ylim(len(types), -0.2)
        caption = "The reference, in grey, lies above the tissue, in blue. Each gene is scaled to its highest type."
        part = f", genes {start + 1} to {start + len(shown)}" if len(order) > GENES_PER_CHART else ""
        yield Chart("profiles", f"Each type beside the reference{part}", caption, as_png(figure))
