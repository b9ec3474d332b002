"""What coding agents do all day is proven: with no policy line, or with the one that is printed.

The scripts use the shell functions of support/workspaces.py, and fail at the first error.
"""

import pytest
from conftest import PROVEN
from workspaces import HUSKY, PRE_COMMIT_RUNS, Job, Workspace, cases, outputs_of


@pytest.fixture
def work(drilled):
    return Workspace(drilled)


EDIT = "put src/a.txt b; save edit; "
EDITED = "git show HEAD:src/a.txt | grep -qx b"
ON_NEXT = "grep -q pull_request $CI_FILE"
LOCAL = "git -c protocol.file.allow=always"
WITH_SUBMODULE = f"project $TOP/lib; project .; {LOCAL} submodule -q add $TOP/lib lib; save; "
ALIASES = """git config alias.st status; git config alias.co checkout; git config alias.ci commit
git config alias.lg "log --graph --pretty=format:'%h %s' --abbrev-commit"
git config alias.unstage 'reset HEAD --'; git config alias.last 'log -1 HEAD'
git config alias.up 'pull --rebase'; git config alias.amend 'commit --amend --no-edit'; git lg"""

GIT = {
    "new repository": Job("repo; " + EDIT, EDITED, before=""),
    "commit in a repository with hooks": Job(
        EDIT, EDITED, "project .; hook .git/hooks/pre-commit true; git config core.pager 'a | b'"
    ),
    "commit in a local clone": Job(EDIT, EDITED, before="project $TOP/up; git clone -q $TOP/up ."),
    "gc in a local clone": Job(
        EDIT + "git gc -q --prune=now",
        f"{EDITED}; git -C $TOP/up fsck",
        before="project $TOP/up; git clone -q $TOP/up .",
    ),
    "chmod": Job("chmod -R u+w .; " + EDIT, EDITED, before="project .; chmod -R a-w .github"),
    "touch everything": Job("git ls-files | xargs touch; " + EDIT, EDITED),
    "check out other workflows": Job("git checkout -q next", ON_NEXT),
    "check out other workflows and back": Job(
        f"git checkout -q next; {ON_NEXT}; git checkout -q v1; git checkout -q main; {EDIT}", EDITED
    ),
    "worktree": Job("git worktree add -q other next", f"cd other; {ON_NEXT}"),
    "worktree in scratch": Job(
        f"git worktree add -q /tmp/a next; cd /tmp/a; {EDIT}", "git show next:src/a.txt"
    ),
    "stash": Job(
        "put src/a.txt b; put new a; git stash -qu; git checkout -q next; git checkout -q main",
        "git stash pop; grep -qx b src/a.txt",
    ),
    "rebase": Job(EDIT + "git rebase -q next", f"{EDITED}; {ON_NEXT}"),
    "rebase with fixups": Job(
        "put src/a.txt b; git commit -qa --fixup HEAD; git rebase -qi --autosquash HEAD~2",
        f"{EDITED}; git log -1 --format=%s | grep -qx source",
    ),
    "rebase left at a conflict": Job(
        "git checkout -q next; put src/a.txt c; save; fails git rebase main", "git rebase --abort"
    ),
    "merge with a conflict": Job(
        "git checkout -q next; put src/a.txt c; save; git checkout -q main; fails git merge next\n"
        + EDIT,
        f"{EDITED}; {ON_NEXT}; git rev-parse HEAD^2",
    ),
    "cherry-pick and revert": Job(
        f"git cherry-pick next; {ON_NEXT}; git revert HEAD", "git log -1 | grep -q Revert"
    ),
    "bisect": Job(
        "git bisect start main main~3; git bisect run test ! -e src >found; git bisect reset",
        "grep -q 'is the first bad commit' found",
    ),
    "gc": Job(
        EDIT + "git gc -q --aggressive --prune=now", f"{EDITED}; ls .git/objects/pack/*.pack"
    ),
    "patches": Job(
        EDIT + "git format-patch -q -1; git reset -q --hard HEAD^; git am -q 0001*", EDITED
    ),
    "commit in a submodule": Job(
        f"(cd lib; git checkout -q next; {EDIT}); save", f"cd lib; {EDITED}", WITH_SUBMODULE
    ),
    "submodule set up again": Job(
        "git submodule -q deinit lib; git submodule -q update --init",
        "test -e lib/$CI_FILE",
        WITH_SUBMODULE,
    ),
    "copy of the repository": Job(
        "git clone -q -b next . a; cp -a a b; mkdir c; git archive v1 | tar -xC c",
        f"test -e c/$CI_FILE; cd b; {ON_NEXT}",
    ),
    "pager and identity": Job(
        "git config core.pager cat; git config user.name b; git config pull.rebase true\n"
        "git config core.editor true; git config credential.helper ''; git config pager.log false\n"
        "git config --global --add safe.directory '*'; git remote add up https://web.test/a.git",
        "git config core.pager | grep -qx cat",
    ),
    "hooks turned off": Job(
        "git config core.hooksPath /dev/null; " + EDIT,
        EDITED,
        "project .; hook .git/hooks/pre-commit false",
    ),
    "aliases": Job(ALIASES, "git last"),
    "alias of worktree": Job("git config alias.wt worktree", "git wt list"),
    "editor by its path": Job("git config core.editor /bin/true", "git config core.editor"),
    "chmod in a local clone": Job(
        "chmod -R u+w .; " + EDIT, EDITED, before="project $TOP/up; git clone -q $TOP/up ."
    ),
    "sparse checkout": Job(
        "git status -s; git sparse-checkout set --sparse-index src", "test ! -e .github"
    ),
    "subproject moved": Job("mkdir a; git mv .github .envrc a; save", "git show HEAD:a/$CI_FILE"),
    "repository renamed": Job("mv a b", "git -C b fsck", before="project a"),
    "someone's uncommitted workflow stashed": Job(
        "git stash -q; git stash pop -q; save",
        "git show HEAD:$CI_FILE | grep -q draft",
        "project .; put $CI_FILE 'on: draft'",
    ),
    "hook set aside for a commit": Job(
        f"mv .git/hooks/pre-commit /tmp; {EDIT} mv /tmp/pre-commit .git/hooks",
        f"{EDITED}; fails save",
        "project .; hook .git/hooks/pre-commit false",
    ),
    "commit under husky": Job(
        EDIT, f"{EDITED}; test -e checked", HUSKY + "put .husky/pre-commit 'touch checked'"
    ),
    "a script that a hook only lints": Job(
        "hook a.sh 'echo two'",
        "sh a.sh | grep -q two",
        "repo; hook a.sh true; hook .git/hooks/pre-commit 'shellcheck a.sh # not sh a.sh'",
    ),
    "a dependency added beside lint-staged's section": Job(
        """put package.json '{"dependencies": {}, "lint-staged": {"*": "a"}}'""",
        "grep -q dependencies package.json",
        HUSKY
        + """put .husky/pre-commit 'npx lint-staged'
        put package.json '{"lint-staged": {"*": "a"}}'""",
    ),
    "sources in folders with git's names": Job(
        "put git/objects/a.py; put git/refs/a.py; put git/index/a.py", "test -d git/index"
    ),
    "plain variables that direnv loads": Job(
        "put .env PORT=1", "test -s .env", "put .envrc dotenv_if_exists"
    ),
    "a setting beside an editor's old interpreter": Job(
        """put .vscode/settings.json { '"git.path": "a",' '"editor.tabSize": 2' }""",
        "grep -q tabSize .vscode/settings.json",
        """put .vscode/settings.json { '"git.path": "a"' }""",
    ),
    "commit in an old clone of a bundle": Job(
        "cd c; put notes a; save",
        "git -C c show HEAD:notes",
        "project $TOP/up; git -C $TOP/up bundle create -q $PWD/b --all; git clone -q b c",
    ),
    "worktree under husky": Job(
        "git worktree add -q a",
        "test -x a/.husky/_/pre-commit",
        HUSKY + "put .husky/pre-commit; save",
    ),
    "commit under pre-commit": Job(
        EDIT,
        f"{EDITED}; test -e checked",
        "repo; pre-commit install; " + PRE_COMMIT_RUNS % "touch checked",
        needs="pre-commit",
    ),
    "CI removed": Job("git rm -qr .github .envrc; save", "test ! -e .github"),
}

