"""Runs the scripts of the GitHub Action and the GitLab job as their runners would."""

import json
import os
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml
from conftest import BIN, ROOT, run_command
from report_tools import DEMO, actionlint, readers_python, record_roster

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
BUILD_STEP, VERIFY_STEP = ACTION["runs"]["steps"]
WORKFLOW = ROOT / "examples" / "ci" / "github.yml"
GITLAB = ROOT / "examples" / "ci" / "gitlab.yml"
JOB = yaml.safe_load(GITLAB.read_text())["packverify"]
AWKWARD = "--audit $(touch pwned) `touch pwned`; \"'*"


@pytest.fixture
def project(tmp_path):
    """A reviewer's checkout, with both of the demo's packs in packs/."""
    folder = tmp_path / "project"
    (folder / "packs").mkdir(parents=True)
    shutil.copy(DEMO / "policy.yaml", folder)
    for pack in DEMO.glob("*.evpack"):
        shutil.copy(pack, folder / "packs")
    return folder


def bash(script, folder, environment):
    command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", script]
    return run_command(
        *command, cwd=folder, env=os.environ | environment, expect=None, timeout=3000
    )


def expand(expression, context):
    return re.sub(r"\$\{\{ (\S+) \}\}", lambda match: context.get(match[1], ""), expression)


