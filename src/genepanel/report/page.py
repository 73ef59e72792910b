"""report.html: one file that needs no network."""

import base64
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from genepanel.errors import counted
from genepanel.report.wording import decimals, describe_remedy, percent
from genepanel.run.schema import Record


def render_page(template: str, report: Record, **context: Any) -> str:
    environment = Environment(
        loader=PackageLoader("genepanel.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {"percent": percent, "decimals": decimals, "counted": counted, "remedy": describe_remedy}
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    environment.filters["pixels"] = lambda png: int.from_bytes(png[16:20])  # the width field of a PNG
    return environment.get_template(template).render(report=report, **context)
