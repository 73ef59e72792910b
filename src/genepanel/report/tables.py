"""What every output folder shares: tables as text, and the report beside them."""

from collections.abc import Sequence

import pandas as pd

from genepanel.output.manifest import MANIFEST, REPORT
from genepanel.output.tsv import as_tsv
from genepanel.run.schema import Record

PAGE = "report.html"


def with_report(files: dict[str, bytes], report: Record, others: Sequence[str] = ()) -> dict[str, bytes]:
    report.files = [*files, *others, REPORT, MANIFEST]
    return files | {REPORT: (report.model_dump_json(indent=1) + "\n").encode()}


def frame_as_tsv(frame: pd.DataFrame) -> str:
    columns = (frame[name].to_numpy(object, na_value=None) for name in frame.columns)
    return as_tsv(list(frame.columns), zip(*columns, strict=True))