def run_action(project, environment=None, **inputs):
    """Returns the verifying step's exit code, the action's outputs and the job summary."""
    temp = project.parent
    files = {name: temp / name for name in ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY")}
    for file in files.values():
        file.write_text("")
    given = {f"inputs.{k}": inputs.get(k, v["default"]) for k, v in ACTION["inputs"].items()}
    variables = {name: expand(value, given) for name, value in VERIFY_STEP["env"].items()}
    variables |= {"RUNNER_TEMP": temp, **files, **(environment or {})}
    code = bash(VERIFY_STEP["run"], project, variables).returncode
    lines = files["GITHUB_OUTPUT"].read_text().splitlines()
    said = dict(f"steps.{VERIFY_STEP['id']}.outputs.{line}".split("=", 1) for line in lines)
    outputs = {name: expand(each["value"], said) for name, each in ACTION["outputs"].items()}
    return code, outputs, files["GITHUB_STEP_SUMMARY"].read_text()


def run_job(project, parts=("script",), **variables):
    script = "\n".join(line for part in parts for line in JOB[part])
    return bash(script, project, JOB["variables"] | variables)


def test_the_action_fails_on_a_refutation_and_still_reports(project):
    code, outputs, summary = run_action(project)
    assert (code, outputs["exit-code"]) == (1, "1")
    assert "1 of 2 packs passed" in summary
    assert '"uri":"packs/weak.evpack"' in Path(outputs["sarif"]).read_text()
    assert "public.test" in Path(outputs["html"]).read_text()
    assert len(json.loads(Path(outputs["json"]).read_text())["packs"]) == 2


@pytest.mark.parametrize(
    ("inputs", "expected"),
    [
        ({"packs": "packs/strong.evpack"}, 0),
        ({"packs": "\r\n  packs/strong.evpack \r\n\n"}, 0),
        ({"packs": "packs/strong.evpack\npacks/weak.evpack"}, 1),
        ({"audit": "True"}, 0),
        ({"audit": "yes"}, 2),
        ({"packs": ""}, 2),
        ({"packs": "absent"}, 2),
        ({"packs": "packs/strong.evpack", "checkpoint": "absent"}, 2),
    ],
)
def test_the_action_keeps_the_exit_code(project, inputs, expected):
    assert run_action(project, **inputs)[0] == expected


def test_the_action_holds_the_packs_to_a_roster(project, folder):
    roster = record_roster(folder, ["first"])
    code, _, summary = run_action(
        project, packs="packs/strong.evpack", roster=str(roster), policy=str(folder / "policy.yaml")
    )
    assert code == 4
    assert "Completeness: **incomplete**" in summary


def test_the_action_offers_no_report_after_a_bad_policy(project):
    (project / "policy.yaml").write_text("version: 9")
    code, outputs, summary = run_action(project)
    assert (code, outputs) == (2, {"exit-code": "2", "sarif": "", "html": "", "json": ""})
    assert "no report" in summary


def test_an_input_is_neither_code_nor_an_option(project):
    assert "${{" not in BUILD_STEP["run"] + VERIFY_STEP["run"]
    (project / "packs").rename(project / AWKWARD)
    policy = str((project / "policy.yaml").rename(project / f"{AWKWARD}.yaml"))
    assert run_action(project, packs=AWKWARD, policy=policy)[0] == 1
    assert run_action(project, packs=f"--audit\n{AWKWARD}", policy=policy)[0] == 1
    assert run_job(project, PACKVERIFY_PACKS=AWKWARD, PACKVERIFY_POLICY=policy).returncode == 1
    assert not (project / "pwned").exists()


@pytest.mark.parametrize(("audit", "expected"), [("false", 1), ("true", 0)])
def test_the_gitlab_job_leaves_its_artifacts(project, audit, expected):
    assert run_job(project, PACKVERIFY_AUDIT=audit).returncode == expected
    assert JOB["artifacts"]["when"] == "always"
    junit = ElementTree.parse(project / JOB["artifacts"]["reports"]["junit"])
    failed = {case.get("classname") for case in junit.iterfind(".//testcase[failure]")}
    assert failed == {"packs/weak.evpack"}
    (kept,) = JOB["artifacts"]["paths"]
    assert sorted(os.listdir(project / kept)) == ["junit.xml", "report.html", "report.json"]


def test_the_gitlab_job_misses_a_named_roster(project):
    result = run_job(project, PACKVERIFY_PACKS="packs/strong.evpack", PACKVERIFY_ROSTER="a roster")
    assert result.returncode == 2
    assert "packverify: a roster: " in result.stderr


def test_the_gitlab_job_keeps_no_earlier_report(project):
    run_job(project)
    assert run_job(project, PACKVERIFY_AUDIT="yes").returncode == 2
    assert not (project / JOB["artifacts"]["reports"]["junit"]).exists()


def path_without_our_programs():
    return os.pathsep.join(each for each in os.get_exec_path() if Path(each).resolve() != BIN)


@pytest.mark.full
def test_the_action_builds_packverify_from_its_own_checkout(project):
    added = project.parent / "path"
    built = bash(BUILD_STEP["run"], project, {"GITHUB_ACTION_PATH": ROOT, "GITHUB_PATH": added})
    assert built.returncode == 0, built.stderr
    path = added.read_text().strip() + os.pathsep + path_without_our_programs()
    assert run_action(project, {"PATH": path})[0] == 1


@pytest.mark.full
def test_the_gitlab_job_builds_packverify_from_a_fresh_clone(project, tmp_path):
    commit = run_command("git", "rev-parse", "HEAD", cwd=ROOT).stdout.strip()
    variables = {"EVPACK_REPOSITORY": ROOT, "EVPACK_COMMIT": commit, "TMPDIR": tmp_path}
    path = path_without_our_programs()
    result = run_job(project, ("before_script", "script"), PATH=path, **variables)
    assert result.returncode == 1, result.stderr
    assert "public.test" in result.stdout


@pytest.mark.full
def test_actionlint_passes_the_workflow_and_knows_the_action(project):
    run_command("git", "init", "-q", project)
    (project / "evpack").mkdir()
    shutil.copy(ROOT / "action.yml", project / "evpack")
    workflow = project / ".github" / "workflows" / "verify.yml"
    workflow.parent.mkdir(parents=True)
    text = WORKFLOW.read_text()
    options = {"cwd": project, "env": os.environ | {"PATH": f"{actionlint()}:{os.environ['PATH']}"}}
    workflow.write_text(text)
    run_command("actionlint", **options)
    workflow.write_text(text.replace("audit:", "audits:").replace("outputs.html", "outputs.htm"))
    complaints = run_command("actionlint", expect=1, **options).stdout
    assert '"audits"' in complaints and '"htm"' in complaints


@pytest.mark.full
@pytest.mark.parametrize(
    ("schema", "file"), [("github-actions", ROOT / "action.yml"), ("gitlab-ci", GITLAB)]
)
def test_a_ci_file_fits_its_services_schema(schema, file):
    check = [readers_python(), "-m", "check_jsonschema", "--builtin-schema", f"vendor.{schema}"]
    assert "ok" in run_command(*check, file).stdout
