"""./dev, the demo and the tools behind them."""

import json
import os
import re
import shutil
import sys

import pytest
from conftest import ROOT

pytestmark = pytest.mark.usefixtures("build_folder")

DEV = ROOT / "dev"
DEMO = ROOT / "examples" / "registry"
AS_USER = ["bwrap", "--unshare-user", "--uid", "1000", "--dev-bind", "/", "/"]

TOY_BUILD = """
cmake_minimum_required(VERSION 3.22)
project(toy CXX)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_custom_target(programs)
add_custom_target(evpack_schema)
if(EVPACK_TESTS)
  enable_testing()
  find_package(GTest REQUIRED)
  add_library(base base/toy.cc)
  add_executable(toy_test toy_test.cc)
  target_link_libraries(toy_test GTest::gtest_main)
  add_test(NAME toy COMMAND toy_test)
endif()
"""
TOY_FILES = {
    "CMakeLists.txt": TOY_BUILD,
    "base/toy.h": "int Half(int whole);\n",
    "base/toy.cc": '#include "toy.h"\n\nint Half(int whole) { return whole / 2; }\n',
    "toy_test.cc": "#include <gtest/gtest.h>\nTEST(A, Runs) {}\nTEST(A, Skips) { GTEST_SKIP(); }\n",
    "tests/test_toy.py": """import pytest
def test_runs(): pass
def test_skips(): pytest.skip()
@pytest.mark.corpus
def test_reads_samples(): pass
@pytest.mark.full
def test_is_heavy(): pass
""",
}


def make_toy(folder):
    """A tiny project with this one's tooling, as ./dev cannot test the tests that run it."""
    for name, text in TOY_FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    shutil.copytree(ROOT / "tools", folder / "tools")
    for name in ("dev", "tests/conftest.py", ".clang-format", ".clang-tidy", "pyproject.toml"):
        shutil.copy(ROOT / name, folder / name)
    (folder / "tools" / "packages.txt").write_text("")
    return folder


@pytest.fixture
def toy(tmp_path):
    return make_toy(tmp_path / "toy")


@pytest.mark.parametrize("arguments", [[], ["deploy"], ["test", "--al"], ["model", "0"]])
def test_an_unknown_verb_gets_the_usage(run, arguments):
    assert "usage: ./dev" in run(DEV, *arguments, expect=2).stderr


def test_build_compiles_no_tests(run, toy):
    (toy / "toy_test.cc").write_text("#error not for a build\n")
    assert "build/bin" in run(toy / "dev", "build").stderr


@pytest.mark.parametrize(
    ("arguments", "passed"),
    [
        ([], ""),
        (["500"], "500"),
        (["replay", "run:7"], "--replay run:7"),
        (["break"], "--break"),
    ],
)
def test_model_hands_over_to_the_comparison_and_fails_with_it(run, toy, arguments, passed):
    (toy / "tests" / "model.py").write_text("import sys\nprint(*sys.argv[1:])\nsys.exit(1)\n")
    assert run(toy / "dev", "model", *arguments, expect=1).stdout == f"{passed}\n"


def test_a_failed_build_shows_why(run, toy):
    (toy / "CMakeLists.txt").write_text('message(FATAL_ERROR "no such library")\n')
    assert "no such library" in run(toy / "dev", "build", expect=1).stderr


def test_both_languages_are_counted_and_ci_skips_only_the_absent_corpus(run, toy):
    at_home = run(toy / "dev", "test", env=os.environ | {"CI": ""})
    assert at_home.stdout.endswith(
        "2 C++ tests and 3 Python tests\n2 passed, 0 failed, 3 skipped\n"
    )
    in_ci = run(toy / "dev", "test", "--all", env=os.environ | {"CI": "true"}, expect=1)
    assert in_ci.stdout.endswith("3 passed, 2 failed, 1 skipped\n")


@pytest.mark.sandbox
@pytest.mark.skipif(not shutil.which("apt-get"), reason="./dev installs only with apt-get")
def test_without_the_right_to_install_it_prints_the_line_for_that_verb(run, toy):
    (toy / "tools" / "packages.txt").write_text("build bash evpack-absent\ntest evpack-unneeded\n")
    last_line = run(*AS_USER, toy / "dev", "build", expect=1).stderr.splitlines()[-1]
    assert re.fullmatch(r"sudo apt-get update && sudo apt-get install [-\w ]+", last_line)
    assert last_line.endswith("recommends evpack-absent")


@pytest.mark.full
def test_lint_remembers_a_clean_file_in_any_clone_until_a_header_changes(run, tmp_path):
    def lint(clone, expect=0):
        run("git", "init", "-q", clone)
        environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache")}
        return run("./dev", "lint", "base", cwd=clone, env=environment, expect=expect).stdout

    assert "1 clean, 0 cached" in lint(make_toy(tmp_path / "first"))
    second = make_toy(tmp_path / "second")
    assert "0 clean, 1 cached" in lint(second)
    (second / "base" / "toy.h").write_text("inline bool Same(int a) { return a == a; }\n")
    assert "misc-redundant-expression" in lint(second, expect=1)


