"""Several references as one, on the genes that they share."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from genepanel.data.matrix import ColumnSubset, RowStack
from genepanel.data.reference import Reference
from genepanel.data.values import DESCRIPTIONS
from genepanel.errors import GenepanelError, listing
from genepanel.genes.features import Genes
from genepanel.genes.names import loose_name
from genepanel.messages import Messages

FEWEST_SHARED = 0.1  # of the file with the fewest genes


def join_references(references: Sequence[Reference], messages: Messages) -> Reference:
    repeated = Counter(reference.name for reference in references)
    names = [f"{r.name} ({i})" if repeated[r.name] > 1 else r.name for i, r in enumerate(references, 1)]
    if len({reference.values for reference in references}) > 1:
        kinds = [f"{name} holds {DESCRIPTIONS[r.values]}" for name, r in zip(names, references, strict=True)]
        raise GenepanelError(f"references on different scales cannot be joined: {listing(kinds)}. Check --layer.")

    bases = {name: r.log_base for name, r in zip(names, references, strict=True) if r.log_base}
    if len(set(bases.values())) > 1:
        kinds = [f"{name} has base {base:.3g}" for name, base in bases.items()]
        raise GenepanelError(
            f"log values with different bases cannot be joined: {listing(kinds)}. Give counts, or use one base."
        )
    # Symbols change between releases and IDs do not, but not every file has both.
    keyings = [[_positions(r.genes.names) for r in references]]
    keyings.append([_positions(np.where(r.genes.ids == "", r.genes.names, r.genes.ids)) for r in references])
    overlaps = [[key for key in first if all(key in other for other in others)] for first, *others in keyings]
    shared, keying = max(zip(overlaps, keyings, strict=True), key=lambda option: len(option[0]))
    if len(shared) < max(2, FEWEST_SHARED * min(len(reference.genes) for reference in references)):
        examples = [f"{name} has {r.genes.names[0]}" for name, r in zip(names, references, strict=True)]
        raise GenepanelError(
            f"the references share only {len(shared):,} genes ({listing(examples)}). Check that they are from the "
            "same species and use the same type of gene name."
        )
    lost = [f"{len(r.genes) - len(shared):,} of {name}" for name, r in zip(names, references, strict=True)]
    messages.note(f"Joined on {len(shared):,} shared genes, with each file as a batch. Genes lost: {listing(lost)}.")

    columns = [np.array([positions[key] for key in shared]) for positions in keying]
    genes = [reference.genes[own] for reference, own in zip(references, columns, strict=True)]
    symbols = max(genes, key=lambda own: ((own.ids != own.names) & (own.ids != "")).sum())
    files = np.repeat(np.array(names, object), [reference.matrix.shape[0] for reference in references])
    # As objects, or a column of integers that one file lacks would turn into floats.
    samples = pd.concat([r.samples.loc[:, ~r.samples.columns.duplicated()].astype(object) for r in references])
    if any(isinstance(reference.samples.index, pd.RangeIndex) for reference in references):
        samples = samples.reset_index(drop=True)
    return Reference(
        name=" + ".join(names) if len(names) <= 3 else f"{len(names)} files",
        format=", ".join(dict.fromkeys(reference.format for reference in references)),
        layer=", ".join(dict.fromkeys(reference.layer for reference in references)),
        reason="chosen in each file",
        values=references[0].values,
        matrix=RowStack([ColumnSubset(r.matrix, own) for r, own in zip(references, columns, strict=True)]),
        genes=Genes(symbols.names, symbols.ids),
        samples=samples if "file" in samples else samples.assign(file=files),
        dropped=dict(sum((Counter(reference.dropped) for reference in references), Counter())),
        partial=any(reference.partial for reference in references),
        files=files,
        log_base=next(iter(bases.values()), None),
    )


def _positions(names: np.ndarray) -> dict[tuple[str, int], int]:
    """The second feature of a name pairs with the second in another file."""
    seen: Counter[str] = Counter()
    positions = {}
    for column, name in enumerate(map(loose_name, names)):
        positions[name, seen[name]] = column
        seen[name] += 1
    return positions
