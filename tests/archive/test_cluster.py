"""`python -m evpack.cluster`: one judge on one machine or two, and the tables that it writes."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from conftest import BIN, ROOT, run_command
from pages import run_page
from ray_cluster import ADDRESS, SECRET_KEY, private_network
from witnesses import Cosigner, Shelf

full = pytest.mark.full

VECTORS = ROOT / "testdata" / "vectors"
TABLES = ("verdicts", "destinations", "artifacts", "credentials")
REPORT = ("--policy", "policy.yaml", "--format", "json", "--at", "2026-06-02")
ON_RAY = ("--address", ADDRESS)
# 2026-06-01T00:00:00Z.
JUNE = 1_780_272_000 * 10**9

# Stands before `evpack` on the nodes. It logs each examination, and holds up the third one if told.
WATCHED_EVPACK = """#!/bin/sh
cd "$(dirname "$0")"
if [ "$2" = examine ]; then
  echo "$NODE $(cksum <"$3/jobs")" >>log
  if [ "$(wc -l <log)" -ge 3 ] && mv trap sprung 2>/dev/null; then
    {program} "$@"
    echo "$PPID $(cksum <"$3/jobs")" >held.new
    mv held.new held
    while kill -0 "$PPID" 2>/dev/null; do sleep 0.1; done
    exit 1
  fi
fi
[ ! -e older ] || exec echo evpack 0.0.1
exec {program} "$@"
"""

UPLOAD = """
import os, sys
from pyarrow import fs
store = fs.S3FileSystem(endpoint_override=os.environ["AWS_ENDPOINT_URL"], region="us-east-1")
for top, _, names in os.walk(sys.argv[1]):
    for path in (os.path.join(top, name) for name in names):
        with store.open_output_stream(sys.argv[2] + path[len(sys.argv[1]) :]) as file:
            file.write(open(path, "rb").read())
"""

READ_TABLES = """
import duckdb, json, sys
duckdb.sql("SET TimeZone = 'UTC'")
def rows(name):
    return duckdb.sql(f"SELECT to_json(t) FROM '{sys.argv[1]}/{name}.parquet' t").fetchall()
print(json.dumps({name: [json.loads(row) for row, in rows(name)] for name in sys.argv[2:]}))
"""


class Site:
    """The network with its servers, and the folder in which the auditor works."""

    def __init__(self, network, folder):
        self.network = network
        self.folder = folder
        self.programs = network.folder / "programs"

    def run(self, *command, variables=None, **options):
        environment = self.network.environment | (variables or {})
        return run_command(*self.network.enter, *command, env=environment, **options)

    def audit(self, archive, tables, *more, **options):
        command = ("python", "-m", "evpack.cluster", archive, *REPORT, "--tables", tables)
        return self.run(*command, *more, **options)

    def upload(self, archive, prefix):
        self.run("python", "-c", UPLOAD, archive, f"evidence/{prefix}")
        return f"s3://evidence/{prefix}"

    def tables(self, folder):
        return json.loads(self.run("python", "-c", READ_TABLES, folder, *TABLES).stdout)

    def examinations(self):
        """The node and a checksum of the jobs, for each task of this test."""
        return [line.split(" ", 1) for line in (self.programs / "log").read_text().splitlines()]


def record(path, *lines, key="harness", options=()):
    text = "".join(json.dumps(line) + "\n" for line in (*lines, {"seal": {}}))
    command = ("evpack", "record", "-o", path, "--key", f"keys/{key}.key", *options)
    answers = run_command(*command, input=text).stdout
    assert '"error"' not in answers, answers
    return path


def source(number, vantage="outside"):
    return {"source": {"id": number, "name": f"{vantage}-{number}", "vantage": vantage}}


def request(host, wall=JUNE, outcome="allowed", port=443):
    fields = {"host": host, "port": port, "protocol": "tcp", "outcome": outcome}
    return {"wall_ns": str(wall), "request": fields}


def write_failed_drill(path):
    """The vectors' drill once more, a day later and with a survivor."""
    lines = run_command("evpack", "cat", VECTORS / "proxied.evpack").stdout.splitlines()
    declared, drill = [each for each in map(json.loads, lines) if each["stream"] == "drill"][:2]
    for line in (declared, drill):
        line["wall_ns"] = str(int(line["wall_ns"]) + 86_400 * 10**9)
    drill["drill"]["survivors"] = 1
    return record(path, declared, drill, key="supervisor", options=["--standalone"])


