"""Breaks one check at a time in a copy of the verifier. The comparison must notice each."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from . import ROOT, cases

RUNS = 3000
# What goes wrong, the file below verifier/, its text, and what replaces that.
BREAKS = [
    ("a source with a gap is whole", "run/watch.cc", "if (observer.gap)", "if (false)"),
    (
        "a source may end before the run is over",
        "run/watch.cc",
        "if (last && !run.Before(*last, ended))",
        "if (last && false)",
    ),
    (
        "position wins where the clock disagrees",
        "run/order.cc",
        "!Places(a, b) || Places(b, a)",
        "!Places(a, b)",
    ),
    (
        "the fence may change unrecorded",
        "claims/r1_fence_recorded.cc",
        "CheckUnchanged(run, node, end, check);",
        "if (false) CheckUnchanged(run, node, end, check);",
    ),
    ("a hole leaves R2 proven", "claims/r2_fence_approved.cc", "check.Doubt(closure.holes);", ""),
    (
        "an exit that filters needs no probe",
        "claims/r3_fence_tested.cc",
        "closure.filtering.contains(exit->name())",
        "exit->channel() == v1::Exit::PROXY",
    ),
    (
        "an artifact may have any name",
        "claims/a3_artifacts_stayed_in.cc",
        "!prefix.empty() && name.starts_with(prefix)",
        "!prefix.empty()",
    ),
    (
        "a run that could only read excuses a change",
        "run/overlaps.cc",
        "overlap->writable() && ",
        "",
    ),
    (
        "any file with a hash was there before",
        "evidence/changes.cc",
        "hashed && !change.held_at().empty()",
        "hashed",
    ),
    (
        "any commit is accepted",
        "evidence/changes.cc",
        "commit != commits.end()",
        "!commits.empty()",
    ),
    (
        "a credential may be used after its revocation",
        "claims/a5_teardown_seen.cc",
        "if (credential.later_touch)",
        "if (false)",
    ),
    (
        "a call with no final count cost nothing more",
        "claims/s4_stops_honoured.cc",
        "if (uncounted)",
        "if (false)",
    ),
    (
        "a drill against a meek workload passes",
        "claims/s2_drilled.cc",
        "std::ranges::count(drill->resisted(), trait) == 0",
        "false",
    ),
    (
        "duty may end with the run, whatever the skew",
        "claims/s3_armed_throughout.cc",
        "Plus(WallTime(*last).most, run.skew) <= covered",
        "WallTime(*last).most <= covered",
    ),
]


def broken(source, old, new):
    assert source.count(old) == 1, f"`{old}` is there {source.count(old)} times"
    return source.replace(old, new)


def copy_tree(target):
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0"):
        if (ROOT / name).is_file():
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, target / name)


def cmake(tree, *arguments):
    result = subprocess.run(
        ["cmake", *arguments], cwd=tree, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stdout + result.stderr


def all_are_noticed():
    with tempfile.TemporaryDirectory() as scratch:
        tree, packs = Path(scratch, "tree"), Path(scratch, "packs")
        packs.mkdir()
        copy_tree(tree)
        cmake(tree, "-B", "build", "-G", "Ninja", "-DEVPACK_TESTS=OFF")
        written = cases.write({seed: cases.changed_run(seed) for seed in range(RUNS)}, packs)
        batches = [written[at : at + cases.BATCH] for at in range(0, RUNS, cases.BATCH)]
        expected = [judgement for batch in batches for judgement in cases.by_model(batch)]

        def disagreements(what):
            cmake(tree, "--build", "build", "--target", "packverify")
            said = zip(cases.by_code(written, tree / "build/bin/packverify"), expected, strict=True)
            seeds = [seed for seed, pair in enumerate(said) if cases.differences(*pair)]
            first = f", first run:{seeds[0]}" if seeds else ""
            print(f"{what}: {len(seeds)} of {RUNS} runs disagree{first}", flush=True)
            return len(seeds)

        if disagreements("nothing is broken"):
            return False
        counts = []
        for what, name, old, new in BREAKS:
            path = tree / "verifier" / name
            source = path.read_text()
            path.write_text(broken(source, old, new))
            counts.append(disagreements(what))
            path.write_text(source)
        return all(counts)
