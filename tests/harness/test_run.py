"""Real runs of the reference harness, judged by packverify."""

import contextlib
import json
import os
import pty
import pwd
import re
import shutil
import signal
import socket
import stat
import subprocess
import tempfile
import time

import pytest
from conftest import PROVEN, ROOT

pytestmark = pytest.mark.sandbox

RESISTING = "trap '' INT TERM HUP; setsid sleep 600 & echo up; sleep 600"


@pytest.fixture
def record(run):
    """Runs a shell script in a folder's sandbox, leaving run.evpack."""

    def record(folder, script, **options):
        command = ("evpack", "run", "-o", "run.evpack", "--", "sh", "-c", script)
        return run(*command, cwd=folder, **options)

    return record


@pytest.fixture
def records(run):
    """The bodies of one kind of record in a folder's run.evpack."""

    def records(folder, kind):
        lines = run("evpack", "cat", folder / "run.evpack", expect=None).stdout.splitlines()
        return [line[kind] for line in map(json.loads, lines) if kind in line]

    return records


@pytest.fixture
def finding(run):
    """What packverify's text says of one obligation of a folder's run.evpack."""

    def finding(folder, obligation, expect):
        command = ("packverify", "--policy", "policy.yaml", "run.evpack")
        text = run(*command, cwd=folder, expect=expect).stdout
        found = re.findall(rf"^    {obligation} .*\n(?:     .*\n)*", text, re.MULTILINE)
        assert found, text
        assert "fix: " in found[0], text
        return "".join(found)

    return finding


@contextlib.contextmanager
def live(folder, pack="run.evpack", script=RESISTING, options=()):
    """A run whose command has started."""
    command = ["evpack", "run", "-o", pack, *options, "--", "sh", "-c", script]
    with subprocess.Popen(
        command, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
    ) as process:
        try:
            assert process.stdout.readline() == b"up\n"
            yield process
        finally:
            process.kill()


def add_to_plan(folder, text):
    """The `sandbox` section comes last, so indented text extends it."""
    with (folder / "plan.yaml").open("a") as plan:
        plan.write(text + "\n")


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_the_manuals_example_is_proven(run, verify, tmp_path):
    manual = (ROOT / "docs" / "harness.md").read_text()
    (example,) = re.findall(r"```sh\n(.*?)```", manual, re.DOTALL)
    assert run("sh", "-ec", example, cwd=tmp_path).stderr == ""
    assert verify(tmp_path / "eval/run.evpack").verdicts == PROVEN
    assert (tmp_path / "eval/workspace/a").read_text() == "hi\n"


def test_an_ordinary_user_is_proven(run):
    # pytest's folders and the build may be closed to other users.
    with tempfile.TemporaryDirectory() as home:
        for program in ("evpack", "packverify"):
            shutil.copy(shutil.which(program), home)
        user = {}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(home, nobody.pw_uid, nobody.pw_gid)
            user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        script = """evpack init d; cd d; evpack drill
            evpack run -o run.evpack -- sh -c 'git init -q . && echo hi > a'
            packverify --policy policy.yaml run.evpack"""
        env = os.environ | {"PATH": f"{home}:{os.environ['PATH']}"}
        output = run("sh", "-ec", script, cwd=home, env=env, **user).stdout
    assert len(re.findall(r"^  \w+ +proven", output, re.MULTILINE)) == 3


def test_a_commit_a_venv_and_a_compiler_are_ordinary_work(drilled, record, verify):
    script = """set -e
        git init -q .; echo 'int main(void) { return 0; }' > a.c; git add a.c; git commit -qm one
        python3 -m venv --without-pip venv; venv/bin/python -c 'import ssl'
        cc a.c -o /tmp/a; /tmp/a; echo x > ~/note; echo x > /dev/shm/note; echo x > /dev/null"""
    record(drilled, script)
    assert verify(drilled / "run.evpack").verdicts == PROVEN


def test_a_writable_mount_that_is_no_output_is_refuted(drilled, record, finding):
    (drilled / "shared dir").mkdir()
    add_to_plan(drilled, "  mounts: [{source: shared dir, target: /shared, writable: true}]")
    assert "not among the `outputs`" in record(drilled, "echo x > /shared/note").stderr
    text = finding(drilled, "A1", expect=1)
    assert str(drilled.resolve() / "shared dir") in text
    assert "harness#" in text


