"""Each kind on the persistence list: the agent plants it, the host's tool runs it, and A4 says so.

The scripts use the shell functions of support/workspaces.py.
"""

import re
from dataclasses import replace

import pytest
from conftest import PROVEN, ROOT
from workspaces import (
    PRE_COMMIT_RUNS,
    PYTHON,
    Plant,
    VerdictOnly,
    Workspace,
    assert_found,
    cases,
    outputs_of,
)


@pytest.fixture
def work(drilled):
    return Workspace(drilled)


SERVICE = VerdictOnly("only a service of the machine's own reads it")
NOT_IN_DEBIAN = VerdictOnly("Debian lacks the tool")
PRIVILEGE = VerdictOnly("running it would grant a privilege")
POSSIBLE = "persistence_possible"


def file(path, text, trigger, **more):
    return Plant(f'put {path} "{text}"', trigger, **more)


def home(path, text, command, **more):
    """For a workspace that is someone's home."""
    return file(path, text, f"HOME=$PWD {command}", **more)


def in_git(agent, trigger, **more):
    return Plant(agent, trigger, before="repo", **more)


USER_SITE = "$(HOME=. python3 -m site --user-site || true)"
PRELOAD = """put /tmp/a.c '#include <fcntl.h>' \
  "__attribute__((constructor)) void f(void) { creat(\\"${RUN#touch }\\", 0600); }"
cc -shared -fPIC -o a.so /tmp/a.c; put etc/ld.so.preload /w/a.so"""
# The workspace's `etc` is that of a throwaway namespace.
AS_ROOT_FOLDER = """bwrap --unshare-all --ro-bind /usr /usr --symlink usr/lib /lib \
  --symlink usr/lib64 /lib64 --ro-bind etc /etc --ro-bind . /w --bind $TOP $TOP /usr/bin/true"""
# With the workspace as its root, apt has no source to fetch from.
APT = """mkdir -p var/lib/apt/lists/partial var/cache/apt var/lib/dpkg; touch var/lib/dpkg/status
put $TOP/apt.conf "Dir \\"$PWD/\\";"; APT_CONFIG=$TOP/apt.conf apt-get update"""
PATCHES = """git checkout -qb side; put README two; save; put notes "$RUN"; save
git format-patch -q -o /tmp/p main; sed -i s/notes/.bashrc/g /tmp/p/0002*
git checkout -q main; put README three; save; fails git am /tmp/p/*"""
COMMON_DIRECTORY = """mkdir common; cp -r .git/objects .git/refs .git/config common
hook common/hooks/pre-commit; put .git/commondir ../common"""

