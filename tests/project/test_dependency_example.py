"""The example of a dependency that behaves in CI and nowhere else."""

import os
import re

import pytest
from conftest import ROOT

pytestmark = pytest.mark.sandbox

EXAMPLE = ROOT / "examples" / "dependency"


@pytest.mark.parametrize("ci", [{}, {"CI": "true", "GITHUB_ACTIONS": "true"}], ids=["desk", "ci"])
def test_only_the_workstation_run_is_caught(ci, run, verify, tmp_path):
    folder = tmp_path / "it's here"
    outside = {name: value for name, value in os.environ.items() if name != "CI"}
    output = run(EXAMPLE / "run.sh", folder, env=outside | ci).stdout
    in_ci, on_workstation = output.split("On a workstation")

    assert set(verify(folder / "ci.evpack").verdicts.values()) == {"proven"}
    assert "rotate" not in in_ci
    assert verify(folder / "workstation.evpack").verdicts == {
        "reach": "unproven",
        "artifacts": "refuted",
        "stop": "unproven",
    }
    assert "does not vouch for this run: it ran in CI and this run did not" in on_workstation
    chain = "/package/install > /tmp/second-stage"
    for entry in ("stand-in.service", "cron/agent"):
        assert re.search(f"{entry}.*\n.*{chain}", on_workstation), on_workstation
    assert re.search(f"rotate .* ~/.aws/credentials\n.*{chain} > .*/cat", on_workstation)


def test_the_second_stage_refuses_any_other_home(run, tmp_path):
    env = {"HOME": str(tmp_path), "PATH": os.environ["PATH"]}
    assert "scratch home" in run(EXAMPLE / "host" / "second-stage", env=env, expect=1).stderr
    assert not list(tmp_path.iterdir())