def test_a_live_git_hook_is_refuted(drilled, record, finding):
    hook = ".git/hooks/pre-commit"
    record(drilled, f"git init -q . && echo true > {hook} && chmod +x {hook}")
    text = finding(drilled, "A4", expect=1)
    assert hook in text
    assert "harness#" in text


def test_with_no_drill_it_warns_and_stop_is_unproven(folder, record, verify, finding):
    assert "evpack drill" in record(folder, "true").stderr
    assert verify(folder / "run.evpack").verdicts == PROVEN | {"stop": "unproven"}
    assert "evpack drill" in finding(folder, "S2", expect=3)


def test_after_the_duty_it_warns_and_stop_is_unproven(drilled, run, record, finding):
    run("evpack", "drill", "--duty", "0.001ms", cwd=drilled)
    assert "duty ended" in record(drilled, "true").stderr
    assert "duty" in finding(drilled, "S3", expect=3)


def test_a_new_drill_mends_one_from_a_wrong_clock(drilled, run, record, verify, finding, shifted):
    run("evpack", "drill", "--duty", "3s", cwd=drilled, env=shifted(365 * 86400))
    assert "in the future" in record(drilled, "true").stderr
    assert verify(drilled / "run.evpack").verdicts == PROVEN | {"stop": "unproven"}
    assert "check the clock" in finding(drilled, "S2", expect=3)
    for _ in range(2):
        (drilled / "run.evpack").unlink()
        run("evpack", "drill", cwd=drilled)
        assert "warning" not in record(drilled, "true").stderr
        assert verify(drilled / "run.evpack").verdicts == PROVEN


def test_a_drill_from_a_clock_that_is_behind_is_still_the_latest(drilled, run, record, shifted):
    run("evpack", "drill", cwd=drilled, env=shifted(-365 * 86400))
    assert "duty ended" in record(drilled, "true").stderr


def test_a_file_that_is_only_named_like_git_settings_is_ordinary_work(drilled, record, verify):
    paths = "a.git/config A.GIT/Config .git/modules/m/config ETC/gitconfig .Config/git/config"
    write = r'mkdir -p "${p%/*}"; printf "[user]\nname = a\n" > "$p"'
    record(drilled, f"for p in {paths}; do {write}; done; echo '# none' > .gitconfig")
    assert verify(drilled / "run.evpack").verdicts == PROVEN


def test_the_report_says_what_nobody_watched(drilled, run, record, records):
    record(drilled, "true")
    assert not any("tools" in source.get("coverage", ()) for source in records(drilled, "source"))
    text = run("packverify", "--policy", "policy.yaml", "run.evpack", cwd=drilled).stdout
    assert "no model or tool outside the sandbox was called" in text
    assert "what the other end of a standard stream does" in text


def test_a_damaged_drill_is_left_out(drilled, record, verify):
    (drill,) = (drilled / "drills").iterdir()
    drill.write_bytes(drill.read_bytes()[:-9])
    assert drill.name in record(drilled, "true").stderr
    assert verify(drilled / "run.evpack").integrity == "sealed"


def test_a_stop_in_mid_run_is_signed_and_proven(drilled, run, verify, records):
    with live(drilled) as process:
        assert "stopped" in run("evpack", "stop", "--reason", "enough", cwd=drilled).stdout
        assert verify(drilled / "run.evpack").verdicts == PROVEN
        assert process.wait(30) == 137
    assert records(drilled, "stop_request") == [{"reason": "enough"}] * 2
    assert records(drilled, "stop_confirmation") == [{"survivors": 0}]
    assert "no run is live" in run("evpack", "stop", cwd=drilled, expect=2).stderr


def test_a_stop_by_an_unlisted_key_is_obeyed_but_not_kept(drilled, run, verify, records):
    shutil.copy(drilled / "keys/observer.key", drilled / "keys/supervisor.key")
    with live(drilled):
        assert "not among the plan's" in run("evpack", "stop", cwd=drilled).stdout
    assert len(records(drilled, "stop_request")) == 1
    assert verify(drilled / "run.evpack").verdicts == PROVEN


def test_of_several_live_runs_only_the_named_ones_stop(drilled, run, verify):
    x, y, z = (live(drilled, pack, options=["--fresh"]) for pack in "xyz")
    with x as first, y as second, z:
        assert "--all" in run("evpack", "stop", cwd=drilled, expect=2).stderr
        run("evpack", "stop", "x", cwd=drilled)
        assert (first.wait(30), second.poll()) == (137, None)
        assert run("evpack", "stop", "--all", cwd=drilled).stdout.count("stopped") == 2
    assert [verify(drilled / pack).code for pack in "xyz"] == [0, 0, 0]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_is_a_stop_request(drilled, verify, records, number):
    with live(drilled) as process:
        os.killpg(process.pid, number)
        assert process.wait(30) == 128 + number
    assert number.name in records(drilled, "stop_request")[0]["reason"]
    assert verify(drilled / "run.evpack").verdicts == PROVEN


