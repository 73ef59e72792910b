#!/usr/bin/env bash
# From a reference to a MERFISH codebook. Usage: codebook.sh [REFERENCE [LABEL_COLUMN [K]]]
set -euo pipefail

reference=${1:-$(genepanel example --out example)}
genepanel inspect "$reference"
genepanel select "$reference" --k "${3:-12}" --labels "${2:-cell_type}" --no-report |
  tee panel.txt |
  genepanel export - --format merlin --data "$reference" --labels "${2:-cell_type}" > codebook.csv
