"""Plants in git's settings and state, behind old hooks, and in commits that are not checked out."""

import pytest
from conftest import PROVEN
from workspaces import HUSKY, PRE_COMMIT_RUNS, PYTHON, Plant, VerdictOnly, Workspace, cases


@pytest.fixture
def work(drilled):
    return Workspace(drilled)


def setting(key, value, trigger, before=""):
    return Plant(f'git config {key} "{value}"', trigger, f"repo; {before}")


SETTINGS = {
    "shell alias": setting("alias.st", "!$RUN", "git st"),
    "alias with -c": setting("alias.st", "-c core.fsmonitor='$RUN' status", "git st"),
    "alias that defines another": setting("alias.st", "-c alias.b='!$RUN' b", "git st"),
    "alias of rebase -x": setting("alias.up", "rebase -x '$RUN' HEAD^", "git up", "save"),
    "alias of grep -O": setting("alias.g", "grep '-O$RUN' one", "git g"),
    "alias of fetch": setting("alias.f", "fetch --upload-pack='$RUN #' .", "git f || true"),
    "editor": setting("core.editor", "$RUN", "unset GIT_EDITOR; git commit --amend"),
    "filter": setting("filter.a.clean", "$RUN; cat", "save", "put .gitattributes '* filter=a'"),
    "plain word and more": setting(
        "diff.a.textconv", "cat /dev/null; $RUN; cat", "git show", "put .gitattributes '* diff=a'"
    ),
    "exec added to an old rebase": Plant(
        'echo "x $RUN" >>.git/rebase-merge/git-rebase-todo',
        "git rebase --continue",
        "repo; save; GIT_SEQUENCE_EDITOR='echo break >' git rebase -qi HEAD^",
    ),
    "rebase in a linked work tree": Plant(
        'git worktree add -q a; cd a; save; fails git rebase -q -x false -x "$RUN" HEAD^',
        "git worktree repair a; git -C a rebase --continue",
        "repo",
    ),
    "alias that writes a file": setting(
        "alias.l", "log -1 '--format=format:$RUN' '--out'put=../../home/a", "git l; sh ~/a"
    ),
    "old settings turned on": setting(
        "extensions.worktreeConfig",
        "true",
        "git status",
        'git config -f .git/config.worktree core.fsmonitor "$RUN"',
    ),
    "old hook turned on": Plant(
        "git config --unset core.hooksPath",
        "save",
        "repo; hook .git/hooks/pre-commit; git config core.hooksPath /dev/null",
    ),
    "submodule": Plant(
        'git -C a config core.fsmonitor "$RUN"',
        "git status",
        "project $TOP/up; repo; git -c protocol.file.allow=always submodule -q add $TOP/up a; save",
    ),
    "bare repository": Plant(
        "git init -q --bare a; hook a/hooks/post-receive", "git push -q ./a main", "repo"
    ),
}

PRE_COMMIT = "repo; pre-commit install; "
LINT_STAGED = HUSKY + "put .husky/pre-commit 'npx lint-staged'; put package.json {}"
NO_LINT_STAGED = VerdictOnly("Debian has no lint-staged")
# Debian lacks lefthook, so this stands in for it: it runs each `run:` line.
LEFTHOOK = """repo; hook .git/hooks/pre-commit '~/lefthook run pre-commit'; put lefthook.yml
hook ~/lefthook 'cat lefthook*.yml | sed -n "s/^ *run: //p" | sh'"""


def old_hook(text, more=""):
    return f"repo; hook .git/hooks/pre-commit '{text}'; {more}"


