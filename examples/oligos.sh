#!/usr/bin/env bash
# From a reference to a pool of MERFISH oligos. Usage: oligos.sh REFERENCE TRANSCRIPTS READOUTS [LABEL_COLUMN [K]]
set -euo pipefail

sites=(--transcripts "$2" --chemistry merfish)
genepanel select "$1" --k "${5:-12}" --labels "${4:-cell_type}" "${sites[@]}" --no-report |
  genepanel probes - "${sites[@]}" --readouts "$3" --data "$1" --labels "${4:-cell_type}" --out oligos
