from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import r_files as r
from planted import planted_counts
from writers import packed

import genepanel
from genepanel import limits
from genepanel.errors import GenepanelError
from genepanel.messages import Messages
from genepanel.options import ReadOptions
from genepanel.readers.load import load_reference

COUNTS = planted_counts(cells=40, genes=20).to_df()


def load(content, messages=None, **options):
    return load_reference(Path(packed(content)), ReadOptions(**options), messages or Messages())


def values_of(reference):
    return reference.matrix.take(np.arange(reference.matrix.shape[0])).toarray()


@pytest.mark.parametrize(
    ("name", "cells", "genes", "total"),
    [
        ("r/seurat_v4_pbmc_small.rds", 80, 230, 19_633),
        ("r/seurat_v5_oldassay_vizgen.rds", 1058, 49, 73_142),
        ("r/seurat_v5_ifnb.rds", 200, 300, 313_221),
        ("r/seurat_v5_ifnb_split_layers.rds", 200, 300, 313_221),
        ("r/sce_mouse_embryo.rda", 2889, 300, 4_560_890),
        ("r/spatialexperiment_xenium_breast.rda", 10_000, 380, 1_502_842),  # without its 161 controls
        ("h5mu/pbmc_multiome.h5mu", 1000, 45, 63_338),
        ("h5mu/pbmc_multiome_early_format.h5mu", 1000, 45, 63_338),
    ],
)
def test_public_containers(shared, name, cells, genes, total):
    reference = load_reference(shared / "formats" / name, ReadOptions(), Messages())
    assert (reference.values, reference.matrix.shape, values_of(reference).sum()) == ("counts", (cells, genes), total)
    assert not reference.genes.names[0].startswith("ENS")
    assert ("spatial" in reference.slots().get("obsm", {})) == ("vizgen" in name or "xenium" in name)


def test_the_rna_assay_beats_corrected_counts_and_antibodies():
    wider = pd.concat([COUNTS, COUNTS.add_prefix("CD")], axis=1)
    assays = {"ADT": r.assay(wider), "SCT": r.assay(wider + 1, "SCTAssay"), "RNA": r.assay(COUNTS)}
    content, messages = r.rds(r.seurat(COUNTS, **assays)), Messages()
    np.testing.assert_array_equal(values_of(load(content)), COUNTS)
    assert load(content, values="log").layer == "RNA/data"
    assert load(content, messages, layer="SCT/counts").matrix.shape == (40, 40)
    assert "corrected values" in messages.warnings[0]
    with pytest.raises(GenepanelError, match="holds no genes"):
        load(content, layer="ADT")


def test_split_layers_are_joined_by_name_and_factors_keep_their_gaps():
    cells = pd.DataFrame({"kind": pd.Categorical(["β cell", None] * 20)}, COUNTS.index)
    reference = load(r.rds(r.seurat(COUNTS, cells, RNA=r.split_assay([COUNTS[25:], COUNTS.iloc[:25, 3:]]))))
    expected = COUNTS.copy()
    expected.iloc[:25, :3] = 0
    np.testing.assert_array_equal(values_of(reference), expected)
    assert list(reference.samples["kind"][:2]) == ["β cell", None]


def test_a_layer_of_antibodies_is_not_joined_to_the_genes():
    assay = r.split_assay([COUNTS.iloc[:, :3].add_prefix("CD"), COUNTS], ["Antibody Capture", "Gene Expression"])
    np.testing.assert_array_equal(values_of(load(r.rds(r.seurat(COUNTS, RNA=assay)))), COUNTS)


def test_counts_beside_other_loose_objects_need_no_name():
    content = r.rda(counts=r.sparse_matrix(COUNTS), meta=r.data_frame(COUNTS.iloc[:, :2]))
    np.testing.assert_array_equal(values_of(load(content)), COUNTS)


def test_a_workspace_of_several_objects_needs_one_named():
    content = r.rda(before=r.experiment(COUNTS), after=r.experiment(COUNTS[:30]))
    with pytest.raises(GenepanelError, match=r"several expression matrices \(before, after\)"):
        load(content)
    assert load(content, layer="after").matrix.shape == (30, 20)


def test_a_data_frame_is_read_as_a_table():
    reference = load(r.rds(r.data_frame(COUNTS.assign(kind="T", nUMI=COUNTS.sum(axis=1)))))
    np.testing.assert_array_equal(values_of(reference), COUNTS)
    assert list(reference.samples) == ["kind", "nUMI"]


def test_coordinates_reach_the_annotated_cells():
    reference = planted_counts()
    places = np.random.default_rng(0).random((300, 2))
    measured = packed(r.rds(r.experiment(reference.to_df(), places)))
    assert genepanel.annotate(reference, measured, labels="cell_type").report.coordinates


def test_what_cannot_be_read_is_refused_with_the_cause(monkeypatch):
    on_disk = r.s4("Assay5", {"layers": {"counts": r.s4("RenameDims", {"dir": ["counts"]})}})
    with pytest.raises(GenepanelError, match="in the file itself"):
        load(r.rds(r.seurat(COUNTS, RNA=on_disk)))
    damaged = r.sparse_matrix(COUNTS)
    damaged.attributes["i"][0] = 10**6
    with pytest.raises(GenepanelError, match="damaged"):
        load(r.rds(damaged))
    monkeypatch.setattr(limits, "free_memory", lambda: 20_000)
    with pytest.raises(GenepanelError, match="the limit for the available memory"):
        load(r.rds(r.sparse_matrix(COUNTS)))