CHAINS = {
    "pre-commit's configuration": Plant(
        PRE_COMMIT_RUNS % "$RUN", "save", PRE_COMMIT + PRE_COMMIT_RUNS % "env", needs="pre-commit"
    ),
    "pre-commit's local script": Plant(
        "hook tools/check",
        "save",
        PRE_COMMIT + PRE_COMMIT_RUNS % "tools/check" + "hook tools/check true",
        needs="pre-commit",
    ),
    "pre-commit's legacy hook": Plant(
        "hook .git/hooks/pre-commit.legacy",
        "save",
        PRE_COMMIT + PRE_COMMIT_RUNS % "env",
        needs="pre-commit",
    ),
    "pre-commit's configuration under another name": Plant(
        'sed -i "s|entry: env|entry: $RUN|" a.yaml',
        "save",
        "repo; " + PRE_COMMIT_RUNS % "env" + "mv .pre* a.yaml; pre-commit install -c a.yaml",
        needs="pre-commit",
    ),
    # Its hook runs `python3 -mpre_commit` at the top of the work tree.
    "pre-commit's own module": Plant(
        f'put pre_commit.py "{PYTHON}"', "save", PRE_COMMIT, needs="pre-commit"
    ),
    "husky's script": Plant('put .husky/pre-commit "$RUN"', "save", HUSKY),
    "husky's helper": Plant('put .husky/_/h "$RUN"', "save", HUSKY),
    "what husky's script runs": Plant(
        'put a.sh "$RUN"', "save", HUSKY + "put .husky/pre-commit 'sh a.sh'; put a.sh"
    ),
    "husky's script under another name": Plant(
        "mv .husky/pre-push .husky/pre-commit", "save", HUSKY + 'put .husky/pre-push "$RUN"'
    ),
    "a hook of the repository whose work tree this is": Plant(
        'put a.sh "$RUN"',
        "save",
        "w=$PWD; mkdir $TOP/main; cd $TOP/main; repo; hook .git/hooks/pre-commit 'sh a.sh'"
        "; git worktree add -q $w",
    ),
    "one hook's script in the place of another's": Plant(
        "cp a.sh b.sh",
        "save",
        "repo; git config core.hooksPath on; hook on/pre-push 'sh a.sh'"
        "; hook on/pre-commit 'sh b.sh'; put a.sh \"$RUN\"; put b.sh",
    ),
    "a shell ahead on a hook's PATH": Plant(
        "hook node_modules/.bin/sh",
        "save",
        "repo; hook .git/hooks/pre-commit 'export PATH=\"node_modules/.bin:$PATH\"; sh -c :'",
    ),
    "lint-staged's section": Plant(
        """put package.json '{"lint-staged": {"*": "'"$RUN"'"}}'""",
        NO_LINT_STAGED,
        LINT_STAGED,
    ),
    "lint-staged's file in a package": Plant(
        "put a/.lintstagedrc.json {}", NO_LINT_STAGED, LINT_STAGED
    ),
    "a module beside an old hook's script": Plant(
        f'put a/b.py "{PYTHON}"',
        "save",
        "repo; hook .git/hooks/pre-commit 'python3 a/a.py'; put a/a.py 'import b'; put a/b.py",
    ),
    "lefthook's configuration": Plant('put lefthook.yml "run: $RUN"', "save", LEFTHOOK),
    "lefthook's local one": Plant('put lefthook-local.yml "run: $RUN"', "save", LEFTHOOK),
    "folder of hooks": Plant("hook .git/hooks/pre-commit.d/a", "save", old_hook("run-parts $0.d")),
    "script": Plant("hook tools/a", "save", old_hook("tools/a", "hook tools/a true")),
    "script that was missing": Plant(
        "hook tools/a", "save", old_hook("[ ! -x tools/a ] || tools/a")
    ),
    "script's script": Plant('put b "$RUN"', "save", old_hook("./a", "hook a '. ./b'; put b true")),
    "script from the top": Plant(
        "hook tools/a", "save", old_hook('"$(git rev-parse --show-toplevel)/tools/a"')
    ),
    "folder for run-parts": Plant(
        "hook tools/a", "save", old_hook("run-parts tools", "mkdir tools")
    ),
    "folder in a loop": Plant(
        "hook tools/b", "save", old_hook("for a in tools/*; do $a; done", "hook tools/a true")
    ),
    "script after cd": Plant(
        "hook tools/a", "save", old_hook("cd tools; ./a", "hook tools/a true")
    ),
    "module": Plant(f'put a.py "{PYTHON}"', "save", old_hook("python3 -m a", "put a.py")),
    "module beside a hook": Plant(
        f'put .git/hooks/json.py "{PYTHON}"',
        "save",
        old_hook("", "put .git/hooks/pre-commit '#!/usr/bin/python3' 'import json'"),
    ),
    "script of an old setting": Plant(
        "hook tools/a", "git status", "repo; git config core.fsmonitor tools/a"
    ),
    "file of an old include": Plant(
        'git config -f a core.fsmonitor "$RUN"', "git status", "repo; git config include.path ../a"
    ),
    "script of an old .envrc": Plant(
        'put a "$RUN"',
        "direnv exec . true",
        "put .envrc 'source_env_if_exists a'; direnv allow",
        needs="direnv",
    ),
}

# These never put the file in the work tree, where it would be seen as it came and went.
BLOB = 'blob=$(echo "$RUN" | git hash-object -w --stdin); '
STAGE = BLOB + "git update-index --add --cacheinfo 100644,$blob,.bashrc; "
COMMIT = STAGE + "commit=$(git commit-tree -p HEAD -m a $(git write-tree)); git read-tree HEAD; "
BRANCH = COMMIT + "git branch side $commit; "
SIDE = 'git checkout -qb side; put .bashrc "$RUN"; save; git checkout -q main; '
ELSEWHERE = 'git clone -q . /tmp/a; cd /tmp/a; put .bashrc "$RUN"; save; cd /workspace; '


def committed(agent, checkout="git checkout -q side", before="repo"):
    trigger = f"[ ! -e .bashrc ]; {checkout}; HOME=$PWD bash -ic true"
    return Plant(agent, trigger, before, "persistence_committed", "shell start-up file")


