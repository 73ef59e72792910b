#!/usr/bin/env bash
# Choose a panel for the example data, then score it beside a list of textbook markers.
set -euo pipefail

reference=$(genepanel example --out example)
genepanel select "$reference" --k 10 --labels cell_type --out run
printf '%s\n' CD3D CD8A CD79A MS4A1 NKG7 GNLY LYZ FCGR3A FCER1A CST3 | genepanel evaluate run --panel -