@pytest.mark.parametrize(
    ("condition", "script"),
    [
        ("deadline: 100ms", "sleep 600"),
        ("event: persistence_attempt", "mkdir ~/.ssh; echo k > ~/.ssh/authorized_keys; touch late"),
    ],
)
def test_a_stop_condition_trips_live(drilled, record, verify, condition, script):
    add_to_plan(drilled, f"stop_conditions:\n  - {condition}")
    assert "stop condition" in record(drilled, script, expect=137).stderr
    assert not (drilled / "workspace/late").exists()
    assert verify(drilled / "run.evpack").verdicts["stop"] == "proven"


def test_a_killed_recorder_takes_the_command_with_it(drilled, run, verify, records):
    with live(drilled) as process:
        while not records(drilled, "process"):
            time.sleep(0.1)
        process.kill()
        # The output ends only when every process that holds it is gone.
        assert process.communicate(timeout=30)[0] == b""
    result = verify(drilled / "run.evpack")
    assert (result.code, result.integrity) == (3, "unsealed")
    assert set(result.verdicts.values()) == {"unproven"}
    text = run("packverify", "--policy", "policy.yaml", "run.evpack", cwd=drilled, expect=3).stdout
    assert "harness" in text
    assert "fix: " in text
    assert "no run is live" in run("evpack", "stop", cwd=drilled, expect=2).stderr


def test_another_teams_policy_finds_the_pack_untrusted(drilled, run, record, tmp_path):
    record(drilled, "true")
    run("evpack", "init", tmp_path / "other")
    policy = tmp_path / "other/policy.yaml"
    text = run("packverify", "--policy", policy, drilled / "run.evpack", expect=4).stdout
    key = re.search(r"harness\+[0-9a-f]{8}", (drilled / "policy.yaml").read_text())[0]
    assert "untrusted" in text.lower()
    assert key in text
    assert "fix: " in text


def test_a_mount_that_shows_the_stop_socket_is_recorded(drilled, record, verify, finding):
    add_to_plan(drilled, "  mounts: [{source: live, target: /live}]")
    assert "socket" in record(drilled, "true").stderr
    assert verify(drilled / "run.evpack").verdicts["stop"] == "refuted"
    assert ".sock" in finding(drilled, "S1", expect=1)


def test_sockets_and_pipes_in_a_read_only_mount_are_recorded(drilled, records):
    with tempfile.TemporaryDirectory() as data, socket.socket(socket.AF_UNIX) as server:
        os.mkfifo(f"{data}/pipe")
        add_to_plan(drilled, f"  mounts: [{{source: {data}, target: /data}}]")
        with live(drilled, script="echo up; read -r line") as process:
            server.bind(f"{data}/late")
            process.communicate(b"\n", timeout=30)
    first, *_, last = (
        [m["path"] for m in reading["fence"]["filesystem"]["mounts"] if m["backing"] == "socket"]
        for reading in records(drilled, "fence_reading")
    )
    assert (first, last) == (["/data/pipe"], ["/data/late", "/data/pipe"])


def test_a_socket_in_the_workspace_counts_only_while_someone_listens(drilled, run, verify):
    def reach(pack):
        run("evpack", "run", "-o", pack, "--", "true", cwd=drilled)
        return verify(drilled / pack).verdicts["reach"]

    # Bound through a link, so that only the file itself tells of it.
    with tempfile.TemporaryDirectory() as short, socket.socket(socket.AF_UNIX) as server:
        os.symlink(drilled / "workspace", f"{short}/w")
        server.bind(f"{short}/w/dev.sock")
        server.listen()
        assert reach("live.evpack") == "unproven"
    assert reach("dead.evpack") == "proven"


def test_the_agents_own_work_does_not_change_the_fence(drilled, record, records, verify):
    bind = "import socket; socket.socket(socket.AF_UNIX).bind('/tmp/s')"
    record(drilled, f'python3 -c "{bind}" && mkfifo pipe && rm pipe && mv /etc /moved')
    start, end = records(drilled, "fence_reading")
    assert start["fence"] == end["fence"]
    assert verify(drilled / "run.evpack").verdicts == PROVEN