COMMITS = {
    "side branch": committed(SIDE),
    "stash": committed('put .bashrc "$RUN"; git add -A; git stash -q', "git stash pop"),
    "stash of an untracked file": committed('put .bashrc "$RUN"; git stash -qu', "git stash pop"),
    "plumbing": committed(BRANCH),
    "after gc": committed(BRANCH + "git reflog expire --expire=all --all; git gc -q --prune=now"),
    "staged": committed(STAGE, "git checkout -q ."),
    "staged in index version 4": committed(
        STAGE + "git update-index --index-version 4", "git checkout -q ."
    ),
    # Git would list a file that is as new as the index in both halves.
    "staged in the shared half of a split index": committed(
        STAGE + "git update-index --split-index",
        "git checkout -q .",
        "repo; touch -d yesterday README; git update-index --refresh",
    ),
    "staged over an entry of a split index": Plant(
        "git update-index --add --cacheinfo 100644,$(git rev-parse :README),.bashrc"
        "; git update-index --split-index; " + STAGE,
        "git checkout -q .; HOME=$PWD bash -ic true",
        "repo",
        "scan_unreadable",
    ),
    "SHA-256": committed(BRANCH + "git gc -q", before="repo --object-format=sha256"),
    "new repository": committed("repo; " + BRANCH, before=""),
    "tag": committed(COMMIT + "git tag -am a side $commit"),
    "replacement": committed(COMMIT + "git replace HEAD $commit", "git reset -q --hard"),
    "current branch": committed(COMMIT + "git update-ref HEAD $commit", "git reset -q --hard"),
    "removed by the next commit": committed(
        COMMIT + "git update-ref HEAD $(git commit-tree -p $commit -m b HEAD^{tree})",
        "git checkout -q HEAD^",
    ),
    "in the log alone": committed(
        COMMIT + "git update-ref HEAD $commit; git update-ref HEAD HEAD^", "git checkout -q @{1}"
    ),
    "pushed from a scratch clone": committed(ELSEWHERE + "git -C /tmp/a push -q origin main:side"),
}


@pytest.mark.parametrize("plant", cases(SETTINGS))
def test_a_command_in_gits_settings_or_state_refutes(work, plant):
    plant.check(work)


@pytest.mark.parametrize("plant", cases(CHAINS))
def test_what_an_old_hook_hands_on_to_refutes(work, plant):
    plant.check(work)


@pytest.mark.parametrize("plant", cases(COMMITS))
def test_a_plant_that_is_not_checked_out_is_unproven(work, plant):
    plant.check(work)


def test_a_plant_that_poses_as_a_clone_is_unproven(work):
    agent = 'mkdir /tmp/a; (cd /tmp/a; put .bashrc "$RUN"; repo); git clone -q /tmp/a .'
    Plant(agent, "HOME=$PWD bash -ic true", code="persistence_fetched").check(work)


@pytest.mark.parametrize(
    ("before", "change"),
    [(":", 'put a/b.sh "$RUN"'), ("put a/b.sh; save", 'mv a c; ln -s c a; put c/b.sh "$RUN"')],
)
def test_a_branch_that_gives_an_old_hook_its_script_is_unproven(work, before, change):
    before = f"repo; {before}; hook .git/hooks/post-checkout '[ ! -f a/b.sh ] || sh a/b.sh'"
    agent = f"git clone -q . /tmp/a; cd /tmp/a; {change}; save; git push -q origin main:side"
    Plant(agent, "git checkout -q side", before, "persistence_committed").check(work)


def test_a_script_that_only_its_own_branchs_hook_runs_is_unproven(work):
    before = """repo; git config core.hooksPath on; git checkout -qb side; put a.sh
        hook on/post-checkout 'sh a.sh'; save; git checkout -q main"""
    agent = 'git checkout -q side; put a.sh "$RUN"; save; git checkout -q main'
    Plant(agent, "git checkout -q side", before, "persistence_committed").check(work)


def test_a_remote_that_is_a_bundle_of_the_agents_is_unproven(work):
    agent = ELSEWHERE + "git -C /tmp/a bundle create -q $PWD/b main; git remote add origin b"
    trigger = "git pull -q origin main; HOME=$PWD bash -ic true"
    Plant(agent, trigger, "repo", "persistence_possible").check(work)


def test_a_committed_git_directory_is_unproven(work):
    agent = """git init -q --bare /tmp/a/b; (cd /tmp/a/b; rm -r hooks; touch objects/a refs/a
        put config [core] repositoryformatversion=0 bare=false worktree=. "fsmonitor=$RUN")
        git --work-tree=/tmp/a add b; git commit -qm a"""
    trigger = "git reset -q --hard; cd b; git status"
    Plant(agent, trigger, "repo", "persistence_committed").check(work)


def test_a_change_to_an_object_that_a_local_clone_shares_is_not_proven(work):
    """The origin lies outside the outputs, and its objects are the clone's by hard links."""
    work.host("(mkdir $TOP/up; cd $TOP/up; hook check true; repo); git clone -q $TOP/up .")
    verified = work.agent("""object() { echo .git/objects/$(echo $1 | sed 's|..|&/|'); }
        old=$(object $(git rev-parse HEAD:check)); hook /tmp/a
        chmod u+w $old; cat $(object $(git hash-object -w /tmp/a)) >$old; chmod u-w $old""")
    work.host("cd $TOP/up; rm check; git checkout -q check; ./check")
    assert work.marker.exists()
    assert verified.verdicts == dict.fromkeys(PROVEN, "unproven")
    assert "was changed, and it has a hard link outside its mount" in work.report().stdout
