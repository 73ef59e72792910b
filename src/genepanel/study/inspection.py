"""What a file holds, as select would read it."""

import re
import shlex
from pathlib import Path

import numpy as np

from genepanel.data.covariates import donor_column
from genepanel.data.groups import NO_LABEL, NO_VALUE, as_groups
from genepanel.data.reference import Reference, column_key, find_column
from genepanel.limits import FEWEST_SAMPLES, MOST_TYPES
from genepanel.messages import Messages
from genepanel.options import InspectOptions, flag
from genepanel.readers.cell_layout import find_layout
from genepanel.readers.gene_sources import GeneSources
from genepanel.readers.load import Data, as_sources, load_reference
from genepanel.run.schema import Inspection, SampleColumn

# In order of preference. Donors and conditions may differ by biology, so they are never proposed as batches.
LIKELY_NAMES = {
    "labels": (
        "celltypes?",
        ".*celltypes?",
        ".*labels?",
        ".*annotations?",
        ".*(sub)?class",
        "ct|idents?|types?",
        ".*cluster(s|name)?|leiden|louvain",
    ),
    "batch": ("batch(id)?",),
}


def inspect_data(data: Data, options: InspectOptions) -> Inspection:
    messages = Messages()
    reference = load_reference(data, options, messages)
    naming = GeneSources.read(options.annotation)
    genes = reference.genes.described_by(naming.nomenclature_for(reference.genes, reference.name, messages))
    naming.check_coverage(genes, reference.name, messages)
    total, missing, infinite = 0.0, 0, 0
    for tile in (read() for read in reference.matrix.tile_readers()):
        values = (tile.values if (tile.columns >= 0).all() else tile.values[:, tile.columns >= 0]).data
        total += float(values.sum(dtype=np.float64, where=np.isfinite(values)))
        missing, infinite = missing + int(np.isnan(values).sum()), infinite + int(np.isinf(values).sum())
    samples = reference.matrix.shape[0]
    if infinite:
        messages.warn(f"{infinite:,} values are infinite. select does not accept infinite values.")
    if samples < FEWEST_SAMPLES:
        messages.warn(f"select needs at least {FEWEST_SAMPLES} cells or samples, but this data has {samples}.")
    columns = _describe_columns(reference, options)
    layout = find_layout(reference, options, messages)
    usable = samples >= FEWEST_SAMPLES and not infinite
    return Inspection(
        name=reference.name,
        format=reference.format,
        samples=samples,
        genes=len(reference.genes),
        matrix=reference.layer,
        why=reference.reason,
        values=reference.values if reference.values in ("counts", "log") else "other",
        scale=reference.values,
        total=total,
        missing_values=missing,
        first_genes=list(genes.names[:3]),
        first_gene_ids=list(genes.ids[:3]),
        dropped=reference.dropped,
        columns=columns,
        cell_id=layout.id_column,
        first_cells=list(layout.ids[:3]),
        coordinates=layout.coordinates,
        sections=layout.positions.section_columns if layout.positions else [],
        sample_column=layout.sample_column,
        suggested_command=_suggest(data, options, reference, columns) if usable else None,
        notes=messages.notes,
        warnings=messages.warnings,
    )


def _describe_columns(reference: Reference, options: InspectOptions) -> list[SampleColumn]:
    """Those that divide the samples into groups, with the likely labels and batches first."""
    named = {"labels": next(reversed(options.labels), None), "condition": options.condition, "batch": options.batch}
    given = {role: name for role, name in named.items() if name}
    roles = {role: str(find_column(reference, flag(role), name).name) for role, name in given.items()}
    if donors := donor_column(reference, options):
        roles["split_by"] = donors
    columns = {}
    for name, values in reference.samples.items():
        if str(name) in roles.values() or 1 < values.nunique() <= min(MOST_TYPES, len(values) / 2):
            groups = as_groups(values, NO_LABEL if str(name) == roles.get("labels") else NO_VALUE)
            counts = dict(sorted(zip(groups.names, groups.sizes().tolist(), strict=True), key=lambda item: -item[1]))
            measurement = values.dtype.kind in "fiu" and len(counts) > 100
            measurement |= re.match(r"n(count|feature)|.*counts$", column_key(str(name))) is not None
            if str(name) in roles.values() or (len(counts) > 1 and not measurement):
                columns[str(name)] = SampleColumn(
                    name=str(name), role=None, counts=counts, missing=(groups.codes < 0).sum()
                )
    for role, patterns in LIKELY_NAMES.items():
        free = [name for name in columns if name not in roles.values()]
        likely = (name for pattern in patterns for name in free if re.fullmatch(pattern, column_key(name)))
        if chosen := roles.get(role) or next(likely, None):
            roles[role] = chosen
    for role, name in roles.items():
        columns[name].role = flag(role).removeprefix("--")
    return sorted(columns.values(), key=lambda column: column.role is None)


def _suggest(data: Data, options: InspectOptions, reference: Reference, columns: list[SampleColumn]) -> str:
    samples, genes = reference.matrix.shape
    words = ["genepanel", "select", *(str(s) if isinstance(s, Path) else "DATA" for s in as_sources(data))]
    words += ["--k", str(max(1, min(20, samples // 4, genes // 2)))]
    chosen = {flag(name): value for name, value in options if name in InspectOptions.model_fields and value}
    chosen |= {
        f"--{column.role}": column.name for column in columns if column.role and f"--{column.role}" not in chosen
    }
    for option, value in chosen.items():
        words += [str(word) for one in (value if isinstance(value, list) else [value]) for word in (option, one)]
    return shlex.join(words)
