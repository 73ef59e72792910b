#!/usr/bin/env bash
# sbatch select.sbatch atlas.h5ad cell_type 300
#SBATCH --job-name=genepanel
#SBATCH --cpus-per-task=8
#SBATCH --mem=8G
#SBATCH --time=01:00:00
set -euo pipefail

genepanel select "$1" --labels "$2" --k "$3" --threads "$SLURM_CPUS_PER_TASK" --out "panel-$SLURM_JOB_ID"