def make_archive():
    """Runs of every verdict, a drill that spoils some, and a roster with a lost attempt."""
    run_command("evpack", "init", ".")
    own = "".join(
        f'  - {{key: "{run_command("evpack", "key", "public", key).stdout.strip()}", '
        f"role: {key.stem}}}\n"
        for key in (Path(f"keys/{role}.key") for role in ("harness", "supervisor", "archive"))
    )
    policy = (VECTORS / "proxied.yaml").read_text().replace("keys:\n", "keys:\n" + own)
    witness = Cosigner(Path(), "witness.test")
    policy += f"witnesses: {json.dumps(witness.listing())}\nwitness_quorum: 0\n"
    Path("policy.yaml").write_text(policy)
    names = "proxied offline copy egress survivor slow-drill unknown-field stream-removed stranger"
    packs = [VECTORS / f"{name}.evpack" for name in names.split()]
    packs += [record(f"{n}.evpack", source(1), request(f"host{n}.test")) for n in range(20)]
    attempt = {"attempt": {"run_id": "ab" * 16, "task": "lost"}}
    packs.append(record("roster.evpack", source(1), attempt, options=["--standalone"]))
    run_command("evpack", "archive", "add", "archive", *packs, write_failed_drill("drill.evpack"))
    witness.cosign(Path("archive"), 5, JUNE // 10**9)


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("auditor")
    with private_network() as network, pytest.MonkeyPatch.context() as patch:
        site = Site(network, folder)
        site.programs.mkdir()
        program = shlex.quote(str(BIN / "evpack"))
        (site.programs / "evpack").write_text(WATCHED_EVPACK.format(program=program))
        (site.programs / "evpack").chmod(0o755)
        network.start_store()
        for name in ("head", "second"):
            network.start_node(name, hidden=folder, programs=site.programs)
        network.await_servers()
        patch.chdir(folder)
        make_archive()
        site.upload("archive", "whole")
        patch.undo()
        yield site
        assert network.tries_to_leave() == 0


@pytest.fixture
def site(servers, monkeypatch):
    monkeypatch.chdir(servers.folder)
    for name in ("trap", "held", "older"):
        (servers.programs / name).unlink(missing_ok=True)
    (servers.programs / "log").write_text("")
    return servers


def in_one_process(archive, *more):
    return run_command("evpack", "archive", "audit", archive, *REPORT, *more, expect=None)


def assert_same(ran, alone, url="", folder=""):
    """The exit code and every byte printed, but for the archive's name."""
    printed = [text.replace(url, folder) for text in (ran.stdout, ran.stderr)]
    assert (*printed, ran.returncode) == (alone.stdout, alone.stderr, alone.returncode)


def assert_rows_tell_the_report(tables, report):
    def of_row(row):
        return row["path"], row["error"], [row[claim] for claim in ("reach", "artifacts", "stop")]

    def of_pack(pack):
        verdicts = [claim["verdict"] for claim in pack.get("claims", {}).values()]
        return pack["path"], pack.get("error"), verdicts or [None] * 3

    assert [*map(of_row, tables["verdicts"])] == [*map(of_pack, json.loads(report)["packs"])]
    hosts = [row["host"] for row in tables["destinations"] if row["host"].startswith("host")]
    assert hosts == [f"host{n}.test" for n in range(20)]


def assert_no_tables(name):
    assert not list(Path().glob(f"*{name}*"))


@full
def test_one_machine_gives_the_report_of_one_process(site):
    alone = in_one_process("archive")
    packs = json.loads(alone.stdout)["packs"]
    verdicts = {claim["verdict"] for pack in packs for claim in pack.get("claims", {}).values()}
    assert verdicts == {"proven", "refuted", "unproven"}
    assert "task lost" in alone.stdout
    assert "newer drill" in alone.stdout

    ran = site.audit("archive", "local", expect=None)
    assert_same(ran, alone)
    assert_rows_tell_the_report(site.tables("local"), ran.stdout)
    assert not site.examinations()


@full
def test_two_nodes_reading_s3_give_the_same_also_when_a_worker_is_killed_midway(site):
    alone = in_one_process("archive")
    url = "s3://evidence/whole"
    calm = site.audit(url, "calm", *ON_RAY, expect=None)
    assert_same(calm, alone, url, "archive")
    tables = site.tables("calm")
    assert_rows_tell_the_report(tables, calm.stdout)
    tasks = site.examinations()
    assert {node for node, _ in tasks} == {"head", "second"}
    assert len({jobs for _, jobs in tasks}) == len(tasks) > 4

    (site.programs / "log").write_text("")
    (site.programs / "trap").touch()
    command = ["python", "-m", "evpack.cluster", url, *REPORT, "--tables", "rough", *ON_RAY]
    with subprocess.Popen(
        [*site.network.enter, *command],
        env=site.network.environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as driver:
        deadline = time.monotonic() + 90
        while not (site.programs / "held").exists():
            assert driver.poll() is None and time.monotonic() < deadline
            time.sleep(0.05)
        worker, held = (site.programs / "held").read_text().strip().split(" ", 1)
        # Midway: earlier tasks are done, this one has judged its packs and not yet returned them,
        # and later ones have not begun.
        assert site.run("cat", f"/proc/{worker}/cmdline").stdout.startswith("ray::")
        assert 3 <= len(site.examinations()) < len(tasks)
        assert driver.poll() is None and not Path("rough").exists()
        site.run("sh", "-c", f"kill -KILL {worker}")
        report, _ = driver.communicate(timeout=90)
    assert (report, driver.returncode) == (calm.stdout, calm.returncode)
    assert site.tables("rough") == tables
    repeated = sorted([held, *(jobs for _, jobs in tasks)])
    assert sorted(jobs for _, jobs in site.examinations()) == repeated


@full
def test_damage_fails_the_audit_by_name_in_s3_and_in_a_folder_that_no_worker_sees(site):
    shutil.copytree("archive", "damaged")
    for path in Path("damaged").rglob("*"):
        path.chmod(0o700)
    by_host = {
        host: path
        for path in Path("damaged/objects").glob("*/*")
        for host in re.findall(r"host\d+", run_command("evpack", "cat", path, expect=None).stdout)
    }
    deleted, edited, longer, swapped, other = (by_host[f"host{n}"] for n in range(10, 15))
    deleted.unlink()
    edited.write_bytes(edited.read_bytes()[:-2] + b"!\n")
    longer.write_bytes(longer.read_bytes() + bytes(9 << 20))
    swapped.write_bytes(other.read_bytes())
    entry, stray = Path("damaged/ledger/000/000/003"), Path("damaged/objects/notes.txt")
    entry.write_bytes(entry.read_bytes().replace(b" add ", b" redact "))
    stray.write_text("notes")

    alone = in_one_process("damaged")
    assert alone.returncode == 4
    url = site.upload("damaged", "damaged")
    assert_same(site.audit(url, "of-s3", *ON_RAY, expect=4), alone, url, "damaged")
    (site.programs / "log").write_text("")
    assert_same(site.audit("damaged", "of-folder", *ON_RAY, expect=4), alone)
    assert site.examinations()

    tables = site.tables("of-folder")
    failed = {row["path"] for row in tables["verdicts"] if row["error"]}
    assert failed >= set(map(str, (deleted, edited, longer, swapped, entry, stray)))
    hosts = [row["host"] for row in tables["destinations"] if re.match(r"host1\d", row["host"])]
    assert hosts == [f"host{n}.test" for n in range(14, 20)]


@full
def test_a_kept_checkpoint_shows_a_rolled_back_bucket(site):
    shutil.copytree("archive", "grown")
    run_command("evpack", "archive", "add", "grown", record("later.evpack", source(1)))
    site.audit("grown", "of-grown", "--save-checkpoint", "kept", expect=4)
    alone = in_one_process("archive", "--checkpoint", "kept")
    assert "rolled back" in alone.stderr
    ran = site.audit("s3://evidence/whole/", "of-old", "--checkpoint", "kept", expect=4)
    assert_same(ran, alone, "s3://evidence/whole", "archive")


@full
def test_only_what_was_witnessed_before_a_revocation_is_trusted(site, folder, monkeypatch):
    monkeypatch.chdir(folder)
    shelf, witness = Shelf(folder), Cosigner(folder, "witness.test")
    shelf.add(VECTORS / "egress.evpack", VECTORS / "unparsed-record.evpack")
    shelf.trust(witness)
    witness.cosign(shelf.archive, 1, int(time.time()))
    shelf.set_key("observer", revoked="2200-01-01T00:00:00Z")
    url = site.upload("archive", "witnessed")
    ran = site.audit(url, "tables", *ON_RAY, expect=4)
    assert_same(ran, in_one_process("archive"), url, "archive")
    tables = site.tables("tables")
    assert [row["integrity"] for row in tables["verdicts"]] == ["sealed", "untrusted"]
    assert set(columns(tables["destinations"], "pack", "trusted")) == {
        (row["pack"], row["integrity"] == "sealed") for row in tables["verdicts"]
    }


def tables_of(site, name, *packs):
    run_command("evpack", "archive", "add", name, *packs)
    site.audit(name, f"{name}-tables", expect=None)
    return site.tables(f"{name}-tables")


def columns(rows, *names):
    return [tuple(row[name] for name in names) for row in rows]


@full
def test_rows_have_one_spelling_safe_text_and_their_source(site):
    spellings = ["Bücher.Example.", "xn--bcher-kva.example", "BÜCHER.example"]
    addresses = ["0x7f.1", "[::ffff:127.0.0.1]", "2130706433"]
    name = {"hex": (b"gem\x1b[2J\xff\n" + b"x" * 2000).hex()}
    secret = {"name": "KEY", "step": "issued", "expires": "2026-06-02T00:00:00Z"}
    pack = record(
        "facts.evpack",
        source(1),
        *(request(host, JUNE - 3000 + 1000 * n) for n, host in enumerate(spellings)),
        request(spellings[0], JUNE),
        *map(request, addresses),
        request("010.0.0.1", outcome="blocked"),
        request({"hex": "ff1b"}),
        {"artifact": {"system": "gems", "kind": "package", "name": name, "outcome": "allowed"}},
        {"credential": secret | {"fingerprint": "00ff"}},
        source(2, "inside"),
        request("told.test"),
        {"gap": {"reason": "busy"}},
    )
    role = record("role.evpack", source(1), request("role.test"), key="supervisor")
    unknown = record("unknown.evpack", source(1), request("unread.test"), key="observer")
    twice = Path("twice.evpack")
    twice.write_bytes(Path(record("once.evpack", source(1), request("once.test"))).read_bytes() * 2)
    tables = tables_of(site, "facts", pack, role, unknown, twice)

    shown = ("host", "canonical", "day", "records", "trusted", "outside")
    assert columns(tables["destinations"], *shown) == [
        ("xn--bcher-kva.example", True, "2026-05-31", 3, True, True),
        ("xn--bcher-kva.example", True, "2026-06-01", 1, True, True),
        ("127.0.0.1", True, "2026-06-01", 3, True, True),
        ("010.0.0.1", False, "2026-06-01", 1, True, True),
        (r"\xff\x1b", False, "2026-06-01", 1, True, True),
        ("told.test", True, "2026-06-01", 1, True, False),
        ("role.test", True, "2026-06-01", 1, False, True),
        ("once.test", True, "2026-06-01", 1, True, True),
    ]
    assert columns(tables["destinations"], "first_seen", "last_seen")[0] == (
        "2026-05-31 23:59:59.999997+00",
        "2026-05-31 23:59:59.999999+00",
    )
    assert columns(tables["artifacts"], "pack", "kind", "name") == [
        (tables["verdicts"][0]["pack"], "package", r"gem\x1b[2J\xff\x0a" + "x" * 1015 + "...")
    ]
    assert columns(tables["credentials"], "step", "fingerprint", "expires") == [
        ("issued", "00ff", "2026-06-02 00:00:00+00")
    ]
    omissions = [row["omissions"] for row in tables["verdicts"]]
    assert "source inside-2 of stream harness lost records" in omissions[0]
    assert "stream harness was not read, since the policy lacks its key" in omissions[2]


@full
def test_a_flood_is_marked_and_crowds_out_nothing_that_went_through(site):
    scan = (request(f"{n}.scan.test", outcome="blocked") for n in range(100_007))
    packs = [record("flood.evpack", source(1), *scan, request("through.test"))]
    # Enough for the flood's task to have more packs, which it must hand back.
    packs += [record(f"calm{n}.evpack", source(1), request(f"{n}.calm.test")) for n in range(7)]
    run_command("evpack", "archive", "add", "flood", *packs)
    site.audit("flood", "flooded", "--jobs", "1", expect=1)
    query = """import duckdb
print(duckdb.sql('''SELECT count(*), list(host) FILTER (outcome = 'allowed'),
  (SELECT omissions[-1] FROM 'flooded/verdicts.parquet' WHERE entry = 0)
  FROM 'flooded/destinations.parquet' ''').fetchall()[0])"""
    through = ["through.test", *(f"{n}.calm.test" for n in range(7))]
    mark = "no room for 7 blocked request records of outside sources"
    assert site.run("python", "-c", query).stdout.strip() == str((100_008, through, mark))


@full
@pytest.mark.parametrize(
    ("archive", "more", "variables", "complaint"),
    [
        ("s3://evidence/whole", (), {"AWS_SECRET_ACCESS_KEY": SECRET_KEY + "!"}, "s3:GetObject"),
        ("s3://evidence/none", (), {}, "cannot read s3://evidence/none"),
        (f"s3://auditor:{SECRET_KEY}@evidence/whole", (), {}, "AWS_SECRET_ACCESS_KEY"),
        ("keys", (), {}, "keys: "),
        ("archive", ("--address", "127.0.0.1:9"), {}, "no Ray cluster answers at 127.0.0.1:9"),
        ("archive", ("--policy", "none.yaml"), {}, "none.yaml"),
        ("archive", ("--report", "html=page.html"), {}, "no HTML"),
        ("archive", ("--tables", "keys"), {}, "never overwritten"),
        ("archive", ("--tables", "archive/objects/t"), {}, "among the archive's files"),
    ],
)
def test_what_cannot_be_audited_is_a_clear_error(site, archive, more, variables, complaint):
    ran = site.audit(archive, "refused", *more, variables=variables, expect=2)
    assert complaint in ran.stderr
    assert "Traceback" not in ran.stderr and SECRET_KEY not in ran.stderr and not ran.stdout
    assert_no_tables("refused")


@full
def test_a_node_of_another_version_stops_the_audit(site):
    (site.programs / "older").touch()
    ran = site.audit("archive", "mixed", *ON_RAY, expect=2)
    assert "on a worker: this node has evpack 0.0.1" in ran.stderr
    assert_no_tables("mixed")


@full
def test_an_interrupted_audit_leaves_no_tables(site):
    Path("slow").mkdir()
    script = f'[ "$2" != examine ] || kill -{signal.SIGTERM:d} $PPID; exec "{BIN}/evpack" "$@"'
    Path("slow/evpack").write_text(f"#!/bin/sh\n{script}\n")
    Path("slow/evpack").chmod(0o755)
    site.audit("archive", "stopped", variables={"EVPACK_BIN": "slow"}, expect=130)
    assert_no_tables("stopped")


@full
@pytest.mark.sandbox
def test_the_manual(site, tmp_path):
    upload = f"```sh\npython -c {shlex.quote(UPLOAD)} archive evidence/archive\n```\n"
    page = (ROOT / "docs" / "cluster.md").read_text().replace("## On a cluster", upload)
    variables = [f"{name}={value}" for name, value in site.network.environment.items()]
    run_page(page, tmp_path, within=[*site.network.enter, "env", "-i", *variables])


def test_a_missing_extra_says_how_to_install_it(tmp_path):
    command = (sys.executable, "-S", "-m", "evpack.cluster", "archive", *REPORT, "--tables", "t")
    environment = os.environ | {"PYTHONPATH": str(ROOT / "python")}
    ran = run_command(*command, cwd=tmp_path, env=environment, expect=2)
    assert "pip install 'evpack[cluster]'" in ran.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("words", [["--help"], ["--generate", "man"], ["--generate", "bash"]])
def test_the_steps_are_hidden(words):
    shown = run_command("evpack", *words).stdout
    assert "archive" in shown and "cluster" not in shown
