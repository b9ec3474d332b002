"""The sweeps, the fuzzers' seeds and the writer's threads, built with clang's sanitizers."""

import functools
import json
import os
import re
import shlex

import pytest
from conftest import ROOT, run_command

pytestmark = pytest.mark.full

SANITIZED = ROOT / "tools" / "sanitized.sh"
TARGETS = {"address": ["format_test", "fuzzers"], "thread": ["writer_test", "turns_test"]}
FUZZERS = sorted(source.stem.removesuffix("_fuzz") for source in ROOT.glob("tests/fuzz/*_fuzz.cc"))

OVERRUN = "int main(int n, char**) { char* volatile p = new char[1]; return p[n]; }"
OVERFLOW = "int main(int n, char**) { return n + 2147483647; }"
RACE = """#include <thread>
volatile int shared;
int main() { std::thread other([] { shared = 1; }); shared = 2; other.join(); }"""


@functools.cache
def built(kind):
    run_command(SANITIZED, "build", kind, *TARGETS[kind], timeout=1800)
    return ROOT / "build" / kind


def assert_tests_pass(program, pattern, **options):
    command = [SANITIZED, "run", program, f"--gtest_filter={pattern}"]
    output = run_command(*command, cwd=ROOT, timeout=900, **options).stdout
    assert re.search(r"PASSED  \] [1-9]", output), output
    assert "SKIPPED" not in output


@pytest.mark.parametrize(
    ("kind", "source", "complaint"),
    [
        ("address", OVERRUN, "AddressSanitizer: heap-buffer-overflow"),
        ("address", OVERFLOW, "signed integer overflow"),
        ("thread", RACE, "ThreadSanitizer: data race"),
    ],
    ids=["overrun", "overflow", "race"],
)
def test_the_flags_of_the_build_stop_a_planted_bug(run, tmp_path, kind, source, complaint):
    units = json.loads((built(kind) / "compile_commands.json").read_text())
    (command,) = (unit["command"] for unit in units if unit["file"].endswith("writer/stream.cc"))
    flags = [word for word in shlex.split(command) if "sanitize" in word and word[0] == "-"]
    run("clang++", *flags, "-x", "c++", "-", "-o", tmp_path / "bug", input=source)
    result = run(SANITIZED, "run", tmp_path / "bug", expect=None)
    assert result.returncode != 0
    assert complaint in result.stderr


def test_flips_and_cuts_pass_under_asan_and_ubsan():
    assert_tests_pass(built("address") / "tests" / "format_test", "Hostile*:Threads*:RecordPool*")


def test_no_flip_or_cut_of_a_whole_run_is_sealed():
    exhaustive = os.environ | {"EVPACK_EXHAUSTIVE": "1"}
    assert_tests_pass(ROOT / "build" / "tests" / "format_test", "HostileRun.*", env=exhaustive)


def test_the_writers_threads_pass_under_tsan():
    assert_tests_pass(built("thread") / "tests" / "writer_test", "*Thread*")


def test_the_readers_threads_pass_under_tsan():
    assert_tests_pass(built("thread") / "bin" / "turns_test", "Threads*")


@pytest.mark.parametrize("name", FUZZERS)
def test_a_fuzzers_seeds_keep_its_invariants(run, name):
    seeds = sorted((ROOT / "tests" / "fuzz" / "corpus" / name).iterdir())
    assert seeds
    log = run(SANITIZED, "run", built("address") / "bin" / f"{name}_fuzz", *seeds).stderr
    assert log.count("Executed ") == len(seeds)


def test_dev_fuzz_reports_on_every_fuzzer(run):
    output = run(ROOT / "dev", "fuzz", "1", timeout=1800).stdout
    assert re.findall(r"(\w+): \d+ runs, \d+ edges", output) == FUZZERS
