"""What the tests of archives share. They work in a folder made by `evpack init`."""

import hashlib
import json
import os
import shutil
from pathlib import Path

import pytest
from conftest import run_command

SOURCE = {"source": {"id": 1, "name": "test", "vantage": "outside"}}
ENDING = [{"source_end": {"dropped": 0}}, {"seal": {}}]


def archive(verb, *arguments, folder="arc", **options):
    return run_command("evpack", "archive", verb, folder, *arguments, **options)


def add(*packs, **options):
    """Returns the ids."""
    return [line.split()[2] for line in archive("add", *packs, **options).stdout.splitlines()]


def audit(*arguments, **options):
    return archive("audit", "--policy", "policy.yaml", *arguments, **options)


def audited(*arguments, **options):
    return json.loads(audit("--format", "json", *arguments, **options).stdout)


def errors(*arguments, **options):
    return [pack["error"] for pack in audited(*arguments, **options)["packs"] if "error" in pack]


def entries(**options):
    """Each as its index, kind and id."""
    lines = map(str.split, archive("list", **options).stdout.splitlines())
    return [(int(index), kind, pack_id) for index, _, kind, pack_id, _ in lines]


def record(path, lines, *arguments, **options):
    text = "".join(json.dumps(line) + "\n" for line in lines)
    run_command("evpack", "record", "-o", path, *arguments, input=text, **options)
    return Path(path)


def stream(path, *lines):
    """A sealed stream that belongs to no run, and so fails no audit."""
    return record(path, [SOURCE, *lines, *ENDING], "--standalone")


def preloaded(source, folder):
    """The environment of a command in which these C functions stand in for the C library's."""
    run_command("cc", "-shared", "-fPIC", "-o", folder / "shim.so", "-x", "c", "-", input=source)
    return os.environ | {"LD_PRELOAD": str(folder / "shim.so")}


def sha256(path):
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def entry_file(index):
    return Path(f"arc/ledger/000/{index // 1000:03}/{index % 1000:03}")


def pointer_file(pack_id):
    return Path(f"arc/index/{pack_id[:2]}/{pack_id}")


def object_file(pack_id):
    (found,) = Path("arc/objects").glob(f"*/{pack_id}*")
    return found


def contents(folder="arc"):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def records(pack):
    return [json.loads(line) for line in run_command("evpack", "cat", pack).stdout.splitlines()]


@pytest.fixture(scope="module")
def recorded(sandbox, tmp_path_factory):
    hook = "mkdir -p r/.git/hooks && cp /bin/true r/.git/hooks/pre-push"
    folder = tmp_path_factory.mktemp("audit")
    run_command("evpack", "init", folder)
    run_command("evpack", "drill", cwd=folder)
    (folder / "packs").mkdir()
    for name in "ab":
        run_command("evpack", "run", "-o", f"packs/{name}.evpack", "--", "true", cwd=folder)
    run_command("evpack", "run", "-o", "hook.evpack", "--", "sh", "-c", hook, cwd=folder)
    return folder


@pytest.fixture
def runs(recorded, tmp_path, monkeypatch):
    """Works beside real runs: two good ones in `packs`, and the refuted `hook.evpack`."""
    shutil.copytree(recorded, tmp_path / "eval")
    monkeypatch.chdir(tmp_path / "eval")
