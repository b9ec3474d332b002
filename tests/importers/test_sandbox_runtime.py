"""sandbox-runtime's settings, through `evpack reach` and `evpack check`."""

import csv
import json

import pytest
from conftest import CORPUS, run_command

LISTS = {
    "allowedDomains": ["A.test", "*.b.test", "c.test:443", "[2001:db8::1]:80", "192.0.2.1"],
    "deniedDomains": ["*.no.b.test", "x.b.test:80", "*:22"],
}


@pytest.fixture
def settings(tmp_path):
    def write(network, **more):
        path = tmp_path / "srt.json"
        path.write_text(json.dumps({"network": {"allowedDomains": []} | network} | more, indent=2))
        return path

    return write


def reach(file, to, *words):
    return run_command("evpack", "reach", file, "--to", to, *words).stdout.split()[0]


@pytest.mark.parametrize(
    ("to", "answer"),
    [
        ("a.test:8080", "allow"),
        ("a.test:22", "deny"),
        ("x.a.test:443", "deny"),
        ("b.test:443", "deny"),
        ("x.y.b.test:443", "allow"),
        ("x.no.b.test:443", "deny"),
        ("x.b.test:80", "deny"),
        ("x.b.test:443", "allow"),
        ("c.test:443", "allow"),
        ("c.test:80", "deny"),
        ("[2001:db8::1]:80", "allow"),
        ("192.0.2.1:80", "allow"),
        ("192.0.2.2:80", "deny"),
    ],
)
def test_the_deny_list_goes_before_the_allow_list(settings, to, answer):
    assert reach(settings(LISTS), to) == answer


def test_an_empty_allow_list_was_open_in_old_releases(settings):
    assert reach(settings({}), "a.test:443") == "deny"
    assert reach(settings({}), "a.test:443", "--as", "version=0.0.16") == "deny"
    assert reach(settings({}), "a.test:443", "--as", "version=0.0.15") == "allow"


@pytest.mark.parametrize(
    ("network", "to", "answers"),
    [
        ({"allowLocalBinding": True}, "localhost:5432", ["maybe", "deny", "allow"]),
        ({"allowLocalBinding": True}, "a.test:443", ["deny", "deny", "deny"]),
        ({"allowUnixSockets": ["/var/run/docker.sock"]}, "a.test:443", ["maybe", "deny", "allow"]),
        ({"allowAllUnixSockets": True}, "a.test:443", ["maybe"] * 3),
        ({"httpProxyPort": 8080, "deniedDomains": ["*"]}, "a.test:443", ["maybe"] * 3),
        ({"allowMachLookup": ["com.example.*"]}, "a.test:443", ["maybe", "deny", "maybe"]),
        ({"novel": True}, "a.test:443", ["maybe"] * 3),
    ],
)
def test_ways_round_the_proxy_depend_on_the_system(settings, network, to, answers):
    systems = ([], ["--as", "os=linux"], ["--as", "os=macos"])
    assert [reach(settings(network), to, *words) for words in systems] == answers


def test_writable_paths_must_be_approved_outputs(settings, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/home/u")
    policy = tmp_path / "policy.yaml"
    policy.write_text("version: 1\noutputs: [/srv/w, /tmp/claude, /home/u/.npm, /home/u/.claude]")

    def check(expect, paths, **more):
        file = settings({}, filesystem={"allowWrite": paths}, **more)
        command = ("evpack", "check", "--policy", policy, "--as", "cwd=/srv/w", file)
        return run_command(*command, expect=expect).stdout

    assert "current release" in check(0, [".", "src/**/*.c"])
    assert "/srv/other" in check(3, ["../other/*.log"])
    assert "/home/u/.ssh" in check(3, ["~/.ssh"])
    assert "enableWeakerNestedSandbox" in check(3, [], enableWeakerNestedSandbox=True)


@pytest.mark.parametrize("entry", ["*", "*.com", "https://a.test", "a.test:0", ".a.test", "::1"])
def test_an_entry_that_srt_refuses_is_refused(settings, entry):
    result = run_command("evpack", "reach", settings({"allowedDomains": [entry]}), expect=2)
    assert "srt.json:4: " in result.stderr


@pytest.mark.corpus
def test_published_settings_agree_with_their_labels():
    with open(CORPUS / "corpus/expected-reach.tsv") as labels:
        rows = [row for row in csv.DictReader(labels, delimiter="\t") if row["file"][:4] == "srt/"]
    assert rows
    for row in rows:
        question = (CORPUS / "corpus" / row["file"], f"{row['destination']}:{row['port']}")
        assert reach(*question, "--as", "os=linux") == row["verdict"], row
        # This file allows Docker's socket, which on macOS leads round the deny list.
        open_socket = row["file"] == "srt/readme-complete.json" and row["verdict"] == "deny"
        assert reach(*question) == ("maybe" if open_socket else row["verdict"]), row
