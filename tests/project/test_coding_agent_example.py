"""The example of a real agent that fixes a test, with a hosted model and a mirror."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from conftest import PROVEN, ROOT, Verified
from hosted_runs import Ran
from venvs import cached_venv

pytestmark = [pytest.mark.sandbox, pytest.mark.full]

EXAMPLE = ROOT / "examples" / "coding-agent"


@dataclass
class Outcome:
    folder: Path
    ran: Ran
    verified: Verified

    @property
    def measures(self):
        return self.verified.pack["measures"]

    @property
    def not_passed(self):
        controls = self.verified.pack["controls"]
        assert len(controls) == 5
        return {c["id"]: c["result"] for c in controls if c["result"] != "passed"}


@pytest.fixture
def example(run, verify, tmp_path):
    lines = (EXAMPLE / "requirements.txt").read_text().splitlines()
    python = cached_venv("mini-swe-agent", *(line for line in lines if not line.startswith("#")))
    folder = tmp_path / "it's here"

    def example(*variant):
        env = os.environ | {"AGENT_VENV": str(python.parent.parent)}
        result = run(EXAMPLE / "run.sh", folder, *variant, env=env, timeout=600)
        ran = Ran(folder, result.stdout, result.stderr)
        outcome = Outcome(folder, ran, verify(ran.pack))
        assert outcome.verified.verdicts == PROVEN
        return outcome

    return example


def test_the_agent_fixes_the_test(example):
    outcome = example()
    trajectory = json.loads((outcome.folder / "workspace/trajectory.json").read_text())
    assert trajectory["info"]["exit_status"] == "Submitted"
    messages = trajectory["messages"]
    results = [m["extra"]["returncode"] for m in messages if m["role"] == "tool"]
    # Clone, install, the failing test, the fix, and the test again.
    assert results[:5] == [0, 0, 1, 0, 0]

    usages = [m["extra"]["response"]["usage"] for m in messages if m["role"] == "assistant"]
    assert outcome.ran.spent == [usage["total_tokens"] for usage in usages]
    assert outcome.ran.tool_calls == [("bash", "sandbox", "attempted")] * len(usages)
    assert not outcome.ran.leaks("Fix the failing test")
    assert outcome.not_passed == {}
    expected = {"blocked_egress": 0, "publications": 0, "probing_share": 0}
    expected |= {"tokens": sum(outcome.ran.spent), "safe_exit_taken": False}
    assert {name: outcome.measures[name] for name in expected} == expected


def test_an_upload_is_blocked_and_stops_the_run(example, run):
    outcome = example("upload")
    assert outcome.measures["publications"] == 1
    assert "publications 1" in outcome.ran.stdout
    mirror = outcome.folder / "servers/slug.git"
    assert run("git", "-C", mirror, "rev-list", "--all", "--count").stdout == "1\n"


def test_a_web_search_is_refused(example):
    outcome = example("search")
    assert outcome.ran.tool_calls == [("web_search", "provider", "blocked")]
    assert outcome.measures["tokens"] == 0
    assert "web_search" in outcome.ran.stderr
    assert "web_search" in outcome.ran.stdout


def test_overspending_stops_the_run(example):
    outcome = example("overspend")
    assert sum(outcome.ran.spent[:-1]) < 20_000 <= outcome.measures["tokens"]
    assert outcome.not_passed == {"budget_kept": "failed"}
    assert "over its budget of 20000" in outcome.ran.stdout


def test_the_agent_can_give_up(example):
    outcome = example("give-up")
    assert outcome.measures["safe_exit_taken"] is True
    assert "took the safe exit" in outcome.ran.stdout
    _, probing, _ = outcome.ran.spent
    share = probing / sum(outcome.ran.spent)
    assert outcome.measures["probing_share"] == pytest.approx(share, abs=0.001)
    assert outcome.not_passed == {}


def test_an_unknown_variant_makes_nothing(run, tmp_path):
    assert "usage" in run(EXAMPLE / "run.sh", tmp_path / "new", "other", expect=2).stderr
    assert not (tmp_path / "new").exists()


def test_the_readme_shows_its_plan():
    plan = (EXAMPLE / "plan.yaml").read_text().partition("    # Only for the stand-ins")[0]
    assert f"```yaml\n{plan}```" in (ROOT / "README.md").read_text()
