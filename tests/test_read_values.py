"""What the values are, and which of a file's matrices is the counts."""

import numpy as np
import pandas as pd
import pytest
from planted import annotated, select

from genepanel.errors import GenepanelError
from genepanel.messages import Messages
from genepanel.options import ReadOptions
from genepanel.readers.load import load_reference

RANDOM = np.random.default_rng(0)
SIZES = RANDOM.lognormal(0, 0.5, (120, 1))
COUNTS = RANDOM.poisson(SIZES * RANDOM.lognormal(-0.7, 1.4, 200) * RANDOM.gamma(2, 0.5, (120, 200))).astype(float)
PER_10K = 1e4 * COUNTS / COUNTS.sum(1, keepdims=True)
LOGS = np.log1p(PER_10K)
SOUPX = COUNTS * RANDOM.uniform(0.7, 1, COUNTS.shape)
HALF = RANDOM.binomial(COUNTS.astype(int), 0.4).astype(float)
UNCENTRED = (LOGS / LOGS.std(0).clip(1e-6)).clip(0, 10)


def read(main, messages=None, layers=(), **options):
    adata = annotated(main)
    adata.layers.update(dict(layers))
    return load_reference(adata, ReadOptions(**options), messages or Messages())


KINDS = {
    "SoupX": (SOUPX, "counts"),
    "shallow SoupX": (HALF.clip(0, 25) * RANDOM.uniform(0.85, 1, HALF.shape), "counts"),
    "RSEM": (30 * COUNTS + (RANDOM.random(COUNTS.shape) < 0.3) * RANDOM.random(COUNTS.shape), "counts"),
    "by volume, rounded": ((COUNTS * RANDOM.uniform(0.6, 1.4, (120, 1))).round(2), "linear"),
    "per 10,000": (PER_10K, "linear"),
    "per 10,000, rounded": (PER_10K.round(), "linear"),
    "0 and 1": (np.sign(COUNTS), "linear"),
    "body measures": ((RANDOM.normal(1, 0.04, (120, 30)) * np.geomspace(30, 1800, 30)).round(), "linear"),
    "measures of one body": (
        (RANDOM.normal(SIZES / 10 + 1, 0.04, (120, 30)) * np.linspace(400, 1800, 30)).round(),
        "linear",
    ),
    "ratings": (RANDOM.integers(1, 6, (120, 30)), "linear"),
    "by volume, tiny": (COUNTS / RANDOM.uniform(300, 900, (120, 1)), "linear"),
    "pixels": (RANDOM.normal(0, 400, (120, 64)).clip(0, 255).round(), "linear"),
    "log2 of counts": (np.log2(1 + COUNTS), "log"),
    "logs of some genes": (LOGS[:, :70].round(3), "log"),
    "scaled without centring": (UNCENTRED, "scaled"),
}


@pytest.mark.parametrize("name", KINDS)
def test_the_kind_of_values(name):
    assert read(KINDS[name][0]).values == KINDS[name][1]


@pytest.mark.parametrize(
    ("main", "layers", "chosen"),
    [
        (LOGS, {"detected": np.sign(COUNTS)}, "X"),
        (LOGS, {"counts": 0 * COUNTS}, "X"),
        (LOGS, {"spliced": COUNTS}, "X"),
        (LOGS, {"umis": HALF}, "X"),
        (LOGS, {"counts": COUNTS * (np.arange(120) < 110)[:, None]}, "X"),
        (LOGS, {"X_binned": np.ceil(5 * LOGS)}, "X"),
        (LOGS, {"SCT_counts": COUNTS}, "X"),
        (LOGS, {"a_layer": COUNTS, "counts": SOUPX}, "counts"),
        (SOUPX, {"original": COUNTS}, "original"),
        (COUNTS + np.sign(COUNTS), {"raw_counts": COUNTS}, "raw_counts"),
        (UNCENTRED, {"lognorm": LOGS}, "lognorm"),
    ],
)
def test_a_flawed_matrix_is_not_the_raw_counts(main, layers, chosen):
    assert read(main, layers=layers).layer == chosen


def test_values_picks_a_matrix_that_fits_and_never_relabels_logs():
    layers = {"one": SOUPX, "other": PER_10K}
    assert [read(LOGS, layers=layers, values=kind).layer for kind in ("counts", "linear", "log")] == [*layers, "X"]
    for options in ({"values": "counts"}, {"values": "linear"}, {"values": "counts", "layer": "X", "layers": layers}):
        with pytest.raises(GenepanelError, match="matches no matrix of the AnnData: X holds log values"):
            read(LOGS, **options)


def test_weak_evidence_is_refused_until_the_option_settles_it():
    blurred = 7 * COUNTS * RANDOM.lognormal(0, 0.5, COUNTS.shape)
    with pytest.raises(GenepanelError, match="Give --values counts or --values linear"):
        read(blurred)
    assert read(blurred, values="counts").values == read(LOGS, layers={"counts": blurred}).values == "counts"


@pytest.mark.parametrize(
    ("one", "other"), [(COUNTS, 100 * PER_10K), (COUNTS, LOGS), (LOGS, PER_10K), (PER_10K, 100 * PER_10K)]
)
def test_cells_on_two_scales_are_refused(one, other):
    with pytest.raises(GenepanelError, match="on two scales"):
        select(annotated(np.vstack([one[:100], other[100:]])), k=3, values="linear")


def test_a_few_cells_on_another_scale_are_found_among_many():
    values = np.tile(COUNTS, (10, 1)) + RANDOM.poisson(0.1, (1200, 200))
    values[60:100] = 100 * PER_10K[:40]
    with pytest.raises(GenepanelError, match="on two scales"):
        select(annotated(values), k=3)


def test_no_limit_is_met_on_a_part_of_the_counts():
    adata = annotated(LOGS)
    adata.layers["mature"] = HALF
    for options in ({}, {"layer": "mature"}, {"values": "counts"}):
        with pytest.raises(GenepanelError, match="--budget"):
            select(adata, k=3, budget=20, **options)


def test_fractional_counts_give_the_panel_of_whole_ones():
    panels = [
        select(annotated(values), k=6, method="variance").panel for values in (COUNTS, COUNTS * 0.97 - 0.01 * SOUPX)
    ]
    assert len(pd.Index(panels[0]).intersection(panels[1])) >= 5
