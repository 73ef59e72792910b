"""Time and memory of every method at its defaults, against forward-rae: pbmc3k, k = 20, one thread."""

from harness import genepanel, print_table, train_file

from genepanel.selection.registry import METHODS

if __name__ == "__main__":
    command = ("select", train_file("pbmc3k"), "--k", 20, "--no-report", "--threads", 1, "--method")
    runs = {
        method: genepanel(*command, method, *["--labels", "cell_type"] * (method == "markers")) for method in METHODS
    }
    runs["u-fs-elm on all 16,791 genes of pbmc_sorted"] = genepanel(
        "select", train_file("pbmc_sorted"), *command[2:], "u-fs-elm", "--max-candidates", 20_000
    )
    base = runs["forward-rae"].cpu_seconds
    rows = [
        [name, f"{r.cpu_seconds:.0f}", f"{r.cpu_seconds / base:.1f}", f"{r.peak_gib:.1f}"] for name, r in runs.items()
    ]
    print_table(["method", "CPU s", "over forward-rae (limit 20)", "peak GiB (limit 4)"], rows)
