"""What every output folder shares: tables as text, and the report beside them."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
import pandas as pd

from genepanel.output.manifest import MANIFEST, REPORT
from genepanel.output.tsv import fields, joined
from genepanel.run.schema import Record

PAGE = "report.html"


def with_report(files: dict[str, bytes], report: Record, others: Sequence[str] = ()) -> dict[str, bytes]:
    report.files = [*files, *others, REPORT, MANIFEST]
    return files | {REPORT: (report.model_dump_json(indent=1) + "\n").encode()}


def frame_as_tsv(frame: pd.DataFrame, separator: str = "\t") -> str:
    columns = (_column(column, separator) for _, column in frame.items())
    return joined(chain([fields(frame.columns, separator)], zip(*columns, strict=True)), separator)


def _column(column: pd.Series, separator: str) -> list[str]:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return np.array(fields([*column.cat.categories, None], separator), object)[column.cat.codes].tolist()
    return fields(column.to_numpy(object, na_value=None).tolist(), separator)
