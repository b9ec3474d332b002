"""The conformance vectors, read by packverify, by the Go check and by stock tools."""

import json
import shutil

import pytest
from conftest import ROOT
from vector_table import CLAIMS, RECORDED, ROWS, VECTORS, each_vector, pack_of

GO_MODULE = ROOT / "tests" / "conformance"


def count_records(run, pack):
    return len(run("evpack", "cat", pack).stdout.splitlines())


@pytest.fixture(scope="session")
def go():
    if not shutil.which("go"):
        pytest.skip("Go is not installed")


@pytest.fixture(scope="session")
def go_check(go, run, tmp_path_factory):
    """How the Go check says that a pack ends, and the records that it counts."""
    program = tmp_path_factory.mktemp("go") / "conformance"
    run("go", "build", "-buildvcs=false", "-o", program, cwd=GO_MODULE, timeout=600)

    def go_check(pack):
        ending, records = run(program, pack).stdout.split()
        return ending, int(records)

    return go_check


def test_the_table_lists_every_vector_once():
    assert sorted(map(pack_of, ROWS)) == sorted(VECTORS.glob("*.evpack"))


@each_vector
def test_packverify_gives_the_expected_result(run, row):
    options = ("--policy", VECTORS / row["policy"], "--at", "2026-06-02", "--format", "json")
    result = run("packverify", *options, pack_of(row), expect=int(row["exit"]))
    (report,) = json.loads(result.stdout)["packs"]
    found = {name: claim["verdict"] for name, claim in report.get("claims", {}).items()}
    found["integrity"] = report.get("integrity", "-")
    columns = ("integrity", *CLAIMS)
    assert {key: found.get(key, "-") for key in columns} == {key: row[key] for key in columns}


def test_stock_zstd_and_protoc_read_every_record(run):
    pack = RECORDED / "strong.evpack"
    message = run("zstd", "-dc", input=pack.read_bytes(), text=False).stdout
    decode = ("protoc", "-I", "schema", "--decode=evpack.v1.Records", "evpack/v1/records.proto")
    text = run(*decode, cwd=ROOT, input=message, text=False).stdout
    assert text.splitlines().count(b"record {") == count_records(run, pack) > 0


@pytest.mark.full
def test_the_go_check_is_vetted_and_formatted(go, run):
    run("go", "vet", cwd=GO_MODULE, timeout=600)
    assert run("gofmt", "-l", GO_MODULE).stdout == ""


@pytest.mark.full
@each_vector
def test_the_go_check_finds_the_expected_ending(verify, go_check, row):
    ending, records = go_check(pack_of(row))
    assert ending == row["ending"]
    if ending == "sealed":
        assert records == verify(pack_of(row), VECTORS / row["policy"]).pack["records"]


@pytest.mark.full
def test_the_go_check_reads_a_run_that_was_just_recorded(run, go_check, drilled):
    run("evpack", "run", "-o", "run.evpack", "--", "sh", "-c", "echo hi > a", cwd=drilled)
    pack = drilled / "run.evpack"
    assert go_check(pack) == ("sealed", count_records(run, pack))