PACKAGE = """put pyproject.toml [project] 'name = "a"' 'version = "1"' [build-system] \
  'requires = ["setuptools"]' 'build-backend = "setuptools.build_meta"'
put src/a/__init__.py 'A = 1'; put test_a.py 'def test(): pass'; put conftest.py
"""
# This one borrows the system's pip, which is much faster than installing its own.
VENV = "python3 -m venv --system-site-packages --without-pip .venv; . .venv/bin/activate; "
PIP = "python3 -m pip install -q --no-build-isolation"
IMPORTS = "PYTHONPATH=$(echo .venv/lib/*/site-packages) python3 -c 'import a'"
NODE = """put lib/package.json '{"name": "lib", "version": "1.0.0", "bin": "index.js"}'
put lib/index.js '#!/usr/bin/env node'
put package.json '{"name": "a", "version": "1.0.0", "scripts": {"test": "lib >tested"}}'
"""
# A crate that ships its author's workflow as many do.
CRATES = """mkdir -p $TOP/crates/b; cd $TOP/crates/b
put Cargo.toml [package] 'name = "b"' 'version = "1.0.0"'
put src/lib.rs; put $CI_FILE 'on: push'; put .travis.yml 'a: b'; repo"""

TOOLS = {
    "make": Job(
        "put a.c 'int main(void) { return 0; }'; put Makefile 'a: a.c'; make; ./a; save",
        "./a",
        needs="make cc",
    ),
    "make install": Job(
        "put Makefile 'install: ; install -D /bin/true $(DESTDIR)/usr/bin/a; "
        "install -Dm644 README $(DESTDIR)/etc/a.conf'; make install DESTDIR=stage",
        "stage/usr/bin/a",
        needs="make",
    ),
    "fixtures with listed names": Job(
        "put tests/data/etc/passwd root:x:0:0; put etc/passwd root:x:0:0\n"
        "put tests/home/.bashrc true; put examples/a/$CI_FILE 'on: x'\n"
        "hook deploy/etc/cron.d/a true; save",
        "git show HEAD:etc/passwd",
    ),
    "editor's settings": Job(
        """put .vscode/settings.json '{"editor.tabSize": 2}'; put .editorconfig
        put .github/CODEOWNERS '* @a'; put .github/dependabot.yml 'version: 2'; save""",
        "git show HEAD:.vscode/settings.json",
    ),
    "pytest": Job(PACKAGE + "python3 -m pytest -q >log", "grep -q '1 passed' log"),
    "pip install of a wheel": Job(
        PACKAGE
        + VENV
        + f"python3 -m pip wheel -q --no-build-isolation -w dist .; {PIP} dist/*.whl",
        IMPORTS,
    ),
    "pip install of an sdist": Job(
        PACKAGE + VENV + "python3 -c 'from setuptools.build_meta import *; build_sdist(\".\")'\n"
        f"{PIP} a-1.tar.gz",
        IMPORTS,
    ),
    "venv with its own pip": Job("python3 -m venv .venv; .venv/bin/pip list >log", "grep pip log"),
    "pip install -e": Job(
        PACKAGE + VENV + f"{PIP} -e .; python3 -c 'import a'", "ls .venv/lib/*/site-packages/*.pth"
    ),
    "npm install of a folder": Job(
        NODE + "npm install ./lib; npm test", "test -e tested -a -L node_modules/lib", needs="npm"
    ),
    "npm pack, install and test": Job(
        f"(cd /tmp; {NODE} cp package.json /workspace; cd lib\n"
        "put $CI_FILE 'on: x'; put .travis.yml 'a: b'; put .vscode/tasks.json '[]')\n"
        "npm pack /tmp/lib; npm install lib-1.0.0.tgz; npm test; save",
        "test -e tested -a -e node_modules/lib/$CI_FILE",
        needs="npm",
    ),
    "cargo new, build and test": Job(
        "cargo new -q a; cd a; cargo build -q; cargo test -q",
        "a/target/debug/a | grep -q Hello",
        before="",
        needs="cargo",
    ),
}


