"""Whether the real Squid agrees with `evpack reach`.

Run as a program, this file asks a Squid of its own about the configurations in a folder.
"""

import contextlib
import json
import random
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import pytest
from test_squid import answer, write

# Squid's hosts file. Its namespace has loopback only, so none of these addresses has a route.
HOSTS = {
    "3fff::1": "a.test",
    "3fff::2": "x.a.test",
    "3fff::3": "y.x.a.test",
    "3fff:1::1": "xa.test",
    "3fff:1::2": "b.test",
    "3fff:1::3": "x.b.test",
    "10.0.0.1": "db.internal",
    "10.1.0.1": "cafe",
}
CLIENTS = ["127.0.0.1", "127.0.0.2", "127.0.1.9"]
VALUES = {
    "dstdomain": [
        *(".a.test b.test", "a.test .b.test", ".x.a.test XA.test", ".test 10.0.0.1"),
        *("x.a.test *.b.test", ".internal a.test.", "cafe x.b.test"),
    ],
    "dstdom_regex": [
        *(r"(^|\.)a\.test$", r"a\.test$", r"^(x\.)?b\.test$ ^cafe$", r"^[^.]+\.a\.test$"),
        *(r"^[0-9.]+$", r"^\[?[0-9a-f:]+\]?$", r"^[0-9a-f:]+$", ":", r"-i \.B\.test$"),
        *(r"\.A\.test$", "^x", r".a.test$", r"^([0-9]{1,3}\.){3}[0-9]+$", r"^10\.0", "."),
    ],
    "dst": [
        "10.0.0.0/8",
        "10.0.0.0/255.255.0.0 3fff::/32",
        "10.0.0.1-10.1.0.0",
        "3fff::2",
        "all",
        "10.0.0.1 all",
        "10.0.0.0/16 10.0.0.0/8",
        "10.0.0.0/8 10.1.0.1",
        "ipv6",
        "::/0",
    ],
    "src": [
        "127.0.0.0/24",
        "127.0.0.2-127.0.1.9",
        "127.0.1.1/24 ::1",
        "ipv4",
        "ipv6",
        "0.0.0.0/0",
        "127.0.0.2 127.0.0.0/8",
        "127.0.0.0-127.0.1.0/24",
    ],
    "port": ["443", "80 443", "1025-65535", "1-442 8080"],
    "method": ["GET", "get POST", "CONNECT POST"],
    "proto": ["HTTP", "https FTP"],
    "url_regex": ["^http://x", "443$"],
}


def random_config(rng, folder):
    names = ["all", "localhost", "CONNECT", "manager", "to_localhost"]
    lines = []

    def tests():
        pool = names + names[5:] * 3
        return " ".join(
            rng.choice(["", "", "!"]) + rng.choice(pool) for _ in range(rng.randint(1, 3))
        )

    for index in range(rng.randint(3, 7)):
        name = f"n{index}"
        kind = rng.choice([*VALUES, "dstdomain", "dstdomain", "port", "all-of", "any-of"])
        if kind not in VALUES:
            lines += [f"acl {name} {kind} {tests()}" for _ in range(rng.randint(1, 2))]
        else:
            values = rng.choice(VALUES[kind]).split()
            start = f"acl {name} {kind}" + (rng.choice(["", " -n"]) if "dst" in kind else "")
            form = rng.randrange(4) if "-i" not in values else 0
            if form == 1:
                listed = write(folder, "# a list; " + " # why\r\n".join(values), name)
                lines.append(f'{start} "{listed}"')
            elif form == 2:
                lines += [f"{start} {value} # why" for value in values]
            else:
                lines.append((" \\\n  # why\n  " if form else " ").join([start, *values]))
        names.append(name)
    for index in range(rng.randint(1, 5)):
        rule = f"http_access {rng.choice(['allow', 'deny'])} {tests()}"
        form = rng.randrange(8)
        if form == 0:
            rule = f"include {write(folder, rule, f'part{index}/rule.conf').parent}/*.conf"
        elif form == 1:
            rule = f"if 1 = {rng.randint(1, 2)}; {rule}; endif"
        lines.append(rule)
    return "; ".join(lines)


def random_question(rng):
    addresses = ["10.0.0.1", "10.1.0.1", "[3fff::2]", "[3fff:1::2]"]
    host = rng.choice([*HOSTS.values(), *addresses])
    method = rng.choice(["CONNECT", "CONNECT", "GET", "POST"])
    path = "" if method == "CONNECT" else "/x"
    return f"{method} {host}:{rng.choice([80, 443, 8080])}{path} from {rng.choice(CLIENTS)}"


def response_head(question):
    method, target, _, client = question.split()
    url = target if method == "CONNECT" else f"http://{target}"
    with socket.create_connection(("127.0.0.1", 3128), 20, (client, 0)) as connection:
        connection.sendall(f"{method} {url} HTTP/1.0\r\nContent-Length: 0\r\n\r\n".encode())
        with connection.makefile("rb") as reply:
            return b"".join(iter(lambda: reply.readline().strip(), b"")).decode()


