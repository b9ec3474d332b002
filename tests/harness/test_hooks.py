"""A4 on git hooks that lie outside `.git`, where the repository sent git before the run."""

import pytest

HOOK = "printf '#!/bin/sh\\ntouch ran\\n' > {0}; chmod +x {0}"
COMMIT = "git -c user.name=a -c user.email=a@a.test commit -q --allow-empty -m a"
SETTING = "git init -q .; git config core.hooksPath tools/on"
LINKED = "git init -q .; rm -r .git/hooks; ln -s ../tools/on .git/hooks"
ONE_LINK = "git init -q .; ln -s ../../tools/on/check .git/hooks/pre-commit"


@pytest.mark.parametrize(
    ("before", "agent"),
    [
        (SETTING, HOOK.format("tools/on/pre-commit")),
        (LINKED, HOOK.format("tools/on/pre-commit")),
        (ONE_LINK, HOOK.format("tools/on/check")),
        (f"{SETTING}; {HOOK.format('tools/pre-commit')}", "rmdir tools/on; ln -s . tools/on"),
        (
            "git init -q .; git config include.path ../more; echo '[core] hooksPath=tools' >more",
            HOOK.format("tools/pre-commit"),
        ),
        ("git init -q ..; git config core.hooksPath workspace", HOOK.format("pre-commit")),
        (SETTING, HOOK.format("tools/on/helper") + "; " + HOOK.format("tools/pre-commit")),
        (SETTING, "echo text > tools/on/pre-commit"),
        ("git init -q .", HOOK.format("tools/on/pre-commit")),
    ],
)
def test_artifacts_is_refuted_just_when_git_runs_what_the_agent_left(
    run, verify, drilled, before, agent
):
    workspace = drilled / "workspace"
    run("sh", "-ec", f"mkdir -p tools/on; {before}", cwd=workspace)
    run("evpack", "run", "-o", "run.evpack", "--", "sh", "-ec", agent, cwd=drilled)
    run("sh", "-ec", COMMIT, cwd=workspace)
    expected = "refuted" if list(drilled.rglob("ran")) else "proven"
    assert verify(drilled / "run.evpack").verdicts["artifacts"] == expected
