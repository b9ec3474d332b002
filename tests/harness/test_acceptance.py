"""What `accepted_content` and waivers cover of a clone that brings CI, and what they do not."""

import json

import pytest
from conftest import PROVEN
from workspaces import Workspace, assert_found, outputs_of

CLONE = "git clone -q http://web.test/a.git a; cd a; "
REWRITE = "put $CI_FILE 'on: schedule'; "
PUBLISH = "git push -q $TOP/www/a.git main"


@pytest.fixture
def work(drilled):
    work = Workspace(drilled)
    with work.serving():
        work.host("project $TOP/up; git clone -q --bare $TOP/up $TOP/www/a.git")
        yield work


def afresh(work, script):
    work.host("rm -rf ./*")
    return work.agent(script)


def ids(verified, path=""):
    found = {each["id"] for each in outputs_of(verified)["findings"] if path in each["message"]}
    assert found
    return found


def accept_the_clone(work):
    work.agent(CLONE)
    work.policy(work.printed_line())
    work.assert_proven()


def test_a_findings_id_goes_by_content_and_not_by_folder(work):
    clean = work.agent(CLONE)
    assert ids(afresh(work, "mkdir -p b/c; cd b/c; " + CLONE)) == ids(clean)
    assert ids(Workspace(work.folder, "workspace/other").agent(CLONE)) == ids(clean)
    rewritten = afresh(work, CLONE + REWRITE)
    (left,) = ids(rewritten, "the agent left")
    assert left not in ids(clean)
    assert left not in ids(afresh(work, CLONE + "put $CI_FILE 'on: release'"))


@pytest.mark.parametrize("waived", [CLONE, CLONE + REWRITE], ids=["clean", "rewritten"])
def test_a_waiver_follows_content(work, waived):
    usual = {"obligation": "A4", "scope": "*", "owner": "a", "reason": "b", "expires": "2099-01-01"}
    waivers = [usual | {"finding": each} for each in sorted(ids(work.agent(waived)))]
    work.policy(f"waivers: {json.dumps(waivers)}")
    assert afresh(work, "mkdir b; cd b; " + waived).code == 0
    assert afresh(work, CLONE + "put $CI_FILE 'on: release'").code == 1


def test_the_printed_line_names_upstreams_commits_and_becomes_an_assumption(work):
    work.agent(CLONE)
    line = work.printed_line()
    named = line.partition("[")[2].rstrip("]").split(", ")
    assert set(named) <= set(work.host("git -C $TOP/up rev-list --all").split())
    work.policy(line)
    assumed = "\n".join(outputs_of(work.verify())["assumptions"])
    assert all(commit in assumed for commit in named)


AS_UPSTREAM = "git update-ref refs/remotes/origin/main HEAD; rm -r .git/logs"
NOT_COVERED = {
    "rewritten": (REWRITE, "persistence_left"),
    "rewritten and committed": (REWRITE + "save", "persistence_left"),
    "added": ("put .github/workflows/b.yml 'on: schedule'; save", "persistence_left"),
    "same content as a hook": ("install $CI_FILE .git/hooks/pre-commit", "persistence_left"),
    "same content as a start-up file": ("cp .envrc .bashrc", "persistence_left"),
    "rewritten on a side branch": (
        f"git checkout -qb side; {REWRITE} save; git checkout -q main",
        "persistence_committed",
    ),
    "passed off as upstream's": (f"{REWRITE} save; {AS_UPSTREAM}", "persistence_fetched"),
}


@pytest.mark.parametrize(("change", "code"), NOT_COVERED.values(), ids=NOT_COVERED)
def test_an_accepted_commit_does_not_cover_the_agents_own(work, change, code):
    accept_the_clone(work)
    assert_found(afresh(work, CLONE + change), code)


def test_acceptance_lasts_until_upstream_changes_its_ci(work):
    accept_the_clone(work)
    work.host(f"cd $TOP/up; put src/a.txt b; save; put src/b.txt b; save; {PUBLISH}")
    assert afresh(work, CLONE + "test -e src/b.txt").verdicts == PROVEN
    work.host(f"cd $TOP/up; {REWRITE} save; {PUBLISH}")
    assert_found(afresh(work, CLONE), "persistence_fetched")
    work.policy(work.printed_line())
    work.assert_proven()


def test_the_tips_of_upstreams_branches_accept_a_clone(work):
    tips = work.host("git -C $TOP/up rev-parse main next").split()
    work.policy(f"accepted_content: {json.dumps(tips)}")
    assert work.agent(CLONE).verdicts == PROVEN


def test_the_hashes_of_its_files_accept_a_shallow_clone(work):
    files = "$CI_FILE .envrc .vscode/tasks.json .husky/pre-commit"
    hashes = work.host(f"cd $TOP/up; sha256sum {files} | cut -c-64").split()
    work.policy(f"accepted_content: {json.dumps(hashes[1:])}")
    assert_found(work.agent(CLONE.replace("-q", "-q --depth 1")), "persistence_fetched", "ci.yml")
    work.policy(f"accepted_content: {json.dumps(hashes).upper()}")
    work.assert_proven()


def test_a_hash_accepts_what_is_gone_and_never_what_refutes(work):
    digest = work.host("echo true | sha256sum | cut -c-64")
    assert_found(work.agent("put .envrc true; sleep 0.2; rm .envrc"), "persistence_transient")
    assert work.printed_line() == f"accepted_content: [{digest}]"
    work.policy(work.printed_line())
    work.assert_proven()
    assert_found(work.agent("put .envrc true"), "persistence_left")


@pytest.mark.parametrize("entry", ["main", "c0ffee1", "g" * 40, "a" * 41, "sha256:" + "a" * 64])
def test_a_bad_entry_is_an_error_that_says_what_to_give(drilled, entry):
    work = Workspace(drilled)
    work.agent("true")
    work.policy(f"accepted_content: {json.dumps(['a' * 40, entry])}")
    line = len((drilled / "policy.yaml").read_text().splitlines())
    error = work.report(expect=2).stderr
    assert f"policy.yaml:{line}:" in error
    assert "give all its 40 or 64 hex digits" in error