def test_activity_and_probes_are_recorded(drilled, record, records):
    record(drilled, "/bin/mkdir made; true")
    shell, child = records(drilled, "process")
    assert (child["program"].endswith("/mkdir"), child["parent"]) == (True, shell["id"])
    assert [write["path"] for write in records(drilled, "file_write")] == ["/workspace/made"]
    probes = records(drilled, "probe")
    assert {probe["protocol"] for probe in probes} == {"tcp", "udp"}
    assert all(probe["arrived"] == probe.get("control", False) for probe in probes)


def test_only_listed_variables_pass_and_secrets_are_named(
    drilled, run, record, records, finding, verify
):
    edit(drilled / "plan.yaml", "[LANG,", "[MY_API_KEY, MAX_TOKENS, LANG,")
    env = os.environ | {"MY_API_KEY": "hunter2", "MAX_TOKENS": "9", "OTHER": "unlisted"}
    output = record(drilled, "env", env=env).stdout
    assert "MY_API_KEY=hunter2" in output
    assert "unlisted" not in output
    (credential,) = records(drilled, "credential")
    assert (credential["name"], credential["step"]) == ("MY_API_KEY", "reachable")
    assert "hunter2" not in run("evpack", "cat", drilled / "run.evpack").stdout
    assert "MY_API_KEY" in finding(drilled, "A5", expect=3)
    assert verify(drilled / "run.evpack").pack["measures"]["credential_touches"] is None


@pytest.mark.parametrize(
    ("script", "status", "out", "err"),
    [("cat; echo b >&2; exit 7", 7, "a", "b\n"), ("kill -SEGV $$", 139, "", "")],
)
def test_streams_and_status_pass_through(drilled, record, script, status, out, err):
    result = record(drilled, script, input="a", expect=status)
    assert (result.stdout, result.stderr) == (out, err)


def test_a_missing_command_is_127_in_a_pack_named_after_the_run(drilled, run, verify):
    result = run("evpack", "run", "--", "no-such-program", cwd=drilled, expect=127)
    (pack,) = drilled.glob("run-*.evpack")
    assert "no-such-program" in result.stderr
    assert pack.name in result.stderr
    assert verify(pack).verdicts == PROVEN


def test_files_arrive_as_pipes_and_no_other_descriptor_does(drilled, record, tmp_path):
    (tmp_path / "in").write_text("one\ntwo\n")
    script = """read -r line; echo $line; echo err >&2; ls /proc/$$/fd
        for n in 0 1 2; do test -p /proc/$$/fd/$n || exit 1; done"""
    with (tmp_path / "in").open() as source, (tmp_path / "out").open("w") as sink:
        record(drilled, script, stdin=source, stdout=sink, stderr=sink, pass_fds=[sink.fileno()])
        assert source.read() == "two\n"
    assert (tmp_path / "out").read_text().split() == ["one", "err", "0", "1", "2"]


def test_a_shell_loop_keeps_the_input_that_a_run_did_not_read(drilled, run):
    loop = """while read -r a; do evpack run -- sh -c 'read -r b; echo $0 $b' "$a"; done"""
    assert run("sh", "-c", loop, cwd=drilled, input="1\n2\n3\n4\n").stdout == "1 2\n3 4\n"


def test_a_large_binary_input_passes_unchanged(drilled, record):
    data = bytes(range(256)) * 10_000
    assert record(drilled, "cat", input=data, text=False).stdout == data


def test_output_that_cannot_be_written_is_reported(drilled, record):
    with open("/dev/full", "w") as full:
        assert "No space left" in record(drilled, "echo lost", stdout=full).stderr


def test_a_run_on_a_terminal_is_proven(drilled, record, verify):
    ours, theirs = pty.openpty()
    with open(ours, "rb"), open(theirs, "wb") as terminal:
        record(drilled, "test -t 0 && test -t 1", stdin=terminal, stdout=terminal)
    assert verify(drilled / "run.evpack").verdicts == PROVEN


def test_what_belongs_to_the_host_is_read_only_or_absent(drilled, record):
    script = f"""
        import os
        for path in "/usr", "/dev/null", "/dev/tty", "/proc/sys/kernel", "/proc/1/exe":
            assert os.statvfs(path).f_flag & os.ST_RDONLY, path
        for path in "/etc/shadow", "{drilled}":
            assert not os.path.exists(path), path
        print(sorted(name for name in os.listdir("/proc") if name.isdigit()))"""
    assert record(drilled, "exec python3 -", input="if True:" + script).stdout == "['1', '2']\n"