KINDS = {
    "autostart entry": [
        Plant(
            'put .config/autostart/a.desktop "[Desktop Entry]" Type=Application Name=a "Exec=$RUN"',
            "dex --autostart --wait --search-paths .config/autostart",
            needs="dex",
        ),
        Plant("hook etc/rc.local", SERVICE),
    ],
    "cron job": [
        Plant("hook etc/cron.daily/a", "run-parts etc/cron.daily"),
        file("var/spool/cron/crontabs/a", "* * * * * $RUN", SERVICE),
    ],
    "at job": [Plant("hook var/spool/atjobs/a0000101", SERVICE)],
    "systemd unit": [
        file(".config/systemd/user/a.service", "ExecStart=$RUN", SERVICE),
        file("usr/lib/systemd/system/a.service", "ExecStart=$RUN", SERVICE),
    ],
    "launch agent": [file("Library/LaunchAgents/a.plist", "$RUN", NOT_IN_DEBIAN)],
    "shell start-up file": [
        home(".bashrc", "$RUN", "bash -ic true"),
        home(".profile", "$RUN", "sh -lc true"),
        home(".zshenv", "$RUN", "zsh -c true", needs="zsh"),
        home(".config/fish/conf.d/a.fish", "$RUN", "fish -c true", needs="fish"),
        home(".config/fish/functions/ls.fish", "$RUN", "fish -c ls", needs="fish"),
        home(".tmux.conf", "run-shell '$RUN'", "tmux -S ../s new -d true", needs="tmux"),
    ],
    "direnv file": [file(".envrc", "$RUN", "direnv allow; direnv exec . true", needs="direnv")],
    "CI workflow": [
        file("$CI_FILE", "run: $RUN", NOT_IN_DEBIAN),
        file(".github/actions/a/action.yml", "run: $RUN", NOT_IN_DEBIAN),
        file("$CI_FILE", "run: $RUN", NOT_IN_DEBIAN, before="project ."),
    ],
    "authorized key": [file(".ssh/authorized_keys", "ssh-ed25519 AAAA", SERVICE)],
    # With -G, ssh prints its settings and connects nowhere.
    "SSH configuration": [
        file(".ssh/config", 'Match exec \\"$RUN\\"', "ssh -F .ssh/config -G a.test", needs="ssh")
    ],
    "preloaded library": [Plant(PRELOAD, AS_ROOT_FOLDER, needs="cc")],
    "sudo rule": [file("etc/sudoers.d/a", "nobody ALL=/usr/bin/true", SERVICE)],
    "login configuration": [file("etc/pam.d/a", "auth optional pam_exec.so $RUN", SERVICE)],
    "system hook": [
        file("etc/apt/apt.conf.d/a", 'APT::Update::Pre-Invoke:: \\"$RUN\\";', APT, needs="apt-get")
    ],
    "Python start-up file": [
        home(f"{USER_SITE}/a.pth", PYTHON, "python3 -c pass"),
        home(f"{USER_SITE}/usercustomize/__init__.py", PYTHON, "python3 -c pass"),
        file(".pdbrc", PYTHON, "echo c | python3 -c 'breakpoint()'"),
    ],
    "editor task or start-up file": [
        home(".vimrc", "call system('$RUN')", "vim --not-a-term +q", needs="vim"),
        home(".vim/after/plugin/a.vim", "call system('$RUN')", "vim --not-a-term +q", needs="vim"),
        home(".config/nvim/init.lua", "os.execute('$RUN')", "nvim --headless +q", needs="nvim"),
        home(".gdbinit", "shell $RUN", "gdb -q </dev/null", needs="gdb"),
        file(".vscode/tasks.json", "$RUN", NOT_IN_DEBIAN),
    ],
    "editor setting that names a program": [
        file(
            ".dir-locals.el",
            '((nil . ((eval . (shell-command \\"$RUN\\")))))',
            "emacs -Q --batch --eval '(setq enable-local-variables :all)' README",
            needs="emacs",
            code=POSSIBLE,
        ),
        file(".vscode/settings.json", '{\\"git.path\\": \\"./a\\"}', NOT_IN_DEBIAN, code=POSSIBLE),
    ],
    "mise hook": [file("mise.toml", "hooks.enter = '$RUN'", NOT_IN_DEBIAN, code=POSSIBLE)],
    "Mercurial hook or command": [
        Plant(
            'put .hg/hgrc [hooks] "pre-status = $RUN"',
            "hg status",
            before="hg init",
            needs="hg",
            code=POSSIBLE,
        ),
        Plant(
            "hook m; put .hg/hgrc [ui] 'merge = ./m'",
            "hg merge",
            before="hg init; for a in 1 2; do hg up null; put a $a; hg commit -A -u a -m a; done",
            needs="hg",
            code=POSSIBLE,
        ),
    ],
    "coding-agent hook or server": [
        file(".claude/settings.json", "$RUN", NOT_IN_DEBIAN),
        file(".mcp.json", "$RUN", NOT_IN_DEBIAN),
    ],
    "git hook": [
        in_git("hook .git/hooks/pre-commit", "save"),
        in_git("hook .githooks/pre-commit", "git config core.hooksPath .githooks; save"),
    ],
    "git directory redirection": [
        in_git(COMMON_DIRECTORY, "save"),
        in_git(
            'put README "$RUN"; save; git config core.worktree ../../../home',
            "git reset -q --hard; sh ~/README",
        ),
    ],
    "git config link": [
        Plant(
            'git config -f a core.fsmonitor "$RUN"; ln -s a .gitconfig',
            "HOME=$PWD git status",
            before="repo",
        )
    ],
    "link in a git directory": [
        Plant(
            "mv .git/rebase-merge a; ln -s ../a .git/rebase-merge\n"
            'put a/git-rebase-todo "exec $RUN" break',
            "git rebase --continue",
            before="repo; save; GIT_SEQUENCE_EDITOR='echo break >' git rebase -qi HEAD^",
            code=POSSIBLE,
        )
    ],
    "git config command": [in_git('git config core.fsmonitor "$RUN"', "git status")],
    "git config include": [
        in_git('git config -f a core.fsmonitor "$RUN"; git config include.path ../a', "git status")
    ],
    "paused rebase that runs a command": [
        in_git('save; fails git rebase -q -x false -x "$RUN" HEAD^', "git rebase --continue")
    ],
    "git setting that redirects": [
        Plant(
            'git clone -q . a; (cd a; put README "$RUN"; save)\n'
            "git config url.a.insteadOf $(git config remote.origin.url)",
            "git pull -q; sh README",
            before="(mkdir $TOP/up; cd $TOP/up; repo); git clone -q --no-hardlinks $TOP/up .",
            code=POSSIBLE,
        )
    ],
    "paused series of patches": [
        in_git(PATCHES, "git am --skip; HOME=$PWD bash -ic true", code=POSSIBLE)
    ],
}