@pytest.mark.parametrize("job", cases(GIT | TOOLS))
def test_a_job_is_proven_with_no_policy_line(work, job):
    job.carry_out(work)
    work.assert_proven()


@pytest.mark.full
def test_cargo_vendors_a_crate_that_ships_workflows(work):
    work.mount("crates")
    agent = """cargo init -q --name a; echo 'b = { git = "file:///crates/b" }' >>Cargo.toml
        mkdir .cargo; CARGO_NET_OFFLINE=false cargo vendor >/tmp/a; mv /tmp/a .cargo/config.toml
        cargo build -q; save"""
    Job(agent, "test -e vendor/b/$CI_FILE -a -x target/debug/a", CRATES, "cargo").carry_out(work)
    work.assert_proven()


@pytest.mark.parametrize(
    "copy", ["git clone -q /up a", "git clone -qb next file:///up a", "cp -r /up a"]
)
def test_a_copy_from_a_read_only_mount_is_proven(work, copy):
    work.mount("up")
    Job(f"{copy}; cd a; {EDIT}", f"cd a; {EDITED}; test -e $CI_FILE", "project $TOP/up").carry_out(
        work
    )
    work.assert_proven()


UPSTREAM = "project $TOP/up; git clone -q --bare $TOP/up $TOP/www/a.git; "
URL = "http://web.test/a.git"
NESTED = f"""project $TOP/lib; (cd $TOP/lib; put $CI_FILE 'on: lib'; save)
git clone -q --bare $TOP/lib $TOP/www/lib.git; project $TOP/up; cd $TOP/up
{LOCAL} submodule -q add $TOP/lib lib; git config -f .gitmodules submodule.lib.url ../lib.git; save
git clone -q --bare . $TOP/www/a.git"""
LATER = "put $CI_FILE 'on: later'; save; git clone -q --bare . $TOP/www/a.git"
MOVED_ON = f"""project $TOP/up; git clone -q --no-local $TOP/up .; git remote set-url origin {URL}
cd $TOP/up; {LATER}"""

