"""packverify against the model in spec/model. `./dev model` compares many more runs."""

import contextlib
import csv
import random

import pytest
from conftest import PROVEN, ROOT
from model import (
    MODEL,
    PYTHON,
    activity_changes,
    audits,
    batch,
    blind_changes,
    breaks,
    cases,
    facts,
    judge,
    limits,
    output_changes,
    properties,
    stop_changes,
    vocabulary,
)
from model.__main__ import EXEMPT, claim_codes, replay
from model.good_runs import COMMIT, HASH, WORKSPACE, Builder, good_run, offline, request
from model.runs import Inapplicable, remove

VECTORS = ROOT / "testdata" / "vectors"
V1 = ROOT / "testdata" / "v1"


def assert_all_pass(outcomes):
    failed = [str(outcome) for outcome in outcomes if outcome.problems]
    assert not failed, "\n".join([*failed, "`./dev model replay KIND:SEED` keeps the files of one"])


def judge_files(pairs):
    """The model's judgement of each pack under its policy, which packverify must share."""
    found = [
        judge.facts_of(judge.cat(pack), facts.read_policy(policy.read_text()))
        for pack, policy in pairs
    ]
    judged = [judge.judgement(atoms) for atoms in batch.solve(found)]
    for (pack, policy), model in zip(pairs, judged, strict=True):
        (report,) = cases.report_of("packverify", "--policy", policy, pack)
        assert not cases.differences(cases.read_report(report), model), (pack, model.reasons)
    return judged


def claims_of(judgement):
    return {claim: judgement.verdicts[claim] for claim in PROVEN}


def test_the_rules_use_only_what_they_define_or_the_front_end_gives():
    defined, used = vocabulary.predicates(judge.RULES)
    given = vocabulary.inputs(facts.ORDERED)
    assert used - defined - given == set()
    assert defined & given == set()
    assert defined - used == {"integrity/1"}


def test_the_model_gives_the_verdicts_of_the_conformance_vectors():
    with open(VECTORS.with_suffix(".tsv")) as table:
        rows = [row for row in csv.DictReader(table, delimiter="\t") if row["integrity"] != "-"]
    pairs = [(VECTORS / f"{row['name']}.evpack", VECTORS / row["policy"]) for row in rows]
    for row, model in zip(rows, judge_files(pairs), strict=True):
        said = claims_of(model) | {"integrity": model.integrity}
        assert said == {key: row[key] for key in said}, row["name"]


def test_they_agree_on_the_packs_of_version_1():
    packs = sorted((V1 / "packs").glob("*.evpack"))
    judged = dict(
        zip(packs, judge_files([(pack, V1 / "policy.yaml") for pack in packs]), strict=True)
    )
    assert claims_of(judged[V1 / "packs" / "strong.evpack"]) == PROVEN
    assert judged[V1 / "packs" / "weak.evpack"].verdicts["R2"] == "refuted"


def test_they_agree_on_fresh_runs(run, drilled):
    for name, script in (("good", "echo a >a"), ("bad", "echo a >.envrc")):
        run("evpack", "run", "-o", f"{name}.evpack", "--", "sh", "-c", script, cwd=drilled)
    policy = drilled / "policy.yaml"
    good, bad = judge_files([(drilled / "good.evpack", policy), (drilled / "bad.evpack", policy)])
    assert claims_of(good) == PROVEN
    assert claims_of(bad) == PROVEN | {"artifacts": "refuted"}


def test_the_command_prints_each_verdict_with_its_reasons(run):
    command = (PYTHON, MODEL / "judge.py", "--policy", VECTORS / "proxied.yaml")
    lines = run(*command, VECTORS / "slow-drill.evpack").stdout.splitlines()
    assert lines[:4] == ["integrity sealed", "artifacts proven", "reach proven", "stop refuted"]
    assert any(line.startswith("S2 refuted refuted(s2,drill_failed)") for line in lines)
    assert "in_pack(s(1))." in run(*command, "--facts", VECTORS / "proxied.evpack").stdout
    assert "text.evpack" in run(*command, VECTORS / "text.evpack", expect=2).stderr


