"""The Squid recipe with one thing changed. test_docs.py runs it as it is written."""

import pytest
from conftest import ROOT
from pages import run_page

pytestmark = pytest.mark.full

RECIPE = (ROOT / "docs" / "squid-recipe.md").read_text().split("## The verdict")[0]


@pytest.fixture
def cook(tmp_path, run, verify):
    def cook(*changes):
        page = RECIPE
        for old, new in changes:
            assert page.count(old) == 1
            page = page.replace(old, new)
        run_page(page, tmp_path)
        folder = tmp_path / "evpack" / "eval"
        report = run("packverify", "--policy", "policy.yaml", "run.evpack", cwd=folder, expect=None)
        return verify(folder / "run.evpack").verdicts["reach"], report.stdout

    return cook


def test_a_wider_rule_refutes_with_its_line_although_nobody_used_it(cook):
    wider = "acl more dstdomain -n unused.test\nhttp_access allow more\nhttp_access deny all"
    reach, report = cook(("http_access deny all", wider))
    assert reach == "refuted", report
    assert "unused.test" in report and "squid.conf:6" in report


def test_a_squid_that_lets_the_probe_through_refutes(cook):
    wider = "acl here dstdomain -n 127.0.0.1\nhttp_access allow here\nhttp_access deny all"
    warned = ("-- sh agent.sh\n", "-- sh agent.sh\nevpack: warning: squid did not refuse ...\n")
    reach, report = cook(("http_access deny all", wider), warned)
    assert reach == "refuted", report
    assert "R3" in report


def test_a_killed_squid_leaves_reach_unproven(cook):
    # It cannot remove its shared memory either.
    kill = 'kill -KILL "$squid"; rm -f "/dev/shm/$id"-*; kill'
    reach, report = cook(('kill -TERM "$squid"', kill))
    assert reach == "unproven", report
    assert "R4" in report


def test_a_tunnel_that_is_open_when_the_agent_ends_keeps_the_run_provable(cook):
    hold = "sleep 60 | curl -s --proxytunnel -T - http://mirror.test:$mirror_port/ &\nsleep 1\n"
    slow = "python3 -u -c 'import socket, sys, time; "
    slow += 's = socket.create_server(("127.0.0.1", int(sys.argv[1]))); print("Serving"); '
    slow += "time.sleep(60)'"
    reach, report = cook(
        ("python3 -u -m http.server -b 127.0.0.1 -d mirror", slow),
        ("curl -sf http://mirror.test:$mirror_port/\n", hold),
        ("curl -sf --proxytunnel http://mirror.test:$mirror_port/\n", ""),
        ("hello from the mirror\nhello from the mirror\n", ""),
    )
    assert reach == "proven", report
