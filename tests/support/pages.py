"""Runs the commands on a page of the manual, by the rules in project/test_docs.py."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
from dataclasses import dataclass

import pytest
from conftest import BIN, ROOT, require_sandbox
from witnesses import litewitness_folder

BLOCK = re.compile(r"^( *)```(\S*)[^\n]*\n(.*?)^\1```$", re.M | re.S)
PROMPT = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.M)
NEEDS_SANDBOX = re.compile(r"evpack (run|drill)|\./dev demo|examples/\S+\.sh")
SQUID = "/usr/sbin/squid"
LITEWITNESS = "litewitness -name"
NOT_RUN = {"bash", "shell", "zsh", "shell-session", "sh-session"}

# The real ./dev with each verb's body replaced, so that it still judges the arguments.
VERB_BODY = re.compile(r"^(verb_(\w+)\(\) \{\n).*?^\}", re.M | re.S)
STAND_INS = {"demo": "examples/registry/demo.sh build/demo"}


@dataclass
class Step:
    commands: str
    # None if any output will do.
    output: str | None = None


def read_steps(page):
    for indent, language, indented in BLOCK.findall(page):
        body = re.sub(f"(?m)^{indent}", "", indented)
        assert language not in NOT_RUN, f"make this `{language}` block `sh` or `console`:\n{body}"
        if language == "sh":
            yield Step(body)
        elif language == "console":
            assert body.startswith("$ "), f"a console block starts with `$ `:\n{body}"
            for command, output in PROMPT.findall(body):
                stands_in = re.match(r"\./dev (?!demo|help)", command)
                yield Step(command, None if stands_in else output)


def matches(expected, actual):
    pattern = "".join(
        r"(?:.*\n)*" if line == "..." else ".*".join(map(re.escape, line.split("..."))) + "\n"
        for line in map(str.rstrip, expected.rstrip().splitlines())
    )
    lines = "".join(line.rstrip() + "\n" for line in actual.rstrip().splitlines())
    return re.fullmatch(pattern, lines) is not None


def copy_repository(target):
    def generated(folder, names):
        at_root = folder == str(ROOT)
        return [name for name in names if at_root and re.match(r"\.git$|build|\..*cache", name)]

    shutil.copytree(ROOT, target, ignore=generated)
    (target / "build").mkdir()
    (target / "build" / "bin").symlink_to(BIN)
    dev = target / "dev"
    dev.write_text(
        VERB_BODY.sub(lambda m: f"{m[1]}{STAND_INS.get(m[2], ':')}\n}}", dev.read_text())
    )


def run_script(script, folder, within=()):
    shell = subprocess.Popen(
        [*within, "bash", script], cwd=folder, stdin=subprocess.DEVNULL, start_new_session=True
    )
    try:
        shell.wait(timeout=300)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)


def run_page(page, scratch, within=()):
    """`within` is the start of the command that runs the page's shell."""
    steps = list(read_steps(page))
    if any(NEEDS_SANDBOX.search(step.commands) for step in steps):
        require_sandbox()
    if SQUID in page and not shutil.which(SQUID):
        pytest.skip("Squid is not installed")
    script = ["set -o pipefail; last_code=0"]
    if LITEWITNESS in page:
        script.append(f"export no_proxy=127.0.0.1 PATH='{litewitness_folder()}':$PATH")
    for number, step in enumerate(steps):
        start = "set +e; (exit $last_code)" if step.output else "set -e"
        log = f"'{scratch}/{number}'"
        script += [start, f"{{ {step.commands}\n}} >{log}.out 2>&1", "last_code=$?"]
        script += [f"echo $last_code >{log}.code"]
    (scratch / "page.sh").write_text("\n".join(script))
    copy_repository(scratch / "evpack")
    run_script(scratch / "page.sh", scratch / "evpack", within)

    for number, step in enumerate(steps):
        out, code = scratch / f"{number}.out", scratch / f"{number}.code"
        actual = out.read_text() if out.exists() else ""
        succeeded = code.exists() and (step.output or code.read_text() == "0\n")
        assert succeeded, f"this failed:\n{step.commands}\n{actual}"
        assert step.output is None or matches(step.output, actual), (
            f"{step.commands}\nprinted:\n{actual}\nbut the page says:\n{step.output}"
        )