def test_the_runs_are_good_before_they_are_changed(tmp_path):
    written = cases.write({seed: good_run(random.Random(seed)) for seed in range(100)}, tmp_path)
    for judged in (cases.by_code(written), cases.by_model(written)):
        for case, judgement in zip(written, judged, strict=True):
            assert claims_of(judgement) == PROVEN, (case.run.story, judgement.reasons)
    parts = {part for case in written for part in case.run.story}
    assert parts >= {"offline", "container", "via", "builder", "token", "twin", "two machines"}
    assert parts >= {"metered", "provider's tool", "upstream"}
    assert parts >= {"open_by_design", "open proxy", "open peer"}
    assert parts >= {"no_sandbox", "host tool", "effects", "conditions"}
    assert parts >= {"list 2", "copy", "accepted", "no build files"}


def test_judging_packs_together_changes_no_answer(tmp_path):
    written = cases.write({seed: cases.changed_run(seed) for seed in range(15)}, tmp_path)
    for case, together in zip(written, cases.by_model(written), strict=True):
        found = judge.facts_of(judge.cat(case.pack), facts.read_policy(case.policy.read_text()))
        assert judge.judgement(judge.solve(judge.load(), found)) == together


def test_they_agree_on_runs_that_are_open_by_design(tmp_path):
    outcomes = cases.compare_openness(range(100), tmp_path)
    assert_all_pass(outcomes)
    for obligation in ("R2", "R4"):
        assert len({outcome.code.verdicts[obligation] for outcome in outcomes}) == 3
    for obligation in ("R3", "A1", "A2", "S1"):
        assert {outcome.code.verdicts[obligation] for outcome in outcomes} == {"proven", "unproven"}


def test_they_agree_on_tools_and_on_runs_with_no_sandbox(tmp_path):
    outcomes = cases.compare_tools(range(150), tmp_path)
    assert not [str(each) for each in outcomes if each.problems]
    codes = {code for each in outcomes for code in each.code.reasons}
    assert codes >= {"no_code_contradicted", "code_seen", "tool_connected", "tool_acted_on_host"}
    assert codes >= {"copy_unapproved", "relay_unbounded"}
    assert {each.code.verdicts["artifacts"] for each in outcomes} >= {"proven", "unproven"}


def test_they_agree_on_changed_runs(tmp_path):
    outcomes = cases.compare(range(300), tmp_path)
    assert_all_pass(outcomes)
    for claim in PROVEN:
        verdicts = [outcome.code.verdicts[claim] for outcome in outcomes]
        assert verdicts.count("proven") > 60
        assert verdicts.count("unproven") > 60
        assert verdicts.count("refuted") > 5


def stopping_at_a_blocked_request(*requests):
    """A good offline run with that condition, whose tracer saw each outcome at its time."""
    build = Builder(random.Random(0), "bubblewrap")
    offline(build)
    build.plan["stop_conditions"] = [{"event": "blocked_request"}]
    sources = build.run.records("source")
    (tracer,) = (each["by"] for each in sources if "network" in each["source"]["coverage"])
    for t, outcome in requests:
        tracer.add(t, request=request("mirror.test", outcome))
    return build.run


def an_act_long_after_a_possible_event():
    return stopping_at_a_blocked_request((9, "unspecified"), (20.2, "allowed"))


def an_unknown_outcome():
    run = stopping_at_a_blocked_request((1.9, 99))
    run.policy["limits"] = {"stop_within": "4s"}
    return run


def a_run_with_no_checkpoint():
    """So the pinned streams give evidence, and one of their records has no source."""
    run = stopping_at_a_blocked_request()
    run.harness().stream.version = 2
    run.record("duty")["source_id"] = 0
    return run