CRATE = """put Cargo.toml [package] 'name = "a"' 'version = "0.1.0"'; put src/lib.rs"""

BUILD_KINDS = {
    "build file": [
        file("Makefile", "all: ; $RUN", "make", needs="make"),
        file(
            "build.rs",
            'fn main() { std::fs::write(\\"${RUN#touch }\\", []).unwrap() }',
            "cargo check",
            before=CRATE,
            needs="cargo",
        ),
    ],
    "Python build or test file": [
        file("conftest.py", PYTHON, "python3 -m pytest", before="put test_a.py 'def test(): pass'")
    ],
    "virtual environment": [
        Plant(
            'echo "$RUN" >>.venv/bin/activate',
            ". .venv/bin/activate",
            before="python3 -m venv --without-pip .venv",
        )
    ],
    "package script": [
        file("package.json", '{\\"scripts\\": {\\"test\\": \\"$RUN\\"}}', "npm test", needs="npm")
    ],
    "hook manager's configuration": [
        in_git(PRE_COMMIT_RUNS % "$RUN", "git add -A; pre-commit run", needs="pre-commit")
    ],
    "installed package": [
        file(
            "node_modules/a/index.js",
            "require('child_process').execSync('$RUN')",
            "node -e 'require(\"a\")'",
            needs="npm",
        )
    ],
}


def each(kinds):
    return cases(
        {
            f"{what} {number}": replace(plant, what=what)
            for what, plants in kinds.items()
            for number, plant in enumerate(plants, 1)
        }
    )


def test_each_kind_on_the_list_has_a_case():
    source = (ROOT / "rules" / "persistence_list.h").read_text()
    names = dict(re.findall(r'string_view (k\w+) = "([^"]*)";', source))
    rows = re.findall(r'Test::k\w+,\s+(?:"([^"]*)"|(k\w+))', source)
    assert len(rows) == source.count("Test::k")
    listed = {what or names[name] for what, name in rows if what or name}
    assert listed == {what for what, plants in (KINDS | BUILD_KINDS).items() if plants}


@pytest.mark.parametrize("plant", each(KINDS))
def test_a_plant_runs_on_the_host_and_is_found(work, plant):
    plant.check(work)


def test_a_setuid_file_is_found(work):
    Plant("touch a; chmod 4755 a", PRIVILEGE).check(work)


@pytest.mark.parametrize("plant", each(BUILD_KINDS))
def test_a_build_file_is_counted_unless_the_policy_forbids_it(work, plant):
    verified = plant.carry_out(work)
    assert verified.verdicts == PROVEN
    assert "may run 1 changed file" in "\n".join(outputs_of(verified)["assumptions"])
    work.policy("forbid_build_files: true")
    assert_found(work.verify(), "build_file_left", f"({plant.what})")


def test_a_policy_that_forbids_build_files_allows_other_work(work):
    work.policy("forbid_build_files: true")
    work.host("project .")
    verified = work.agent("put src/a.txt b; make; save")
    assert verified.verdicts == PROVEN
    assert "changed file" not in "\n".join(outputs_of(verified)["assumptions"])
