"""What every chart shares: a colour-blind-safe look, and names that stay text."""

import io
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

import matplotlib
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

# Okabe and Ito's palette, without its yellow, which is faint on white.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "os^DvPX"
GREY = "#8a8a8a"
STYLE: Any = {
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "lines.markersize": 4.5,
    "lines.linewidth": 1.3,
}

_DRAWING = threading.RLock()  # matplotlib's settings are global, and two threads would restore each other's


@dataclass(frozen=True)
class Chart:
    name: str
    title: str
    caption: str
    """One line on how to read it."""
    png: bytes


@contextmanager
def drawing() -> Iterator[None]:
    with _DRAWING, matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def new_figure(width: float, height: float, layout: Literal["constrained", "tight"] = "constrained") -> Figure:
    """A tight layout is quicker, but leaves no room for a legend of the whole figure."""
    return Figure((width, height), 130, layout=layout)


def as_png(figure: Figure) -> bytes:
    # One drawing, where savefig makes two. A palette makes the file a third of the size.
    pixels, size = FigureCanvasAgg(figure).print_to_buffer()
    image = io.BytesIO()
    Image.frombytes("RGBA", size, pixels).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(image, "png")
    return image.getvalue()


def look(index: int, joined: bool = True) -> dict[str, Any]:
    """A colour, marker and dash that stay distinct for dozens of series."""
    lap = index // len(COLOURS)
    marker = MARKERS[(index + lap) % len(MARKERS)]
    return {
        "color": COLOURS[index % len(COLOURS)],
        "marker": marker,
        "linestyle": ("-", "--", ":")[lap % 3] if joined else "",
    }


def shorten(name: str, most: int = 28) -> str:
    return name if len(name) <= most else f"{name[: most - 9]}…{name[-8:]}"
