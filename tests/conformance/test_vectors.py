"""The generator of the conformance vectors."""

import shutil

from conftest import BIN, ROOT

GENERATOR = BIN.parent / "tests" / "vectors"


def test_the_committed_vectors_are_current(run):
    assert run(GENERATOR, "--check", cwd=ROOT).stdout == ""


def test_stale_missing_and_stray_vectors_fail_the_check_and_are_mended(run, tmp_path):
    shutil.copytree(ROOT / "testdata", tmp_path / "testdata")
    vectors = tmp_path / "testdata" / "vectors"
    shutil.copy(vectors / "egress.evpack", vectors / "proxied.evpack")
    (vectors / "offline.evpack").rename(vectors / "stray.evpack")
    untouched = (vectors / "attachment.evpack").read_bytes()

    complaints = run(GENERATOR, "--check", cwd=tmp_path, expect=1).stdout.splitlines()
    assert sorted(line.split(":")[0] for line in complaints) == [
        f"testdata/vectors/{name}.evpack" for name in ("offline", "proxied", "stray")
    ]
    run(GENERATOR, cwd=tmp_path)
    run(GENERATOR, "--check", cwd=tmp_path)
    assert (vectors / "attachment.evpack").read_bytes() == untouched
