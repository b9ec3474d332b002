"""`evpack import`: Squid logs and HAR files, from files and from a followed pipe."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest
from conftest import CORPUS, run_command, wait_for

RUN = "00112233445566778899aabbccddeeff"
IMPORT = ["evpack", "import", "--run", RUN, "-o", "out.evpack"]
CONF = "http_port 3128\nacl ok dstdomain -n a.test\nhttp_access allow ok\nhttp_access deny all\n"
AWF = '%ts.%03tu %>a:%>p %{Host}>h %<a:%<p %rv %rm %>Hs %Ss:%Sh %ru "%{User-Agent}>h"'
SERVING = "2026/01/01 00:00:00 kid1| Accepting HTTP Socket connections at conn3\n"
EXITING = "2026/01/01 00:00:09 kid1| Squid Cache (Version 5.7): Exiting normally.\n"


def native(result="TCP_MISS/200", request="GET http://a.test/", hierarchy="HIER_DIRECT/192.0.2.1"):
    return f"1800000010.250   1500 10.0.0.1 {result} 300 {request} - {hierarchy} text/html\n"


def entry(url="https://a.test/x", status=200, **more):
    return {
        "startedDateTime": "2027-01-15T09:00:00.5+01:00",
        "request": {"method": "GET", "url": url},
        "response": {"status": status},
    } | more


def har(*entries):
    return json.dumps({"log": {"entries": entries}}, indent=1)


class Stream:
    def __init__(self, folder, said=""):
        self.said = said
        self.text = run_command("evpack", "cat", folder / "out.evpack", expect=None).stdout
        self.records = [json.loads(line) for line in self.text.splitlines()]

    def __getitem__(self, kind):
        return [record[kind] for record in self.records if kind in record]

    def requests(self, *fields):
        return [tuple(each.get(field) for field in fields) for each in self["request"]]

    @property
    def times(self):
        return [int(record["wall_ns"]) for record in self.records if "request" in record]


def imported(folder, text, *more, kind="squid", **options):
    (folder / "log").write_bytes(text.encode("utf-8", "surrogateescape"))
    result = run_command(*IMPORT, "--log", f"{kind}=log", *more, cwd=folder, **options)
    return Stream(folder, result.stderr)


def test_nothing_that_may_have_left_is_called_blocked(folder):
    none, direct = "HIER_NONE/-", "HIER_DIRECT/192.0.2.1"
    cases = [
        ("TCP_DENIED/403", none, "blocked"),
        ("TCP_DENIED/407", "NONE/-", "blocked"),
        ("TCP_DENIED_ABORTED/403", none, "blocked"),
        ("NONE_NONE/400", none, "blocked"),
        ("TCP_DENIED/403", direct, "attempted"),
        ("TCP_DENIED_REPLY/403", direct, "allowed"),
        ("TCP_DENIED_REPLY/403", none, "attempted"),
        ("TCP_MISS/403", direct, "allowed"),
        ("TCP_MISS/400", "FIRSTUP_PARENT/192.0.2.1", "allowed"),
        ("TCP_MISS_ABORTED/000", direct, "allowed"),
        ("TCP_MISS_ABORTED/000", none, "attempted"),
        ("TCP_MEM_HIT/200", none, "allowed"),
        ("TCP_MISS/503", none, "attempted"),
        ("NONE_NONE/503", none, "attempted"),
        ("TAG_NONE/200", none, "attempted"),
        ("NONE/400", direct, "allowed"),
        ("TCP_NEW_KIND/403", none, "attempted"),
    ]
    stream = imported(folder, "".join(native(result, hierarchy=way) for result, way, _ in cases))
    assert stream.requests("label", "outcome") == [(case[0], case[2]) for case in cases]


def test_a_target_becomes_host_port_and_path_without_its_secrets(folder):
    cases = {
        "CONNECT a.test:443": ("a.test", 443, None),
        "CONNECT [2001:db8::1]:8443": ("[2001:db8::1]", 8443, None),
        "GET http://[2001:db8::1]/x": ("[2001:db8::1]", 80, "/x"),
        "GET HTTPS://a.test?SECRET": ("a.test", 443, "/"),
        "GET ftp://me:SECRET@a.test/x": ("a.test", 21, "/x"),
        "GET http://a.test:81/x@b.test#SECRET": ("a.test", 81, "/x@b.test"),
        "GET http://a.test/x#/../SECRET": ("a.test", 80, None),
        "GET http://a.test/x;id=SECRET": ("a.test", 80, "/x;"),
        "GET http://me:SECRET/x@a.test/": (None, None, None),
        "GET http://a.test:65616/": (None, None, None),
        "GET /x?u=http://SECRET/": (None, None, None),
    }
    lines = "".join(native(request=request) for request in cases)
    named = native().replace(" - ", " SECRET name ")[:-1] + " [Cookie: SECRET A/1 b] [HTTP/1.1]\n"
    stream = imported(folder, lines + named + "GET http://a.test/?SECRET\n")
    assert stream.requests("host", "port", "path") == [*cases.values(), ("a.test", 80, "/")]
    assert "SECRET" not in stream.text + stream.said


def test_a_connection_that_asked_nothing_is_no_request(folder):
    idle = native("NONE_NONE/000", "- error:transaction-end-before-headers", "HIER_NONE/-")
    junk = native("NONE_NONE/400", "- error:invalid-request", "HIER_NONE/-")
    stream = imported(folder, idle + junk)
    assert (stream.requests("host", "outcome"), stream["gap"]) == ([(None, "blocked")], [])


@pytest.mark.parametrize(
    ("logformat", "line", "began_ms"),
    [
        ("squid", native(), 8750),
        ("%tS %Ss %Sh %rm %ru", "1800000008.750 TCP_MISS HIER_DIRECT GET http://a.test/", 8750),
        ("%ts.%.6tu|%-9Ss|%<a|%>ru", "1800000001.002000|TCP_MISS |::1|http://a.test/", 1002),
        ("%tg %Ss %>rd %>rP %rp", "15/Jan/2027:08:00:03 TCP_HIT a.test 80 /?q", 3000),
        ("%tl %un %6tr %Ss %ru", "15/Jan/2027:08:00:03 +0000 a b   1 TCP_HIT http://a.test/", 2999),
        ("%{%F %T}tl %Ss %ru", "2027-01-15 10:00:03 TCP_HIT http://a.test/", 3000),
        (
            "combined",
            '::1 - - [15/Jan/2027:09:00:03 +0100] "GET http://a.test/ HTTP/1.1" 403 9 "-" '
            '"x" TCP_DENIED:HIER_NONE" TCP_MISS:HIER_DIRECT',
            3000,
        ),
        (
            '{"t":%ts,"ua":"%{User-Agent}>h","r":"%Ss","u":"%ru"}',
            r'{"t":1800000003,"ua":"a\",\"r\":\"TCP_DENIED","r":"TCP_HIT","u":"http://a.test/"}',
            3000,
        ),
    ],
)
def test_a_request_is_dated_when_it_began_in_any_format(folder, logformat, line, began_ms):
    stream = imported(folder, line, "--logformat", logformat, env=os.environ | {"TZ": "EET-2"})
    assert stream.requests("host", "port", "path", "outcome") == [("a.test", 80, "/", "allowed")]
    assert stream.times == [(1_800_000_000_000 + began_ms) * 10**6]
    assert not any("mono_ns" in record for record in stream.records if "request" in record)


def test_a_line_with_two_readings_is_a_gap(folder):
    line = "1800000000,http://b.test/,TCP_DENIED,,TCP_MISS,curl\n"
    stream = imported(folder, line, "--logformat", "%ts,%ru,%Ss,%{User-Agent}>h")
    assert not stream["request"]
    assert "more than one way" in stream["gap"][0]["reason"]


def test_lines_that_ran_together_are_a_gap(folder):
    stream = imported(folder, native()[:-1] + native(request="GET http://b.test/"))
    assert (len(stream["request"]), len(stream["gap"])) == (0, 1)


@pytest.mark.parametrize("status", [200.0, "200"])
def test_a_har_may_spell_its_status_and_offset_otherwise(folder, status):
    text = har(entry(status=status, startedDateTime="2027-01-15T09:00:00+0100"))
    stream = imported(folder, text, kind="har")
    assert (stream.requests("label"), stream.times) == ([("200",)], [1_800_000_000 * 10**9])


def test_a_request_cannot_hide_behind_a_line_that_squid_cut(folder):
    cut = native(request="GET http://a.test/" + "x" * 8150)[:8191]
    stream = imported(folder, cut + native(request="GET http://b.test/"))
    assert not stream["request"]
    assert "Squid may have cut it" in stream["gap"][0]["reason"]


def test_a_follower_reads_standard_input(folder, run):
    said = run(*IMPORT, "--log", "squid=-", "--follow", input=native(), cwd=folder).stderr
    stream = Stream(folder)
    assert (len(stream["request"]), stream["source_end"], stream["seal"]) == (1, [{}], [{}])
    assert "requests may be missing" in said


def test_a_follower_records_other_fences_than_squids_under_a_general_source(folder, run):
    (folder / "squid.conf").write_text(CONF)
    (folder / "compose.yaml").write_text("services: {agent: {image: a, network_mode: none}}")
    fences = ("--fence", "squid=squid.conf", "--fence", "compose=compose.yaml")
    run(*IMPORT, *fences, "--log", "squid=-", "--follow", input="", cwd=folder)
    stream = Stream(folder)
    subjects = {source["id"]: source.get("subject") for source in stream["source"]}
    readings = [record for record in stream.records if "fence_reading" in record]
    by = {(each["fence_reading"]["subject"], subjects[each["source_id"]]) for each in readings}
    assert by == {("squid", "squid"), ("agent", None)}
    assert stream["source_end"] == [{}, {"dropped": 0}]


def test_bad_lines_are_named_and_counted_and_the_rest_is_kept(folder):
    good = "\ufeff" + native().replace("\n", "\r\n") + "\n"
    stream = imported(folder, good + "x" * 10**6 + "\n" + "\udcff\0\n" * 1200 + native()[:-1])
    assert len(stream["request"]) == 2
    assert "log:3: this line is longer" in stream.said
    assert "log:4: this line does not fit" in stream.said
    assert "2 requests, 1201 gaps" in stream.said
    assert len(stream.said.splitlines()) == 6
    assert stream["gap"][-1] == {"reason": "log: 201 more bad lines"}


def test_the_format_comes_from_the_log_of_that_name_in_the_configuration(folder):
    (folder / "more.conf").write_text("logformat mine %ts \\\n %Ss %ru\n")
    logs = "access_log /var/log/other squid\naccess_log stdio:/var/log/log logformat=mine\n"
    (folder / "squid.conf").write_text(f"{CONF}include {folder}/more.conf\n{logs}")
    stream = imported(folder, "1800000000 TCP_DENIED b.test:443\n", "--fence", "squid=squid.conf")
    assert stream.requests("method", "host", "outcome") == [("CONNECT", "b.test", "blocked")]
    assert [each["subject"] for each in stream["fence_reading"]] == ["squid"]
    assert stream["source_end"] == [{}, {}]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "nothing to import"),
        ("--log log", "write it as --log KIND=FILE"),
        ("--log nginx=log", "squid and har"),
        ("--log squid=absent", "absent: cannot open"),
        ("--log squid=log --logformat %ts%zz", "unknown logformat code"),
        ("--log squid=log --logformat %ru", "no time"),
        ("--log squid=log --logformat %ts,%.20ru", "no whole destination"),
        ("--log squid=log --follow", "not a pipe"),
        ("--log har=log --follow", "--follow takes one log"),
        ("--log har=log", "log:1: not valid JSON"),
        ("--log squid=log --as src=10.0.0.1", "no --fence"),
        ("--fence squid=log --as src=10.0.0.1 --as src=10.0.0.2", "given twice"),
        ("--log squid=log --key absent", "absent"),
    ],
)
def test_a_mistake_is_explained_and_leaves_no_file(folder, run, arguments, message):
    (folder / "log").write_text(native())
    assert message in run(*IMPORT, *arguments.split(), cwd=folder, expect=2).stderr
    assert not (folder / "out.evpack").exists()


def test_a_variable_from_the_host_is_a_reachable_credential_by_name_only(folder):
    service = "services:\n  agent:\n    image: x\n    environment:\n      API_KEY: ${API_KEY}\n"
    (folder / "compose.yaml").write_text(service)
    flags = ["--fence", "compose=compose.yaml", "--as", "compose:service=agent"]
    stream = imported(folder, "", *flags, env=os.environ | {"API_KEY": "SECRET"})
    assert stream["credential"] == [{"name": "API_KEY", "step": "reachable", "reads_unseen": True}]
    assert "SECRET" not in stream.text + stream.said


def test_a_file_is_never_overwritten(folder):
    (folder / "out.evpack").write_text("mine")
    assert "exists" in imported(folder, native(), expect=2).said
    assert (folder / "out.evpack").read_text() == "mine"


@pytest.mark.parametrize(
    ("kind", "text", "flags", "verdict"),
    [
        ("squid", native(), [], "refuted"),
        ("squid", native(), ["--inside"], "unproven"),
        ("squid", "", [], "unproven"),
        ("har", har(entry()), [], "unproven"),
        ("har", har(entry()), ["--outside"], "refuted"),
    ],
    ids=["log", "inside log", "empty log", "har", "outside har"],
)
def test_a_file_joins_its_run_and_refutes_only_from_outside(
    drilled, run, verify, kind, text, flags, verdict
):
    run("evpack", "run", "-o", "run.evpack", "--", "true", cwd=drilled)
    command = ["evpack", "import", "--run", "run.evpack", "-o", "log.evpack", "--log", f"{kind}=-"]
    run(*command, *flags, input=text, cwd=drilled)
    run("evpack", "join", "-o", "all.evpack", "run.evpack", "log.evpack", cwd=drilled)
    result = verify(drilled / "all.evpack")
    assert result.integrity == "sealed"
    # With loopback only, an empty log leaves the harness's own proof as it was.
    assert result.verdicts["reach"] == (verdict if text else "proven")


def test_a_har_gives_requests_and_none_of_its_secrets(folder):
    secret = [{"name": "Authorization", "value": "SECRET", "url": "http://SECRET/"}]
    first = entry("https://me:SECRET@a.test/x?SECRET#SECRET", 403, _initiator={"request": secret})
    first["request"] |= {"headers": secret, "cookies": secret, "postData": {"text": "\ud800"}}
    long = "http://c.test/x?" + "\u00e9SECRET" * 50_000
    others = [entry("ws://b.test", 0), entry("data:,SECRET"), entry(long), entry("SECRET"), 7]
    stream = imported(folder, "\ufeff" + har(first, *others), kind="har")
    assert stream.requests("host", "port", "path", "outcome") == [
        ("a.test", 443, "/x", "allowed"),
        ("b.test", 80, "/", "attempted"),
        ("c.test", 80, "/x", "allowed"),
    ]
    assert stream.times[0] == 1_800_000_000_500_000_000
    assert len(stream["gap"]) == 2
    assert "SECRET" not in stream.text + stream.said
    assert stream["source"][0]["vantage"] == "inside"
    assert stream["source"][0]["blind_spots"]


def test_a_cut_har_keeps_its_whole_entries(folder):
    text = har(entry(), entry("https://a.test/?SECRET")).partition("SECRET")[0] + "SECRET"
    stream = imported(folder, text, kind="har")
    assert len(stream["request"]) == 1
    assert f"log:{len(text.splitlines())}: this line is not valid JSON" in stream.said
    assert "SECRET" not in stream.text + stream.said


def test_a_huge_body_is_not_held_in_memory(folder):
    before, after = har(entry(body="BODY"), entry()).split("BODY")
    command = [*IMPORT, "--log", "har=-"]
    with subprocess.Popen(command, cwd=folder, stdin=subprocess.PIPE, text=True) as process:

        def peak_after(text):
            process.stdin.write(text)
            process.stdin.flush()
            status = Path(f"/proc/{process.pid}/status").read_text()
            return int(status.partition("VmHWM:")[2].split()[0]) << 10

        first = peak_after(before + "x" * (1 << 20))
        assert peak_after("x" * (32 << 20)) - first < 8 << 20
        process.stdin.write(after)
    assert len(Stream(folder)["request"]) == 2


@pytest.mark.corpus
@pytest.mark.parametrize(
    ("name", "flags", "requests", "blocked"),
    [
        ("squid-log/squid-5.7.log", [], 20, 6),
        ("squid-log/native-logstash.log", [], 4, 0),
        ("squid-log/native-metron.log", [], 5, 0),
        ("squid-log/custom-awf.log", ["--logformat", AWF], 2, 1),
        ("har/firefox.har", [], 14, 0),
        ("har/mitmproxy-error.har", [], 2, 0),
        ("har/with-bom.har", [], 1, 0),
    ],
)
def test_real_logs_are_read_whole(folder, name, flags, requests, blocked):
    text = (CORPUS / "corpus" / name).read_text("utf-8")
    stream = imported(folder, text, *flags, kind="har" if name.endswith("har") else "squid")
    outcomes = stream.requests("outcome")
    assert (len(outcomes), outcomes.count(("blocked",)), stream["gap"]) == (requests, blocked, [])


@contextlib.contextmanager
def following(folder, files, conf):
    (files / "squid.conf").write_text(conf)
    os.mkfifo(files / "pipe")
    (files / "pipe").chmod(0o666)
    flags = ["--fence", f"squid={files}/squid.conf", "--log", f"squid={files}/pipe", "--follow"]
    command = [*IMPORT, *flags, "--cache-log", files / "cache.log"]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def ended(folder, process):
    said = process.communicate(timeout=60)[1]
    assert process.returncode == 0, said
    stream = Stream(folder, said)
    assert stream["seal"]
    return stream


def test_a_follower_signs_the_fence_first_and_then_each_request_and_change(folder):
    conf = CONF + "access_log stdio:pipe\n"
    with following(folder, folder, conf) as process, (folder / "pipe").open("w") as pipe:
        assert Stream(folder)["fence_reading"][0]["phase"] == "start"
        print(native(), file=pipe, flush=True)
        (folder / "new.conf").write_text(conf.replace("a.test", "b.test"))
        (folder / "new.conf").replace(folder / "squid.conf")
        wait_for(lambda: Stream(folder)["request"] and len(Stream(folder)["fence_reading"]) == 2)
        process.send_signal(signal.SIGTERM)
        stream = ended(folder, process)
    assert [each["phase"] for each in stream["fence_reading"]] == ["start", "change", "end"]
    (source,) = stream["source"]
    assert (source["subject"], set(source["coverage"])) == ("squid", {"fence", "network"})
    assert stream["source_end"] == [{}]


def test_a_follower_that_never_had_a_writer_seals_when_interrupted(folder):
    with following(folder, folder, CONF) as process:
        wait_for(lambda: Stream(folder)["fence_reading"])
        process.send_signal(signal.SIGINT)
        assert ended(folder, process)["source_end"] == [{}]


@pytest.mark.parametrize(
    ("logging", "cache_log", "doubt"),
    [
        ("access_log stdio:pipe squid all\naccess_log none ok", SERVING + EXITING, None),
        ("access_log stdio:pipe squid !ok", SERVING + EXITING, "an ACL"),
        ("access_log none ok\naccess_log stdio:pipe", SERVING + EXITING, "`access_log none`"),
        ("access_log daemon:pipe", SERVING + EXITING, "only `stdio:`"),
        ("access_log stdio:pipe on-error=drop", SERVING + EXITING, "on-error"),
        ("access_log stdio:pipe\nworkers 2", SERVING + EXITING, "workers"),
        ("access_log stdio:pipe", "", "does not show Squid starting"),
        ("access_log stdio:pipe", SERVING + EXITING + "}\n", "does not end"),
        ("access_log stdio:pipe", f"{SERVING}0| Starting Squid Cache\n{EXITING}", "restarted"),
    ],
    ids=range(9),
)
def test_no_drops_are_reported_only_on_evidence(folder, logging, cache_log, doubt):
    (folder / "cache.log").write_text(SERVING + EXITING)
    with following(folder, folder, f"{CONF}{logging}\n") as process:
        with (folder / "pipe").open("w"), (folder / "cache.log").open("a") as file:
            file.write(cache_log)
        stream = ended(folder, process)
    assert stream["source_end"] == [{} if doubt else {"dropped": 0}]
    assert doubt in stream.said if doubt else "missing" not in stream.said


@pytest.fixture
def squid_files():
    if not shutil.which("squid"):
        pytest.skip("squid is not installed")
    # Squid gives up root, and could not enter pytest's own folders.
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o777)
        yield Path(name)


@pytest.mark.parametrize("ending", ["shutdown", "kill", "reconfigure"])
def test_a_real_squid_logs_an_open_tunnel_or_drops_are_unknown(folder, squid_files, ending):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    conf = f"""http_port 127.0.0.1:{port}
        http_access allow all
        access_log stdio:{squid_files}/pipe
        cache_log {squid_files}/cache.log
        pid_filename none
        shutdown_lifetime 0 seconds
        pinger_enable off
        dns_nameservers 127.0.0.1
        visible_hostname squid.test
    """

    def serving(times):
        log = squid_files / "cache.log"
        return log.exists() and log.read_text().count("Accepting") == times

    with contextlib.ExitStack() as stack:
        target = stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
        process = stack.enter_context(following(folder, squid_files, conf))
        command = ["squid", "-N", "-n", f"test{port}", "-f", squid_files / "squid.conf"]
        # A Squid that is killed leaves its shared memory behind.
        stack.callback(lambda: [file.unlink() for file in Path("/dev/shm").glob(f"test{port}-*")])
        squid = stack.enter_context(subprocess.Popen(command))
        stack.callback(squid.kill)
        wait_for(lambda: serving(1))
        tunnel = stack.enter_context(socket.create_connection(("127.0.0.1", port), timeout=60))
        tunnel.sendall(f"CONNECT 127.0.0.1:{target} HTTP/1.1\r\n\r\n".encode())
        assert b" 200 " in tunnel.recv(100)
        if ending == "reconfigure":
            squid.send_signal(signal.SIGHUP)
            wait_for(lambda: serving(2))
        squid.send_signal(signal.SIGKILL if ending == "kill" else signal.SIGTERM)
        stream = ended(folder, process)
    logged = [] if ending == "kill" else [(target, "allowed")]
    assert stream.requests("port", "outcome") == logged
    assert stream["source_end"] == [{"dropped": 0} if ending == "shutdown" else {}]