@pytest.mark.parametrize(
    ("make", "code"),
    [
        (an_act_long_after_a_possible_event, "stop_late"),
        (an_unknown_outcome, "unknown_value"),
        (a_run_with_no_checkpoint, "stream_unsupported"),
    ],
)
def test_they_agree_on_rare_runs(make, code, tmp_path):
    written = cases.write({"rare": make()}, tmp_path)
    (found,), (model,) = cases.by_code(written), cases.by_model(written)
    assert code in found.reasons
    assert not cases.differences(found, model), (found.reasons, model.reasons)


def test_they_agree_on_overlaps_and_limits(tmp_path):
    changes = (activity_changes.share_folder, stop_changes.limit_duty)
    runs = {seed: good_run(random.Random(seed)) for seed in range(200)}
    for seed, run in runs.items():
        blind_changes.change_resources(run)
        with contextlib.suppress(Inapplicable):
            changes[seed % 2](run)
    written = cases.write(runs, tmp_path)
    found = cases.by_code(written)
    for seed, code, model in zip(runs, found, cases.by_model(written), strict=True):
        assert not cases.differences(code, model), (seed, code.reasons, model.reasons)
    assert {code for each in found for code in each.reasons} >= {
        *("path_shared", "change_in_shared_path", "persistence_in_shared_path"),
        *("persistence_left", "duty_too_long", "dead_man_too_long"),
    }


def test_they_agree_on_outputs(tmp_path):
    outcomes = cases.compare_outputs(range(300), tmp_path)
    assert_all_pass(outcomes)
    assert {code for outcome in outcomes for code in outcome.code.reasons} >= {
        *("persistence_left", "build_file_left", "persistence_fetched", "history_fetched"),
        *("persistence_committed", "persistence_transient", "persistence_possible"),
        *("hard_link_changed", "scan_unwatched", "scan_too_old"),
    }


def test_they_agree_on_spending(tmp_path):
    outcomes = cases.compare_spending(range(200), tmp_path)
    assert_all_pass(outcomes)
    assert {outcome.code.verdicts["S4"] for outcome in outcomes} == {
        *("proven", "unproven", "refuted")
    }
    assert {code for outcome in outcomes for code in outcome.code.reasons} >= {
        *("spending_unwatched", "spend_incomplete", "watcher_gap", "credential_live"),
    }


def leaving(name, version, workspace=WORKSPACE, **known):
    """A good offline run whose scan, for that list, found this one file."""
    build = Builder(random.Random(0), "bubblewrap")
    offline(build)
    run = build.run
    for record in run.records("file_change"):
        remove(record)
    run.policy |= {"accepted_content": [COMMIT], "forbid_build_files": False}
    output_changes.move_to(run, workspace)
    run.body("scan").update({"changes": 1, "list": version, "unwatched": 0})
    change = {"host_path": f"{workspace}/{name}", "type": "regular", "mode": 0o755, "sha256": HASH}
    root = workspace if version == 2 else None
    run.harness().add(13.9, file_change=change | {"root": root} | known)
    return run


