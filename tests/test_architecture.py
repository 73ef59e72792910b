import ast
from pathlib import Path

import genepanel

LAYERS = [
    "output",
    "genes",
    "data",
    "assay",
    "models",
    "selection",
    "scoring",
    "readers",
    "run",
    "exports",
    "probes",
    "papers",
    "report",
    "study",
    "tissue",
    "api",
    "estimator",
    "cli",
]
ROOT = Path(genepanel.__file__).parent


def layer(name):
    return LAYERS.index(name) if name in LAYERS else -1


def test_imports_go_one_way_and_only_the_cli_touches_the_streams():
    for path in set(ROOT.rglob("*.py")) - {ROOT / "__init__.py", ROOT / "__main__.py"}:
        own, source = path.relative_to(ROOT).with_suffix("").parts[0], path.read_text()
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("genepanel."):
                assert layer(node.module.split(".")[1]) <= layer(own), f"{path} imports {node.module}"
        assert own == "cli" or not any(word in source for word in ("sys.exit", "sys.stdout", "sys.stderr"))
