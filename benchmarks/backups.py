"""How much of what dropping a gene loses its first backup recovers, on test cells, at k = 20.

The figure is the rise in imputation loss, so the panels are chosen without labels.
"""

import warnings
from statistics import median

from harness import SETS, print_table, train_file

import genepanel
from genepanel.run.schema import Score

LOSSES = (Score.LOSS, Score.LINEAR_LOSS)


def recovered(panels: dict, genes: list[str], path: Score) -> list[float]:
    """For each gene whose absence raises the loss."""
    loss = {name: scores.figure(path) for name, scores in panels.items()}
    lost = {gene: loss[f"without {gene}"] - loss["whole"] for gene in genes}
    return [(loss[f"without {gene}"] - loss[f"swapped {gene}"]) / lost[gene] for gene in genes if lost[gene] > 0]


def summary(shares: list[float]) -> tuple[str, str]:
    return f"{median(shares):.0%}", f"{sum(share > 0.5 for share in shares)} of {len(shares)}"


if __name__ == "__main__":
    warnings.simplefilter("ignore", genepanel.GenepanelWarning)
    shares = {}
    for name in SETS:
        run = genepanel.select(train_file(name), 20, trials=1, threads=1, test_fraction=0.2)
        panels = {"whole": run.panel}
        for gene in run.report.genes:
            rest = [other for other in run.panel if other != gene.gene]
            panels |= {f"without {gene.gene}": rest, f"swapped {gene.gene}": [*rest, gene.backups[0]]}
        scored = {
            one.name: one
            for one in genepanel.evaluate(train_file(name), panels, threads=1, test_fraction=0.2).report.panels
        }
        shares[name] = [recovered(scored, run.panel, path) for path in LOSSES]
    shares["all"] = [[share for one in shares.values() for share in one[place]] for place in range(len(LOSSES))]
    rows = [[name, *summary(network), *summary(linear)] for name, (network, linear) in shares.items()]
    print_table(["set", "loss: median recovered", "over half", "linear loss: median recovered", "over half"], rows)