def await_config(squid, name):
    deadline = time.monotonic() + 60
    while squid.poll() is None and time.monotonic() < deadline:
        try:
            if name in response_head("GET a.test:80/ from 127.0.0.1"):
                return
        except OSError:
            pass
        time.sleep(0.01)
    sys.exit(f"Squid did not load {name}")


def load_squid(squid, folder, name):
    """Starts Squid, or reconfigures the one that runs, with the configuration of that name."""
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    conf = write(
        folder,
        f"http_port 127.0.0.1:3128; visible_hostname {name}.x; hosts_file {folder}/hosts; "
        "dns_nameservers 127.0.0.1; pid_filename none; access_log none; cache_log /dev/null; "
        "pinger_enable off; netdb_filename none; cache_mem 0; mime_table /dev/null; "
        f"max_filedescriptors 256; include {folder}/{name}/squid.conf",
    )
    if squid:
        squid.send_signal(signal.SIGHUP)
    else:
        squid = subprocess.Popen([find_squid(), "-N", "-d0", "-f", conf])
    await_config(squid, f"{name}.x")
    return squid


def list_real_lookups(folder):
    """Prints the configurations under which Squid looks up a name that it denies."""
    write(folder, "127.0.0.9 a.test", "hosts")
    resolver = socket.socket(type=socket.SOCK_DGRAM)
    resolver.bind(("127.0.0.1", 53))
    resolver.settimeout(1)
    squid, queries = None, b""
    names = sorted(path.parent.name for path in folder.glob("*/squid.conf"))
    for name in names:
        squid = load_squid(squid, folder, name)
        assert "ERR_ACCESS_DENIED" in response_head(f"GET {name}.test:80/ from 127.0.0.1")
    with contextlib.suppress(TimeoutError):
        while True:
            queries += resolver.recv(512)
    squid.kill()
    print(json.dumps([name for name in names if name.encode() in queries]))


def ask_real_squid(folder):
    """Prints Squid's answers to questions.json, reconfiguring it for each configuration."""
    write(folder, "; ".join(f"{address} {name}" for address, name in HOSTS.items()), "hosts")
    squid = None
    answers = {}
    for name, questions in json.loads((folder / "questions.json").read_text()).items():
        squid = load_squid(squid, folder, name)
        heads = [response_head(question) for question in questions]
        for head in heads:
            assert "ERR_ACCESS_DENIED" in head or "ERR_CONNECT_FAIL" in head, head
        answers[name] = ["deny" if "ERR_ACCESS_DENIED" in head else "allow" for head in heads]
    squid.kill()
    print(json.dumps(answers))


def find_squid():
    return shutil.which("squid") or shutil.which("/usr/sbin/squid")


def beside_squid(run, job, folder):
    """Runs a function of this file in a network namespace, and gives the JSON that it prints."""
    if not find_squid():
        pytest.skip("squid is not installed")
    # Squid would change user if it were root. It ends with the namespaces.
    fence = ["bwrap", "--unshare-all", "--unshare-user", "--uid", "1000", "--die-with-parent"]
    fence += ["--cap-add", "CAP_NET_BIND_SERVICE"]
    mounts = ["--ro-bind", "/", "/", "--dev-bind", "/dev", "/dev", "--bind", folder, folder]
    command = [
        "env",
        f"PYTHONPATH={Path(__file__).parents[1]}",
        sys.executable,
        __file__,
        job.__name__,
        folder,
    ]
    return json.loads(run(*fence, *mounts, *command, timeout=300).stdout)


@pytest.mark.full
@pytest.mark.sandbox
def test_the_real_squid_looks_up_a_denied_name_only_where_the_fence_says_so(run, tmp_path):
    lines = {
        "headers": "reply_header_access Via deny far",
        "notes": "note where far far",
        "numeric": "acl near dst -n 10.0.0.0/8; reply_header_access Via deny near",
        "pages": "deny_info ERR_ACCESS_DENIED far",
        "routes": "always_direct allow far; cache deny far; request_header_access Via deny far",
    }
    answers = {}
    for name, line in lines.items():
        conf = write(tmp_path / name, f"acl far dst 10.0.0.0/8; http_access deny all; {line}")
        answers[name] = answer(run, conf, f"dns {name}.test:53")
    looked_up = beside_squid(run, list_real_lookups, tmp_path)
    assert "headers" in looked_up
    assert answers == {name: "maybe" if name in looked_up else "deny" for name in lines}


@pytest.mark.full
@pytest.mark.sandbox
def test_the_real_squid_agrees_on_random_configurations(run, tmp_path):
    questions = {}
    for seed in range(200):
        rng = random.Random(seed)
        folder = tmp_path / f"seed{seed}"
        write(folder, random_config(rng, folder))
        questions[folder.name] = [random_question(rng) for _ in range(10)]
    (tmp_path / "questions.json").write_text(json.dumps(questions))
    real = beside_squid(run, ask_real_squid, tmp_path)
    counts = Counter()
    for name, asked in questions.items():
        conf = tmp_path / name / "squid.conf"
        for question, truth in zip(asked, real[name], strict=True):
            ours = answer(run, conf, question)
            assert ours in (truth, "maybe"), f"{question}\n{conf.read_text()}"
            counts[ours] += 1
    print(dict(counts))
    assert min(counts["allow"], counts["deny"]) > counts.total() / 3


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]))
