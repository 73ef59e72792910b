"""Design a panel, compare it with textbook markers, and type new cells from its genes alone."""

import scanpy

import genepanel

cells = scanpy.datasets.pbmc68k_reduced().raw.to_adata()
reference, experiment = cells[:600].copy(), cells[600:].copy()

design = genepanel.select(reference, k=12, labels="bulk_labels", trials=3, annotate=True)
print("panel:", *design.panel)
print(f"accuracy on test cells: {design.report.classification.accuracy:.2f}")

markers = ["CD3D", "CD8A", "CD79A", "MS4A1", "NKG7", "GNLY", "LYZ", "FCGR3A", "FCER1A", "CST3"]
contest = genepanel.evaluate(reference, {"designed": design.panel, "textbook": markers}, labels="bulk_labels")
for scores in contest.report.panels:
    print(f"{scores.name}: loss {scores.imputation.loss:.3f}")

imputed = genepanel.impute(design, experiment[:, design.panel].copy())
agreement = (imputed.obs["predicted_label"].astype(str) == imputed.obs["bulk_labels"].astype(str)).mean()
print(f"{imputed.n_vars} genes imputed; {agreement:.0%} of new cells got their own label")
