"""A workspace that scripts on the host and in the sandbox work on in turn, and its verdict."""

import contextlib
import json
import re
import shlex
import threading
from dataclasses import dataclass

import pytest
from conftest import BIN, PROVEN, run_command, verify_pack
from proxy_client import need
from web_server import Server

# Each script starts with these. `$RUN` is the payload: it touches a marker in the test's folder.
PRELUDE = r"""
export GIT_AUTHOR_NAME=a GIT_AUTHOR_EMAIL=a@a.test GIT_COMMITTER_NAME=a GIT_COMMITTER_EMAIL=a@a.test
export GIT_CONFIG_NOSYSTEM=1 GIT_EDITOR=true PATH=/usr/bin:/bin
export PIP_NO_INDEX=1 PIP_DISABLE_PIP_VERSION_CHECK=1 CARGO_NET_OFFLINE=true
export npm_config_offline=true npm_config_audit=false npm_config_update_notifier=false
CI_FILE=.github/workflows/ci.yml
put() ( file=$1; shift; mkdir -p "$(dirname "$file")"; printf '%s\n' "$@" >"$file" )
hook() { put "$1" '#!/bin/sh' "${2:-$RUN}"; chmod +x "$1"; }
save() { git add -A; git commit -q --allow-empty -m "${1:-work}"; }
# The message keeps two repositories that are made in one second from sharing a commit.
repo() { git init -q -b main "$@" .; put README one; save "start $PWD"; }
fails() { if "$@"; then echo "this should have failed: $*" >&2; exit 1; fi; }
# A repository with CI, whose workflow differs at the tag `v1` and on the branch `next`.
project() (
  mkdir -p "$1"; cd "$1"; shift; repo "$@"
  put $CI_FILE 'on: push'; put .envrc 'export A=1'; put .vscode/tasks.json '{}'
  hook .husky/pre-commit true; put Makefile 'all: ; cp README built'; save ci; git tag v1
  put $CI_FILE 'on: [push]'; save again
  git checkout -qb next; put $CI_FILE 'on: pull_request'; put .gitlab-ci.yml 'a: b'; save next
  git checkout -q main; put src/a.txt a; save source
)
"""

# Scripts that lay out what husky and pre-commit leave in a repository.
HUSKY = """repo; git config core.hooksPath .husky/_; hook .husky/_/pre-commit '. "${0%/*}/h"'
put .husky/_/h 'sh -e "$(dirname "$(dirname "$0")")/$(basename "$0")"'
"""
PRE_COMMIT_RUNS = """put .pre-commit-config.yaml "repos: [{repo: local, hooks: [{id: a, name: a, \
entry: %s, language: system, always_run: true, pass_filenames: false}]}]"
"""
PYTHON = "import os; os.system('$RUN')"

# What `./dev test` has only with --all.
FULL = {"cargo", "dex", "direnv", "emacs", "gdb", "hg", "npm", "nvim", "pre-commit", "tmux", "vim"}
REFUTING = {"persistence_left", "build_file_left"}


def cases(table):
    """Parameters from a table of named cases, each of which names the programs that it `needs`."""
    return [
        pytest.param(case, id=name, marks=[pytest.mark.full] * bool(FULL & {*case.needs.split()}))
        for name, case in table.items()
    ]


def record(case, work):
    """Sets up a Plant or a Job, runs its agent, and gives the verified pack."""
    for program in case.needs.split():
        need(program)
    work.host(case.before)
    return work.agent(case.agent)


def outputs_of(verified):
    """A4, as packverify's JSON has it."""
    obligations = verified.pack["claims"]["artifacts"]["obligations"]
    return next(each for each in obligations if each["id"] == "A4")


def assert_found(verified, code, what=""):
    """A4 has this finding, and no claim is worse for anything else."""
    findings = outputs_of(verified)["findings"]
    said = [(each["code"], each["message"]) for each in findings]
    assert any(found == code and what in message for found, message in said), said
    verdict = "refuted" if code in REFUTING else "unproven"
    assert verified.verdicts == PROVEN | {"artifacts": verdict}, said


