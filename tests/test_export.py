import io
import json
from itertools import combinations
from pathlib import Path

import jsonschema
import numpy as np
import pandas as pd
import pytest
from planted import listed, planted_counts
from referencing import Registry, Resource

from genepanel.exports.codebook import assign_rounds, assign_words, code_for, packing, peak, random_peak

LARGEST = {
    8: 14,
    10: 30,
    12: 51,
    14: 91,
    15: 105,
    16: 140,
    18: 198,
    20: 285,
    22: 385,
    24: 498,
    26: 650,
    28: 819,
    32: 1240,
}


@pytest.mark.parametrize("bits", [*range(4, 35), 64])
def test_no_two_words_share_three_bits(bits):
    words = packing(bits)
    triples = [triple for word in words for triple in combinations(sorted(word), 3)]
    assert all(len(set(word)) == 4 and max(word) < bits for word in words)
    assert len(set(triples)) == len(triples) == 4 * LARGEST.get(bits, len(words)) > 0


@pytest.mark.parametrize(("genes", "bits"), [(86, 14), (87, 16), (133, 16), (134, 18), (1178, 32)])
def test_the_fewest_bits_that_leave_blanks(genes, bits):
    assert code_for(genes).shape[1] == bits


def test_words_spread_out_bright_genes():
    expression = np.random.default_rng(0).lognormal(size=(5, 100))
    words = code_for(100)
    order = assign_words(expression, words)
    assert sorted(order) == list(range(140))
    even = expression.sum(1).max() * 4 / 16
    assert even <= peak(expression, words[order[:100]]) < 1.05 * even < 0.85 * random_peak(expression, words, 0)


def test_rounds_part_coexpressed_genes_and_keep_near_the_ranking():
    expression = np.ones((2, 12))
    expression[0, [0, 1]] = expression[1, [9, 10]] = 50
    rounds = assign_rounds(expression, 12, 3)
    assert rounds[0] != rounds[1]
    assert rounds[9] != rounds[10]
    assert np.bincount(rounds).tolist() == [3] * 4
    assert np.abs(rounds - np.arange(12) // 3).max() == 1


def table(result, **options):
    return pd.read_csv(io.StringIO(result.stdout), keep_default_na=False, **options)


def test_every_format_from_a_run(cli):
    adata = planted_counts()
    adata.var["gene_ids"] = [f"ENSG{j:011}.2" for j in range(60)]
    adata.write_h5ad("cells.h5ad")
    panel = cli(
        "select", "cells.h5ad", "--k", 7, "--labels", "cell_type", "--trials", 1, "--test-fraction", 0, "--out", "run"
    ).stdout
    ids = [f"ENSG{int(gene[4:]):011}" for gene in panel.split()]
    assert cli("export", "run").stdout == panel
    assert cli("export", "run/panel.tsv", "--ids").stdout.split() == ids
    assert cli("export", "-", "--ids", "--data", "cells.h5ad", stdin=panel.upper()).stdout.split() == ids
    assert cli("export", "run", "--format", "xenium").stdout.splitlines()[:2] == [
        "Gene,Ensembl ID,Probe sets,Force",
        f"{panel.split()[0]},{ids[0]},,",
    ]

    result = cli("export", "run", "--format", "merlin")
    book = table(result)
    assert "for a random assignment (-" in result.stderr
    assert list(book.columns) == ["name", "id", *(f"bit{bit}" for bit in range(1, 9))]
    assert list(book["name"]) == [*panel.split(), *(f"Blank-{n}" for n in range(1, 8))]
    mappings = json.loads(cli("export", "run", "--format", "starfish").stdout)["mappings"]
    for mapping, word in zip(mappings, book.iloc[:, 2:].to_numpy(), strict=True):
        assert [2 * spot["r"] + spot["c"] for spot in mapping["codeword"]] == np.flatnonzero(word).tolist()
    rounds = table(cli("export", "run", "--format", "rounds"), sep="\t")
    assert list(zip(rounds["round"], rounds["channel"], strict=True)) == [(1 + n // 3, 1 + n % 3) for n in range(7)]
    assert sorted(rounds["gene"]) == sorted(panel.split())


def test_a_bare_list_and_what_is_refused(cli):
    listed("genes", ["CD3D", "=SUM(A1)"])
    result = cli("export", "genes", "--format", "xenium")
    assert result.stdout.splitlines()[1:] == ["CD3D,,,", "'=SUM(A1),,,"]
    assert "No Ensembl ID" in result.stderr
    assert "no Ensembl ID" in cli("export", "genes", "--ids", status=1).stderr
    assert "Use --bits 6" in cli("export", "genes", "--format", "merlin", "--bits", 4, status=1).stderr
    assert "is for --format" in cli("export", "genes", "--bits", 16, status=2).stderr
    assert "into dates" in cli("export", "-", stdin="CD3D\n1-Mar\n", status=1).stderr


def test_starfish_output_validates(cli, shared):
    schemas = {
        path.name: json.loads(path.read_text())
        for path in Path(shared, "formats/downstream/starfish/schema").rglob("*.json")
    }
    registry = Registry().with_resources((schema["$id"], Resource.from_contents(schema)) for schema in schemas.values())
    codebook = json.loads(cli("export", "-", "--format", "starfish", stdin="CD3D\nLYZ\n").stdout)
    jsonschema.Draft7Validator(schemas["codebook.json"], registry=registry).validate(codebook)
