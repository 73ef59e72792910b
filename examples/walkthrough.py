"""Design a panel, compare it with textbook markers, and type new cells from its genes alone."""

import tempfile

import anndata

import genepanel

with tempfile.TemporaryDirectory() as folder:
    cells = anndata.read_h5ad(genepanel.example(folder))
reference, experiment = cells[:600].copy(), cells[600:].copy()

design = genepanel.select(reference, k=12, labels="cell_type", trials=3, annotate=True)
print("panel:", *design.panel)
print(f"balanced accuracy as assayed: {design.report.assayed.classification.balanced_accuracy:.2f}")

markers = ["CD3D", "CD8A", "CD79A", "MS4A1", "NKG7", "GNLY", "LYZ", "FCGR3A", "FCER1A", "CST3"]
contest = genepanel.evaluate(reference, {"designed": design.panel, "textbook": markers}, labels="cell_type")
for scores in contest.report.panels:
    print(f"{scores.name}: loss {scores.imputation.loss:.3f}")

imputed = genepanel.impute(design, experiment[:, design.panel].copy())
agreement = (imputed.obs["predicted_label"].astype(str) == imputed.obs["cell_type"].astype(str)).mean()
print(f"{imputed.n_vars} genes imputed; {agreement:.0%} of new cells got their own label")