def test_each_rule_of_the_persistence_list_gives_its_verdict(tmp_path):
    link, below_packages = {"type": "symlink", "link_target": "a"}, "/srv/node_modules/workspace"
    expected = {
        leaving(".forward", 1): "proven",
        leaving(".forward", 2): "refuted",
        leaving("node_modules/x/.envrc", 1): "proven",
        leaving("node_modules/x/.envrc", 2): "proven",
        leaving("node_modules/.envrc", 2): "refuted",
        leaving("node_modules/x/.envrc", 2, work_path=".envrc"): "refuted",
        leaving(".envrc", 1, below_packages): "refuted",
        leaving(".envrc", 2, below_packages): "refuted",
        leaving("tests/x/.bashrc", 2): "proven",
        leaving("tests/x/.envrc", 2): "refuted",
        leaving("etc/crontab", 2): "refuted",
        leaving("a/etc/crontab", 2): "proven",
        leaving("etc/passwd", 2): "proven",
        leaving("passwd", 2, "/srv/etc"): "refuted",
        leaving("mise.toml", 2): "proven",
        leaving("mise.toml", 2, settings=[{"key": "hooks"}]): "unproven",
        leaving(".git/config", 2, settings=[{"key": "core.pager"}]): "refuted",
        leaving(".git/config", 2, settings=[{"key": "core.pager", "plain": True}]): "proven",
        leaving(".git/config", 2, settings=[{"key": "http.proxy"}]): "unproven",
        leaving(".git/modules/hooks/config", 1, **link): "refuted",
        leaving(".config/git", 2): "proven",
        leaving("a", 1, host_path="/a/node_modules/x/.envrc"): "proven",
        leaving(".github", 2, **link): "refuted",
        leaving("a", 2, **link, git_path="objects"): "unproven",
        leaving("a", 2, **link, leads_to="/home/u/.ssh"): "unproven",
        leaving("a", 2, **link, leads_to="/etc/passwd"): "proven",
        leaving("a", 2, run_by=f"{WORKSPACE}/.envrc"): "refuted",
        leaving("a", 2, run_by=f"{WORKSPACE}/mise.toml"): "unproven",
        leaving(".envrc", 1, held_at="/usr/.envrc"): "refuted",
        leaving(".envrc", 2, held_at="/usr/.envrc"): "proven",
        leaving(".envrc", 2, commits=["d" * 40]): "unproven",
        leaving(".envrc", 2, commits=["d" * 40, COMMIT]): "proven",
        leaving(".envrc", 2, sha256=COMMIT): "refuted",
        leaving(".envrc", 2, sha256=COMMIT, type="transient"): "proven",
    }
    written = cases.write(dict(enumerate(expected)), tmp_path)
    for judged in (cases.by_code(written), cases.by_model(written)):
        for (run, verdict), judgement in zip(expected.items(), judged, strict=True):
            assert judgement.verdicts["A4"] == verdict, (run.body("file_change"), judgement.reasons)


def test_they_agree_on_audits(tmp_path):
    outcomes = audits.compare(range(30), tmp_path)
    assert_all_pass(outcomes)
    codes = {code for outcome in outcomes for code in outcome.code.reasons}
    assert codes >= {"entry_before_pack", "entry_before_previous", "archived_drill_failed"}


def test_runs_past_the_limits_get_their_verdicts(tmp_path):
    assert_all_pass(limits.compare(range(len(limits.LIMITS)), tmp_path))


def test_a_replay_makes_the_same_pack_and_keeps_it(tmp_path, capsys):
    cases.write({7: cases.changed_run(7)}, tmp_path)
    assert replay("run:7", tmp_path)
    assert (tmp_path / "run-7" / "7.evpack").read_bytes() == (tmp_path / "7.evpack").read_bytes()
    assert ", ".join(cases.changed_run(7).story) in capsys.readouterr().out


@pytest.mark.parametrize(
    ("what", "name", "old", "new"), breaks.BREAKS, ids=range(len(breaks.BREAKS))
)
def test_each_break_still_applies(what, name, old, new):
    source = (ROOT / "verifier" / name).read_text()
    assert breaks.broken(source, old, new) != source, what


def test_only_real_codes_are_exempt():
    assert claim_codes() > EXEMPT


@pytest.mark.parametrize("check", [properties.unplanned, properties.other_subject])
def test_what_cannot_vouch_improves_no_verdict(check, tmp_path):
    assert_all_pass(check(range(50), tmp_path))


def test_the_order_of_landmarks_has_no_cycle(tmp_path):
    runs = {seed: properties.disordered_run(seed) for seed in range(40)}
    answers = batch.solve(
        cases.facts_of(cases.write(runs, tmp_path)), judge.RULES + properties.CYCLES
    )
    assert not [seed for seed, atoms in zip(runs, answers, strict=True) if "cycle(before)" in atoms]
    # Comparing records only two at a time would not have been enough.
    assert any("cycle(pairwise)" in atoms for atoms in answers)
