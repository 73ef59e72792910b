#!/usr/bin/env bash
# Install the committed code from a wheel and from a git URL, and run the main job outside the checkout.
set -euo pipefail

checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

"${PYTHON:-python3}" -m venv env
PATH=$scratch/env/bin:$PATH
pip wheel --quiet --no-deps --wheel-dir dist "git+file://$checkout"

for source in dist/*.whl "git+file://$checkout"; do
  pip install --quiet --constraint "$checkout/constraints.txt" "$source"
  rm -rf job && mkdir job && cd job
  data=$(genepanel example --out example)
  genepanel select "$data" --k 20 --labels lineage --out run
  genepanel export run --format merlin > codebook.csv
  genepanel annotate run "$data" --out typed
  genepanel impute run "$data" --out imputed.h5ad
  test "$(wc -l < run/panel.txt)" -eq 20
  grep -q "<canvas\|<table" run/report.html typed/report.html
  cd .. && pip uninstall --quiet --yes genepanel
  echo "passed: $source"
done