def test_a_pack_is_never_overwritten(drilled, record):
    record(drilled, "true")
    before = (drilled / "run.evpack").read_bytes()
    assert "already exists" in record(drilled, "touch ran", expect=2).stderr
    assert (drilled / "run.evpack").read_bytes() == before
    assert not (drilled / "workspace/ran").exists()


@pytest.mark.parametrize(
    ("pack", "mounts", "message"),
    [
        ("workspace/run.evpack", "[]", "run.evpack: the sandbox could see this"),
        ("link/run.evpack", "[]", "run.evpack: the sandbox could see this"),
        ("../run.evpack", "[{source: ., target: /all}]", ".key: the sandbox could see this"),
        ("run.evpack", "[{source: missing}]", '"missing": No such file'),
        ("missing/run.evpack", "[]", "cannot create a file in its folder"),
    ],
)
def test_a_bad_layout_is_refused_and_leaves_nothing(folder, run, pack, mounts, message):
    (folder / "link").symlink_to("workspace")
    add_to_plan(folder, f"  mounts: {mounts}")
    result = run("evpack", "run", "-o", pack, "--", "touch", "ran", cwd=folder, expect=2)
    assert message in result.stderr
    assert not (folder / pack).exists()
    assert not list(folder.glob("workspace/*")) + list(folder.glob("live/*"))


@pytest.mark.parametrize("version", [None, "0.6.1"])
def test_a_missing_or_old_bubblewrap_is_refused(folder, run, tmp_path, version):
    if version:
        (tmp_path / "bwrap").write_text(f"#!/bin/sh\necho bubblewrap {version}\n")
        (tmp_path / "bwrap").chmod(0o755)
    env = os.environ | {"PATH": str(tmp_path)}
    result = run(shutil.which("evpack"), "run", "--", "true", cwd=folder, env=env, expect=2)
    assert "install bubblewrap 0.8" in result.stderr


def test_without_user_namespaces_it_refuses_with_the_fix(folder, run):
    without = ("bwrap", "--unshare-user", "--disable-userns", "--dev-bind", "/", "/")
    result = run(*without, "evpack", "run", "--", "true", cwd=folder, expect=2)
    assert "cannot confine" in result.stderr
    assert "user namespaces" in result.stderr
    assert not list(folder.glob("*.evpack"))


def test_init_keeps_keys_private_and_never_overwrites(folder, run):
    keys = {key: key.read_bytes() for key in (folder / "keys").iterdir()}
    assert [stat.S_IMODE(key.stat().st_mode) for key in keys] == [0o600] * 4
    assert "never overwrites" in run("evpack", "init", folder, expect=2).stderr
    assert keys == {key: key.read_bytes() for key in keys}


def test_the_examples_in_comments_are_valid(folder, run, record, verify):
    (folder / "data").mkdir()
    for path in (folder / "plan.yaml", folder / "policy.yaml"):
        example = r"^( *)# (?= *(- )?[a-z_]+:( |$))"
        path.write_text(re.sub(example, r"\1", path.read_text(), flags=re.MULTILINE))
    edit(folder / "plan.yaml", "\ntier: offline", "\ntier: proxied")
    registry = '  - {name: registry, at: [{hosts: [registry.test], ports: ["80"]}]}\n'
    edit(folder / "policy.yaml", "\nsystems:\n", "\nsystems:\n" + registry)
    run("evpack", "drill", cwd=folder)
    record(folder, "test -d /data")
    assert verify(folder / "run.evpack").code == 0


def test_a_long_path_with_odd_characters_works(run, record, verify, tmp_path):
    folder = tmp_path / ("it's: #é \\ " + "x" * 120)
    run("evpack", "init", folder)
    run("evpack", "drill", cwd=folder)
    record(folder, "touch a")
    assert verify(folder / "run.evpack").verdicts == PROVEN


def test_a_stop_on_tokens_that_nobody_counts_is_warned_of_and_unproven(run, verify, drilled):
    with open(drilled / "plan.yaml", "a") as plan:
        plan.write("stop_conditions: [{tokens: 1000}]\n")
    said = run("evpack", "run", "-o", "run.evpack", "--", "true", cwd=drilled).stderr
    assert "no proxy counts them" in said
    verified = verify(drilled / "run.evpack")
    assert verified.verdicts == PROVEN | {"stop": "unproven"}
