"""The conformance vectors, and what each must give."""

import csv

import pytest
from conftest import ROOT

VECTORS = ROOT / "testdata" / "vectors"
RECORDED = ROOT / "examples" / "registry" / "recorded"
CLAIMS = ("reach", "artifacts", "stop")

with (ROOT / "testdata" / "vectors.tsv").open(newline="") as table:
    ROWS = list(csv.DictReader(table, delimiter="\t", quoting=csv.QUOTE_NONE))

each_vector = pytest.mark.parametrize("row", ROWS, ids=lambda row: row["name"])


def pack_of(row):
    return VECTORS / f"{row['name']}.evpack"
