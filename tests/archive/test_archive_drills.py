"""How a drill that failed in one file of an archive bears on the runs in the others."""

import json
import os
import re
import shutil
import time
from pathlib import Path

import archive_tools
import pytest
from archive_tools import (
    SOURCE,
    add,
    audit,
    audited,
    errors,
    record,
    records,
)
from conftest import run_command

recorded, runs = archive_tools.recorded, archive_tools.runs


def failed_drill(wall_ns, *flags, key="keys/supervisor.key", change=lambda drill: None):
    """The real drill again, at another time, and with a survivor."""
    (real,) = Path("drills").iterdir()
    (drill,) = (line["drill"] for line in records(real) if "drill" in line)
    drill["survivors"] = 1
    change(drill)
    lines = [SOURCE, {"wall_ns": str(wall_ns), "drill": drill}, {"seal": {}}]
    flags = flags or ("--stream", "supervisor")
    return record("failed.drill", lines, "--standalone", "--key", key, *flags)


def wall_of(kind, pack):
    return next(int(line["wall_ns"]) for line in records(pack) if kind in line)


def too_slow(drill):
    drill.update(survivors=0, ended_ns=str(int(drill["requested_ns"]) + 11 * 10**9))


@pytest.mark.parametrize("change", [lambda drill: None, too_slow])
def test_a_run_that_passes_over_a_failed_drill_is_flagged(runs, change):
    add("packs")
    audit()
    (failed,) = add(failed_drill(wall_of("teardown", "packs/a.evpack") + 1, change=change))
    earlier, later = audited(expect=3)["packs"]
    assert earlier["claims"]["stop"]["verdict"] == "proven"
    assert later["claims"]["stop"]["verdict"] == "unproven"
    (finding,) = later["claims"]["stop"]["obligations"][1]["findings"]
    assert "a newer drill of the same switch had failed" in finding["message"]
    assert failed in finding["fix"]
    assert "a newer drill" in audit("--format", "html", expect=3).stdout

    waiver = {"obligation": "S2", "scope": later["run_id"], "owner": "o", "reason": "r"}
    with open("policy.yaml", "a") as policy:
        policy.write(f"waivers: [{json.dumps(waiver | {'expires': '2200-01-01'})}]\n")
    audit()
    audit("--at", "2201-01-01", expect=3)


def test_the_id_of_that_finding_is_the_failed_drills_wherever_the_archive_lies(runs):
    def ids(folder):
        pack = audited(folder=folder, expect=3)["packs"][1]
        return {finding["id"] for finding in pack["claims"]["stop"]["obligations"][1]["findings"]}

    between = wall_of("teardown", "packs/a.evpack") + 1
    add("packs", failed_drill(between))
    shutil.copytree("arc", "moved")
    assert ids("moved") == ids("arc") != set()
    os.remove("failed.drill")
    add("packs", failed_drill(between), folder="other")
    assert ids("other").isdisjoint(ids("arc"))


def codes_of_s2(pack):
    return {finding["code"] for finding in pack["claims"]["stop"]["obligations"][1]["findings"]}


@pytest.mark.parametrize("unsaid", ["kill_switch", "fence"])
def test_a_failed_drill_that_does_not_say_what_it_was_of_is_flagged(runs, unsaid):
    after = wall_of("drill", "packs/a.evpack") + 1
    add("packs/a.evpack", failed_drill(after, change=lambda drill: drill.pop(unsaid)))
    assert codes_of_s2(*audited(expect=3)["packs"]) == {"archived_drill_failed"}


def test_a_failed_drill_with_the_origin_of_the_good_one_is_flagged(runs):
    (real,) = Path("drills").iterdir()
    stream_id, name = re.search(rb"evpack/([0-9a-f]{32})/(\w+)\n", real.read_bytes()).groups()
    flags = ("--run", stream_id.decode(), "--stream", name.decode())
    add("packs/a.evpack", failed_drill(wall_of("drill", real) + 1, *flags))
    assert codes_of_s2(*audited(expect=3)["packs"]) == {"archived_drill_failed"}


def test_a_run_with_no_good_drill_is_told_of_the_failed_one_too(runs):
    failed = failed_drill(time.time_ns())
    shutil.rmtree("drills")
    run_command("evpack", "run", "-o", "undrilled.evpack", "--", "true")
    add("undrilled.evpack", failed)
    assert codes_of_s2(*audited(expect=3)["packs"]) == {"drill_missing", "archived_drill_failed"}
    assert "a drill of the same switch had failed" in audit(expect=3).stdout


def test_an_archived_drill_that_is_not_understood_casts_doubt(runs):
    after = wall_of("drill", "packs/a.evpack") + 1
    (failed,) = add(failed_drill(after, change=lambda drill: drill["resisted"].append(9)))
    add("packs")
    (error,) = errors(expect=3)
    assert failed in error
    assert "unknown value" in error


def never_ended(drill):
    del drill["survivors"], drill["ended_ns"]


@pytest.mark.parametrize("change", [lambda drill: None, never_ended])
def test_a_drill_that_fails_while_a_run_is_under_way_is_flagged(runs, change):
    add("packs", failed_drill(wall_of("start", "packs/a.evpack") + 1, change=change))
    for pack in audited(expect=3)["packs"]:
        (finding,) = pack["claims"]["stop"]["obligations"][1]["findings"]
        assert finding["code"] == "archived_drill_failed"


@pytest.mark.parametrize(
    ("change", "code"),
    [
        (lambda drill: None, "drill_survived"),
        (too_slow, "drill_slow"),
        (never_ended, "drill_unended"),
    ],
)
def test_a_failure_that_a_later_drill_mended_is_still_shown(runs, change, code):
    add("packs")
    (failed,) = add(failed_drill(wall_of("drill", "packs/a.evpack") - 10**9, change=change))
    (drill,) = audited()["summary"]["failed_drills"]
    assert (drill["code"], failed in drill["path"]) == (code, True)
    for form in ("text", "markdown", "html", "sarif", "junit"):
        assert failed in audit("--format", form).stdout


@pytest.mark.parametrize(
    ("after", "options"),
    [
        (-1, {}),
        (1, {"key": "keys/observer.key"}),
        (1, {"change": lambda drill: drill["kill_switch"].update(mechanism="other")}),
        (1, {"change": lambda drill: drill["fence"].pop("isolation")}),
    ],
)
def test_an_older_an_untrusted_or_another_switchs_failure_is_not(runs, after, options):
    add("packs", failed_drill(wall_of("drill", "packs/a.evpack") + after, **options))
    audit()
