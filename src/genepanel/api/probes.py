"""From a panel to the oligos to order."""

from typing import Any

from genepanel.api.arguments import Genes, Input, PathLike, as_data, as_gene_list, output_folder, warn
from genepanel.messages import Progress, no_progress
from genepanel.options import ProbeOptions, validated
from genepanel.output.manifest import REPORT
from genepanel.probes.files import FILES, Probes
from genepanel.report.tables import PAGE
from genepanel.study.probe_order import order_probes


def probes(
    panel: Genes,
    *,
    data: "Input | None" = None,
    out: PathLike | None = None,
    force: bool = False,
    progress: Progress = no_progress,
    command_line: str | None = None,
    **options: Any,
) -> Probes:
    """Design the oligos of a run or a gene list. It needs `transcripts` and `chemistry`.

    `data` is a reference, whose expression a bare list otherwise lacks.
    """
    settings, sources = validated(ProbeOptions, options, str), None if data is None else as_data(data)
    listed = as_gene_list("the panel", panel)
    folder = output_folder(out, "probes", force, (*FILES, PAGE, REPORT), panel, listed, sources, settings)
    result = order_probes(listed, sources, settings, folder, progress, command_line)
    warn(result.report.warnings)
    return result
