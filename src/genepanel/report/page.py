"""report.html: one file that needs no network."""

import base64
from dataclasses import dataclass
from typing import Any, Literal

from jinja2 import Environment, PackageLoader, StrictUndefined

from genepanel.errors import counted
from genepanel.report.wording import decimals, describe_remedy, percent, share
from genepanel.run.schema import Record

Tone = Literal["good", "mixed", "poor", "unknown"]


@dataclass(frozen=True)
class Answer:
    """A box on the first screen."""

    question: str
    verdict: str
    detail: str
    tone: Tone


def render_page(template: str, report: Record, **context: Any) -> str:
    environment = Environment(
        loader=PackageLoader("genepanel.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "sort_keys": False}
    environment.filters |= {
        "percent": percent,
        "share": share,
        "decimals": decimals,
        "counted": counted,
        "remedy": describe_remedy,
    }
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    environment.filters["pixels"] = lambda png: int.from_bytes(png[16:20])  # the width field of a PNG
    return environment.get_template(template).render(report=report, **context)
