"""Probe design: faults by an independent judge, time against oligo-designer-toolsuite, and a large transcriptome."""

import argparse
import gzip
import os
import re
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import BENCHMARK, SHARED, Run, genepanel, print_table, timed

SEQUENCES = SHARED / "sequences"
CHROMOSOME, READOUTS = (
    SEQUENCES / "human_chr16_refseq110.transcripts.fa.gz",
    SEQUENCES / "merfish_readouts_paintshop.tsv",
)
PARALOGOUS = ["HBA1", "TPSAB1"]
MOST_CROSS_BINDING, LEAST_SPEEDUP, MOST_CPU_MINUTES, MOST_GIB = 0.01, 50, 10, 8


def design(folder: Path, name: str, genes: list[str], fasta: Path, chemistry: str, *more: object) -> Run:
    (listed := folder / f"{name}.txt").write_text("\n".join(genes))
    return genepanel("probes", listed, "--transcripts", fasta, "--chemistry", chemistry, "--out", folder / name, *more)


def coding_genes(count: int) -> list[str]:
    with gzip.open(CHROMOSOME, "rt") as stream:
        genes = sorted(set(re.findall(r">NM_\S+ gene_symbol:(\S+)", stream.read())) - set(PARALOGOUS))
    return np.random.default_rng(0).permutation(genes)[:count].tolist()


def judged(folder: Path, _: argparse.Namespace) -> None:
    rows = []
    for chemistry in ("merfish", "smfish", "hcr"):
        out, coded = folder / chemistry, chemistry == "merfish"
        design(
            folder, chemistry, coding_genes(98) + PARALOGOUS, CHROMOSOME, chemistry, *["--readouts", READOUTS] * coded
        )
        judge = [sys.executable, BENCHMARK / "probe_judge.py", out / "probes.tsv", CHROMOSOME]
        lines = timed(judge + [out / "codebook.csv", READOUTS] * coded).output.splitlines()
        faults = {rule: int(count) for rule, count in (line.split("\t") for line in lines)}
        genes, oligos = (
            pd.read_csv(out / "genes.tsv", sep="\t", index_col="gene"),
            pd.read_csv(out / "probes.tsv", sep="\t"),
        )
        crossing = faults.pop("binds another gene")
        met = crossing <= MOST_CROSS_BINDING * len(oligos) and not any(faults.values())
        limits = "; ".join(f"{gene}: {genes.loc[gene, 'paralogues']}" for gene in PARALOGOUS)
        rows.append(
            [chemistry, (genes["status"] == "ok").sum(), len(oligos), crossing, sum(faults.values()), limits, met]
        )
    print_table(
        ["chemistry", "genes with enough", "oligos", "bind another gene", "other faults", "paralogues", "met"], rows
    )


def rival(folder: Path, arguments: argparse.Namespace) -> None:
    """Our time includes building the index. The rival is stopped once the result is clear."""
    os.environ["GENEPANEL_CACHE"] = str(folder / "empty")
    ours = design(folder, "few", coding_genes(arguments.genes), CHROMOSOME, "merfish", "--readouts", READOUTS)
    transcripts = pd.read_csv(folder / "few" / "genes.tsv", sep="\t")["transcript"]
    script = Path(__file__).with_name("run_odt.py")
    patience = 1.5 * LEAST_SPEEDUP * ours.cpu_seconds
    theirs = timed([arguments.odt_python, script, arguments.odt_config, CHROMOSOME, folder, patience, *transcripts])
    ratio = theirs.cpu_seconds / ours.cpu_seconds
    row = [
        arguments.genes,
        ours.cpu_seconds,
        theirs.cpu_seconds,
        "stopped" not in theirs.output,
        ratio,
        ratio >= LEAST_SPEEDUP,
    ]
    print_table(["genes", "our CPU s", "their CPU s", "they finished", "ratio", "met"], [row])


def simulate(path: Path, bases: int) -> int:
    """Families of genes that differ by 2% to 25%, with isoforms that skip exons, and a repeat in every tenth gene."""
    random, letters, genes, written = np.random.default_rng(0), np.frombuffer(b"ACGT", np.uint8), 0, 0
    repeat = random.integers(4, size=300, dtype=np.uint8)

    def mutated(own: np.ndarray, share: float) -> np.ndarray:
        return (own + (random.random(len(own)) < share) * random.integers(1, 4, len(own), dtype=np.uint8)) % 4

    with path.open("wb") as file:
        while written < bases:
            ancestor = random.integers(4, size=int(random.lognormal(7.8, 0.6)) + 300, dtype=np.uint8)
            for _ in range(min(random.zipf(2.5), 50)):
                gene = mutated(ancestor, random.uniform(0.01, 0.125))
                gene = np.append(gene, mutated(repeat, 0.08)) if genes % 10 == 0 else gene
                exons = np.array_split(letters[gene], 2 + len(gene) // 200)
                for isoform in range(random.geometric(0.3)):
                    kept = b"".join(exon.tobytes() for exon in exons if isoform == 0 or random.random() < 0.8)
                    file.write(b">T%d_%d gene_symbol:G%d\n%s\n" % (genes, isoform, genes, kept))
                    written += len(kept)
                genes += 1
    return genes


def large(folder: Path, _: argparse.Namespace) -> None:
    fasta, readouts, random = folder / "large.fa", folder / "readouts.txt", np.random.default_rng(1)
    genes = [f"G{gene}" for gene in random.permutation(simulate(fasta, 400_000_000))]
    readouts.write_text("\n".join("".join(random.choice(list("ACT"), 20)) for _ in range(32)))
    runs = {
        "index, and sites of 3,000 genes": design(folder, "counted", genes[:3000], fasta, "smfish"),
        "MERFISH for 500, with that index": design(
            folder, "made", genes[:500], fasta, "merfish", "--readouts", readouts
        ),
    }
    reused = "Used the index" in (folder / "made" / "report.json").read_text()
    met = reused and sum(run.cpu_seconds for run in runs.values()) < 60 * MOST_CPU_MINUTES
    rows = [[name, run.cpu_seconds, run.peak_gib, met and run.peak_gib < MOST_GIB] for name, run in runs.items()]
    print_table(["400 million bases", "CPU s", "GiB", "met"], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (judged, rival, large)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--odt-python", help="The Python that has oligo-designer-toolsuite.")
    parser.add_argument("--odt-config", help="Its sample merfish_probe_designer.yaml.")
    parser.add_argument("--genes", type=int, default=10, help="How many both tools design.")
    arguments = parser.parse_args()
    for name in arguments.only:
        if name != "rival" or arguments.odt_python:
            with tempfile.TemporaryDirectory() as folder:
                os.environ["GENEPANEL_CACHE"] = folder
                parts[name](Path(folder), arguments)
