"""MERFISH target sites by oligo-designer-toolsuite 2.3.0. Run it with that tool's Python; it needs BLAST and samtools.

    run_odt.py CONFIG.yaml TRANSCRIPTS.fa.gz FOLDER MOST_CPU_SECONDS TRANSCRIPT...

The configuration is the sample one of its source distribution. It designs on one transcript for each gene, and makes
no readouts or primers, so this is the least work that gives the same result as ours.
"""

import gzip
import inspect
import os
import re
import signal
import sys
from pathlib import Path

import yaml
from Bio import SeqIO
from oligo_designer_toolsuite.pipelines._merfish_probe_designer import MerfishProbeDesigner
from oligo_designer_toolsuite.pipelines._utils import preprocess_tm_parameters

config_path, fasta, folder, most_seconds, *wanted = sys.argv[1:]
signal.signal(signal.SIGPROF, lambda *_: (print("stopped", flush=True), os._exit(0)))
signal.setitimer(signal.ITIMER_PROF, float(most_seconds))
entries = {}
with gzip.open(fasta, "rt") as stream:
    for number, record in enumerate(SeqIO.parse(stream, "fasta")):
        gene, start = re.search(r"gene_symbol:(\S+)", record.description)[1], number * 200_000 + 1
        fields = f"gene_id={gene};transcript_id={record.id};exon_number=1;number_total_transcripts=1"
        entries[record.id] = f">{gene}::{fields}::16:{start}-{start + len(record) - 1}(+)\n{record.seq.upper()}\n"
targets, reference = Path(folder, "targets.fna"), Path(folder, "reference.fna")
targets.write_text("".join(entries[name] for name in wanted))
reference.write_text("".join(entries.values()))

config = yaml.safe_load(Path(config_path).read_text())
config |= {
    "region_ids": None,
    "files_fasta_target_probe_database": [str(targets)],
    "files_fasta_reference_database_target_probe": [str(reference)],
    "target_probe_Tm_parameters": preprocess_tm_parameters(config["target_probe_Tm_parameters"]),
}
designer = MerfishProbeDesigner(dir_output=str(Path(folder, "odt")), write_intermediate_steps=False, n_jobs=1)
names = inspect.signature(designer.design_target_probes).parameters
print(len(designer.design_target_probes(**{name: config[name] for name in names}).database))
