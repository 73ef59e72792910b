"""How much of what dropping a gene loses its first backup recovers, on test cells, at k = 20.

The figure is the rise in imputation loss, so the panels are chosen without labels.
"""

import warnings
from statistics import median

from harness import SETS, print_table, train_file

import genepanel

if __name__ == "__main__":
    warnings.simplefilter("ignore", genepanel.GenepanelWarning)
    rows, everything = [], []
    for name in SETS:
        run = genepanel.select(train_file(name), 20, trials=1, threads=1)
        panels = {"whole": run.panel}
        for gene in run.report.genes:
            rest = [other for other in run.panel if other != gene.gene]
            panels |= {f"without {gene.gene}": rest, f"swapped {gene.gene}": [*rest, gene.backups[0]]}
        loss = {
            one.name: one.imputation.loss
            for one in genepanel.evaluate(train_file(name), panels, threads=1).report.panels
        }
        lost = {gene: loss[f"without {gene}"] - loss["whole"] for gene in run.panel}
        shares = [(loss[f"without {gene}"] - loss[f"swapped {gene}"]) / lost[gene] for gene in lost if lost[gene] > 0]
        everything += shares
        rows.append([name, len(shares), f"{median(shares):.0%}", sum(share > 0.5 for share in shares)])
    rows.append(["all", len(everything), f"{median(everything):.0%}", sum(share > 0.5 for share in everything)])
    print_table(["set", "genes whose loss shows", "median share recovered", "over half recovered"], rows)