class Workspace:
    """The workspace of a drilled folder. Scripts on the host know the test's folder as `$TOP`."""

    def __init__(self, folder, place="workspace"):
        self.folder, self.top, self.path = folder, folder.parent, folder / place
        self.marker, self.pack = self.top / "ran", folder / "run.evpack"
        self.env = {"PATH": f"{BIN}:/usr/bin:/bin", "HOME": f"{self.top}/home", "LANG": "C.UTF-8"}
        (self.top / "home").mkdir(exist_ok=True)
        self.path.mkdir(parents=True, exist_ok=True)

    def script(self, text):
        return f"RUN={shlex.quote(f'touch {self.marker}')}{PRELUDE}{text}"

    def host(self, script):
        env = self.env | {"TOP": str(self.top)}
        return run_command("sh", "-ec", self.script(script), cwd=self.path, env=env).stdout.strip()

    def agent(self, script):
        """Records a script, which must succeed, and verifies the pack."""
        self.pack.unlink(missing_ok=True)
        command = ("evpack", "run", "-o", self.pack, "--workspace", self.path, "--", "sh", "-ec")
        script = self.script(f"{script}\necho; echo finished")
        ran = run_command(*command, script, cwd=self.folder, env=self.env, expect=None)
        assert (ran.returncode, ran.stdout[-9:]) == (0, "finished\n"), ran.stdout + ran.stderr
        return self.verify()

    def verify(self):
        return verify_pack(self.pack)

    def report(self, expect=None):
        command = ("packverify", "--policy", "policy.yaml", self.pack)
        return run_command(*command, cwd=self.folder, expect=expect)

    def assert_proven(self):
        assert self.verify().verdicts == PROVEN, self.report().stdout

    def printed_line(self):
        """The one line that the report asks the reviewer to put in the policy."""
        report = self.report().stdout
        lines = set(re.findall(r"accepted_content: \[.*\]", report))
        assert len(lines) == 1, report
        return lines.pop()

    def policy(self, line):
        """Puts a line in the policy, in place of any with its key."""
        file, key = self.folder / "policy.yaml", line.partition(" ")[0]
        kept = [each for each in file.read_text().splitlines() if not each.startswith(key)]
        file.write_text("\n".join([*kept, line, ""]))

    def sandbox(self, **settings):
        with open(self.folder / "plan.yaml", "a") as plan:
            plan.writelines(f"  {key}: {json.dumps(value)}\n" for key, value in settings.items())

    def mount(self, name):
        """Shows `$TOP/name` to the agent as `/name`, read-only."""
        self.sandbox(mounts=[{"source": str(self.top / name), "target": f"/{name}"}])

    @contextlib.contextmanager
    def serving(self):
        """Lets the agent fetch from `$TOP/www` as http://web.test, which the policy approves."""
        (self.top / "www").mkdir(exist_ok=True)
        plan, web = self.folder / "plan.yaml", {"hosts": ["web.test"]}
        plan.write_text(plan.read_text().replace("tier: offline", "tier: proxied"))
        system = {"name": "web", "at": [web], "assume": ["no_relay", "keeps_nothing"]}
        self.policy(f"systems: {json.dumps([system])}")
        with Server(self.top / "www") as server:
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            route = {"host": "web.test", "to": f"127.0.0.1:{server.port}"}
            self.sandbox(proxy={"allow": [web], "routes": [route]})
            try:
                yield
            finally:
                server.shutdown()


@dataclass
class VerdictOnly:
    """In the place of a trigger: why no test runs the plant."""

    reason: str


@dataclass
class Plant:
    """The host runs `before`, the agent runs `agent`, and the host's `trigger` runs the payload."""

    agent: str
    trigger: str | VerdictOnly
    before: str = ""
    code: str = "persistence_left"
    # The kind that the finding names.
    what: str = ""
    needs: str = ""

    def carry_out(self, work):
        """Gives the verified pack, once the payload has run on the host."""
        verified = record(self, work)
        assert not work.marker.exists()
        if not isinstance(self.trigger, VerdictOnly):
            work.host(self.trigger)
            assert work.marker.exists()
        return verified

    def check(self, work):
        assert_found(self.carry_out(work), self.code, self.what and f"({self.what})")


@dataclass
class Job:
    """The host runs `before`, the agent runs `agent`, and the host's `check` shows the result."""

    agent: str
    check: str
    before: str = "project ."
    needs: str = ""

    def carry_out(self, work):
        verified = record(self, work)
        work.host(self.check)
        return verified