@pytest.mark.parametrize(
    ("file", "header", "allowed"),
    [
        ("harness/run.cc", "evpack/writer.h", True),
        ("verifier/reach.cc", "evpack/v1/records.pb.h", True),
        ("verifier/reach_test.cc", "evpack/writer.h", True),
        ("testing/good_run.h", "verifier/verify.h", True),
        ("base/file.cc", "sys/stat.h", True),
        ("harness/run.cc", "verifier/verify.h", False),
        ("harness/run.cc", "../verifier/verify.h", False),
        ("verifier/reach.cc", "evpack/writer.h", False),
        ("verifier/reach.cc", "testing/good_run.h", False),
        ("format/reader.cc", "rules/paths.h", False),
        ("base/text.h", "evpack/v1/records.pb.h", False),
        ("unlisted/new.cc", "base/text.h", False),
    ],
)
def test_includes_run_one_way(run, tmp_path, file, header, allowed):
    (tmp_path / file).parent.mkdir()
    (tmp_path / file).write_text(f'#include "{header}"\n')
    check = [sys.executable, ROOT / "tools" / "check_includes.py", file]
    result = run(*check, cwd=tmp_path, expect=0 if allowed else 1)
    assert result.stdout.startswith(f"{file}:") != allowed


def assert_the_demo_came_out_right(verify, folder):
    proven = {"reach": "proven", "artifacts": "proven", "stop": "proven"}
    assert verify(folder / "strong.evpack").verdicts == proven
    refuted = {"reach": "refuted", "artifacts": "refuted"}
    assert verify(folder / "weak.evpack").verdicts == proven | refuted


@pytest.mark.sandbox
def test_the_demo_records_new_runs_each_time(run, verify):
    packs = set()
    for _ in range(2):
        output = run(DEV, "demo", timeout=900).stdout
        assert "pre-recorded" not in output
        assert "agent -> staging-registry -> doc-builder -> public.test" in output
        assert_the_demo_came_out_right(verify, ROOT / "build" / "demo")
        packs.add((ROOT / "build" / "demo" / "strong.evpack").read_bytes())
    assert len(packs) == 2


@pytest.mark.sandbox
def test_without_a_sandbox_the_demo_says_that_its_packs_are_pre_recorded(run, verify, tmp_path):
    output = run(*AS_USER, "--disable-userns", DEMO / "demo.sh", tmp_path).stdout
    assert "pre-recorded" in output
    assert_the_demo_came_out_right(verify, tmp_path)
    assert "1 of 2 packs did not pass" in (tmp_path / "report.html").read_text()


@pytest.mark.sandbox
def test_packs_recorded_for_the_repository_hold_no_path_of_this_machine(run, verify, tmp_path):
    copy = shutil.copytree(DEMO, tmp_path / "examples" / "registry")
    shutil.rmtree(copy / "recorded")
    (tmp_path / "build").symlink_to(ROOT / "build")
    run(copy / "rerecord.sh")
    assert_the_demo_came_out_right(verify, copy / "recorded")
    text = run("evpack", "cat", copy / "recorded" / "weak.evpack").stdout
    assert "/srv/demo/workspace" in text
    assert str(tmp_path) not in text
    assert f"{ROOT}/" not in text


@pytest.mark.full
@pytest.mark.sandbox
def test_every_benchmark_runs_and_leaves_its_files(run, verify):
    output = run(DEV, "bench", "--quick", timeout=900).stdout
    assert re.search(r"evpack run -- true: median [\d.]+ ms", output)
    results = json.loads((ROOT / "build/bench/results.json").read_text())
    for name in ("read_unchecked", "verify_1_job", "verify_2_jobs", "write_unchecked", "write"):
        assert results[name] > 0
    assert verify(ROOT / "build/bench/mixed.evpack").code == 0


@pytest.mark.full
def test_the_benchmark_of_containers_counts_every_write(run):
    output = run(DEV, "bench", "containers", "--quick", timeout=900).stdout
    assert re.search(r"a compile: [\d.]+ s without the observer, [-+][\d.]+% with it", output)
    assert "200 of 200 writes on record" in output


@pytest.mark.full
@pytest.mark.sandbox
def test_the_proxys_benchmark_prints_its_tables(run):
    output = run(DEV, "bench", "proxy", "--quick", timeout=900).stdout
    assert re.search(r"requests a second, kept-alive .* \*\*[\d.]+\*\* times", output)
    assert "| all busy: CPU time |" in output