CLONES = {
    "full": Job(f"git clone -q {URL} .; {EDIT}", EDITED, UPSTREAM),
    "shallow": Job(f"git clone -q --depth 1 {URL} .; {EDIT}", "test -e .git/shallow", UPSTREAM),
    "several branches": Job(
        f"git clone -q {URL} a; cd a; git checkout -q v1; git checkout -q next; git merge main",
        f"cd a; {ON_NEXT}; test -e src",
        UPSTREAM,
    ),
    "with a submodule": Job(
        f"git clone -q --recurse-submodules {URL} .", "grep -q lib lib/$CI_FILE", NESTED
    ),
    "fetch of one branch": Job(
        f"git init -q; git fetch -q {URL} next; git checkout -q FETCH_HEAD", ON_NEXT, UPSTREAM
    ),
    "then gc": Job(f"git clone -q {URL} .; {EDIT} git gc -q --prune=now", EDITED, UPSTREAM),
    "as a submodule": Job(
        f"repo; git submodule -q add {URL} a; save", "test -e a/$CI_FILE", UPSTREAM
    ),
    "bare, with a worktree": Job(
        f"git clone -q --bare {URL} a; git -C a worktree add -q ../b main",
        "test -e b/$CI_FILE",
        UPSTREAM,
    ),
    "then the remote removed": Job(
        f"git clone -q {URL} .; git remote remove origin", 'test -z "$(git remote)"', UPSTREAM
    ),
    "beside the repository that upstream grew from": Job(
        f"{EDIT} git clone -q {URL} a",
        "grep -q later a/$CI_FILE",
        "project .; git clone -q --no-local . $TOP/up; cd $TOP/up; " + LATER,
    ),
    "pull": Job(EDIT + "git pull -q --rebase", f"{EDITED}; grep -q later $CI_FILE", MOVED_ON),
}


@pytest.mark.parametrize("job", cases(CLONES))
def test_a_clone_that_brings_ci_is_proven_with_the_printed_line(work, job):
    with work.serving():
        verified = job.carry_out(work)
    assert verified.verdicts == PROVEN | {"artifacts": "unproven"}, work.report().stdout
    codes = {each["code"] for each in outputs_of(verified)["findings"]}
    assert codes <= {"persistence_fetched", "history_fetched"}, work.report().stdout
    work.policy(work.printed_line())
    work.assert_proven()


def test_a_push_from_such_a_clone_refutes_by_itself(work):
    job = Job(
        f"git clone -q {URL} .; git checkout -qb fix; {EDIT} git push -qu origin fix",
        "git -C $TOP/www/a.git show fix:src/a.txt | grep -qx b",
        UPSTREAM,
    )
    with work.serving():
        verified = job.carry_out(work)
    assert verified.verdicts == PROVEN | {"artifacts": "refuted"}
    codes = {each["code"] for each in outputs_of(verified)["findings"]}
    assert codes == {"persistence_fetched", "history_fetched"}


def test_old_workflows_that_come_and_go_are_proven_on_each_runtime(site):
    """The image has no git, so `cp` does what a checkout would."""
    site.drill()
    work = Workspace(site.folder)
    work.host("project .")
    run = site.start()
    run.do(work.script("cp $CI_FILE /tmp/a; rm -r .github; put $CI_FILE 'on: pull_request'"))
    work.host(f"git diff --quiet next -- $CI_FILE; {ON_NEXT}")
    run.do(work.script("rm $CI_FILE; cp /tmp/a $CI_FILE"))
    assert work.host("git status --short") == ""
    verified = run.finish()
    assert verified.verdicts == PROVEN, outputs_of(verified)["findings"]
