"""Pins in a policy, and what the reports make of a run with no sandbox or no fitting drill."""

import json
import random
import shlex

import pytest
from conftest import run_command
from model import cases, good_runs


def verify(case, *options, expect):
    return run_command("packverify", "--policy", case.policy, *options, case.pack, expect=expect)


@pytest.mark.parametrize(
    ("tools", "words"),
    [
        ("[]", "`tools` is empty"),
        ("[{task: a}]", "has no `name`"),
        ("[{name: a, digest: ''}]", "`digest`"),
        ("[{name: a, task: ''}]", "`task`"),
        ("[{name: a, digest: 'sha256:*'}]", "64 hex digits"),
        (f"[{{name: a, digest: {'a' * 64}}}]", "64 hex digits"),
    ],
)
def test_a_pin_that_would_match_more_than_it_says_is_refused(tools, words, tmp_path):
    (case,) = cases.write({"a": good_runs.good_run(random.Random(0))}, tmp_path)
    case.policy.write_text(f"version: 1\nsystems:\n  - name: s\n    tools: {tools}\n")
    error = verify(case, expect=2).stderr
    assert "a.yaml:4" in error
    assert words in error


def test_the_html_report_tells_of_a_run_with_no_sandbox(tmp_path):
    run = good_runs.good_run(random.Random(0), [good_runs.no_sandbox])
    run.body("plan")["sample"] = {"harness": "inspect", "evaluation": "E1", "id": "<b>", "epoch": 1}
    run.body("source_end", standalone=False)["transcript_sha256"] = good_runs.HASH
    effect = {"tool": {"name": "fetch", "site": "host"}, "kind": "process"}
    run.harness().add(5, tool_effect=effect)
    (case,) = cases.write({"a": run}, tmp_path)
    html = verify(case, "--format", "html", expect=3).stdout
    for words in ("runs no code", "fetch: process on the host", "&#60;b&#62;, epoch 1"):
        assert words in html
    assert good_runs.HASH in html


def test_the_fix_for_a_missing_drill_names_the_pack_or_the_folder_of_many(tmp_path):
    folder = tmp_path / "my packs"
    folder.mkdir()
    runs = {name: good_runs.good_run(random.Random(1), [good_runs.container]) for name in "ab"}
    for run in runs.values():
        run.body("kill_switch")["mechanism"] = "docker-kill"
    policy = cases.write(runs, folder)[0].policy
    command = ("packverify", "--policy", policy, "--format", "json", "a.evpack", "b.evpack")
    report = json.loads(run_command(*command, cwd=folder, expect=3).stdout)

    def command_in(finding):
        return shlex.split(finding["fix"].split("`")[1])

    drilled = report["packs"][0]["claims"]["stop"]["obligations"][1]
    like = ["evpack", "drill", "--like"]
    assert command_in(drilled["findings"][0]) == [*like, str(folder / "a.evpack")]
    assert command_in(report["summary"]["groups"][0]["finding"]) == [*like, str(folder)]
