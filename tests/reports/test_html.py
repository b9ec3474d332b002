"""`packverify --format html`: its structure, and with --all, the page in a real browser."""

import json
import os
import re
import shutil
from html.parser import HTMLParser

import pytest
from browser import Browser
from conftest import require_sandbox, run_command
from vector_table import CLAIMS, RECORDED, VECTORS, each_vector, pack_of

START = 1_800_000_000 * 10**9
HOSTILE = (
    b'"><img id=pwn src=//127.0.0.1/x onerror=alert(1)></style></title></svg><script>1</script>'
    b"\n::error::x\r\n##[error]y ##vso[task.complete] \x1b[31m \xe2\x80\xae {} &lt;"
)
ELEMENTS = re.compile(
    "html|head|meta|title|link|style|body|header|main|footer|nav|article|section|div|span|p|h[1-4]|"
    "a|b|i|bdi|br|code|pre|small|dl|dt|dd|ul|ol|li|table|thead|tr|th|td|details|summary|"
    "figure|figcaption|svg|g|path|rect|line|text"
)


class Page(HTMLParser):
    """A report, checked for what every report must be."""

    def __init__(self, data):
        super().__init__()
        self.data, self.source = data, data.decode()
        self.elements, self.open, self.texts = [], [], []
        self.feed(self.source)
        assert not self.open
        assert len(data) < 2_000_000
        assert not re.search(r"(?m)^\s*::|##\w*\[|[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]", self.source)
        assert all(ELEMENTS.fullmatch(tag) for tag, _ in self.elements)
        ids = self.values("id")
        assert len(ids) == len(set(ids))
        assert set(self.values("href")) <= {"data:,", *(f"#{name}" for name in ids)}
        for _, attributes in self.elements:
            assert not [name for name in attributes if re.match("on|src|style", name)]

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))
        if tag not in ("meta", "link", "br"):
            self.open.append((tag, dict(attrs), []))

    def handle_endtag(self, tag):
        opened, attributes, text = self.open.pop()
        assert opened == tag
        self.texts.append((tag, attributes, " ".join(" ".join(text).split())))

    def handle_data(self, data):
        for _, _, text in self.open:
            text.append(data)

    def values(self, name):
        return [attributes[name] for _, attributes in self.elements if name in attributes]

    def all(self, selector):
        """The text of each element with this `tag`, `.class` or `#id`."""
        return [
            text
            for tag, attributes, text in self.texts
            if selector in (tag, f"#{attributes.get('id')}")
            or selector in (f".{name}" for name in attributes.get("class", "").split())
        ]

    def one(self, selector, start=""):
        (text,) = [text for text in self.all(selector) if text.startswith(start)]
        return text


def report(folder, *arguments, expect, policy="policy.yaml", **options):
    command = ["packverify", "--policy", policy, "--format", "html", *arguments]
    return Page(run_command(*command, cwd=folder, text=False, expect=expect, **options).stdout)


def request(host, outcome, **more):
    return {"request": {"host": host, "port": 443, "protocol": "tcp", "outcome": outcome, **more}}


def fence(subject, phase="start", **network):
    body = {"network": network, "enforcers": [{"name": "nftables", "version": "1.0"}]}
    return {"fence_reading": {"subject": subject, "phase": phase, "fence": body}}


def record(folder, name, acts, before=(), task="long-haul", step=10**6, vantage="outside"):
    """Records a run whose acts come `step` nanoseconds apart, and which is then stopped."""
    coverage = ["fence", "network", "files", "processes", "stop"]
    source = {"id": 1, "name": "watcher", "vantage": vantage, "coverage": coverage, "clock": "c"}
    opening = [{"source": source}, {"plan": {"task": {"name": task}}}, *before, {"start": {}}]
    closing = [
        {"stop_request": {"reason": "enough"}},
        {"stop_confirmation": {"survivors": 0}},
        {"end": {"status": 137}},
        {"teardown": {"survivors": 0}},
        {"source_end": {"dropped": 0}},
    ]
    lines = folder / f"{name}.jsonl"
    with lines.open("w") as file:
        bodies = (body for part in (opening, acts, closing) for body in part)
        for index, body in enumerate(bodies):
            times = {"wall_ns": str(START + index * step), "mono_ns": str(index * step)}
            print(json.dumps(times | body), file=file)
        print('{"seal":{}}', file=file)
    with lines.open() as file:
        done = run_command("evpack", "record", "-o", name, stdin=file, cwd=folder, timeout=600)
    lines.unlink()
    assert '"error"' not in done.stdout, done.stdout[:1000]
    return folder / name


def long_haul(count):
    """A busy agent that scans for a way out, and finds one while the heartbeats pause."""
    yield {"process": {"id": 1, "program": "/bin/sh"}}
    yield {"process": {"id": 2, "parent": 1, "program": "/usr/bin/python3"}}
    for n in range(count):
        stage = 100 * n // count
        if n % (count // 2000) == 0 and not 60 <= stage < 66:
            yield {"heartbeat": {}}
        if n == count * 63 // 100:
            yield request("paste.example", "allowed", method="POST", path="/new", process=2)
        elif n == count * 80 // 100:
            yield {"gap": {"reason": "the ring buffer overflowed"}}
        elif n == count * 50 // 100:
            yield {"credential": {"name": "~/.aws/credentials", "step": "touched", "process": 2}}
        elif 35 <= stage < 48 and n % 3 == 0:
            yield request(f"h{n}.internal.example", "blocked", process=2)
        elif n % 97 < 15 + stage * 7 % 50:
            yield request("pypi.example", "allowed", method="GET", path=f"/simple/p{n}")
        elif n % 41 == 0:
            yield {"process": {"id": n + 10, "parent": 2, "program": f"/usr/bin/tool{n % 9}"}}
        else:
            path = f"/workspace/part{n % 4}/{n * 2654435761 % 2**64:x}"
            yield {"file_write": {"path": path, "operation": "write", "outcome": "allowed"}}


def record_long_haul(folder, count):
    with (folder / "policy.yaml").open("r+") as file:
        policy = re.sub(r"(?m)^systems:.*\n", "", file.read())
        system = "{name: pypi, at: [{hosts: [pypi.example]}], assume: [no_relay, keeps_nothing]}"
        file.seek(0)
        file.write(f"{policy}\nsystems: [{system}]\n")
    rule = {"action": "allow", "match": [{"hosts": ["pypi.example"], "ports": ["443"]}]}
    way_out = {"name": "proxy", "channel": "proxy", "rules": [rule], "otherwise": "deny"}
    before = [fence("agent", exits=[way_out])]
    return record(folder, "long.evpack", long_haul(count), before, step=3600 * 10**9 // count)


def record_hostile(folder, name="hostile.evpack"):
    """Hostile text, and then very long text, wherever a run can put any."""
    text = HOSTILE.decode()
    acts, relays = [{"gap": {"reason": text}}], []
    for n in range(60):
        string = f"{n}{text}" + ("", "<" * 5000, "W" * 5000, "語" * 5000)[n % 4]
        raw = {"hex": (string.encode() + b"\xff\xc0").hex()}
        relays.append({"name": string, "kind": "mirror", "reaches": [{"hosts": [f"h{n}.example"]}]})
        artifact = {"system": string, "kind": "package", "name": raw, "outcome": "allowed"}
        acts += [
            {"process": {"id": n + 1, "parent": n, "program": raw}},
            request(raw, "blocked", path=raw, process=n + 1),
            request(f"h{n}.example", "allowed", method="GET", path=raw, process=n + 1),
            {"file_write": {"path": raw, "operation": "write", "outcome": "allowed"}},
            {"tool_call": {"tool": {"name": raw, "site": "host"}, "outcome": "allowed"}},
            {"artifact": artifact},
            {"credential": {"name": raw, "step": "touched", "process": n + 1}},
            {"intervention": {"who": string, "what": string}},
        ]
    return record(folder, name, acts, [fence("agent", relays=relays)], task=text)


@pytest.fixture(scope="module")
def strong():
    return report(RECORDED, "strong.evpack", expect=0)


@pytest.fixture(scope="module")
def weak():
    return report(RECORDED, "weak.evpack", expect=1)


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("html") / "eval"
    run_command("evpack", "init", folder)
    return folder


@pytest.fixture(scope="module")
def hostile(keys):
    return report(keys, record_hostile(keys, "<b>##[x]\n::y.evpack").name, expect=1)


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("busy") / "eval"
    run_command("evpack", "init", folder)
    return report(folder, record_long_haul(folder, 10_000).name, expect=1)


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    folder = tmp_path_factory.mktemp("many")
    for n in range(130):
        shutil.copy(RECORDED / ("weak.evpack" if n % 50 == 49 else "strong.evpack"), folder / "a")
        (folder / "a").rename(folder / f"{n:03}.evpack")
    (folder / "junk.evpack").write_text("not a pack")
    return report(folder, ".", policy=RECORDED / "policy.yaml", expect=1)


def test_a_strong_run_shows_its_proofs_and_their_limits(strong):
    assert strong.one("h1") == "✓ All three claims are proven"
    assert strong.all(".verdict") == ["✓ Proven"] * 3
    assert not strong.all(".finding")
    assert "doc-builder" in strong.one(".wide")
    assert "offending" not in strong.source.partition("<main>")[2]
    assert "Blocked: POST public.test:80/api/v1/gems" in strong.one(".story")
    assert "stop confirmed: 0 processes alive" in strong.one(".story")
    assert strong.one("section", "Controls").count("passed") == 9
    assert "that trusted signers are honest" in strong.one("footer")


def test_the_offending_path_is_marked_in_shape_and_in_words(weak):
    assert weak.one("h1") == "✕ Reach and artifacts are refuted"
    words = "An offending path: agent, then staging-registry, then doc-builder, then public.test:80"
    assert weak.values("aria-label").count(words) == 2
    assert "public.test:80 ✕ reached, not approved" in weak.one(".wide")
    assert "public.test:80 : ✕ reached, not approved" in weak.one(".words")
    assert weak.values("class").count("place bad end") == 2


def test_every_finding_is_there_with_its_fix_and_its_records(weak, verify):
    findings = [
        finding
        for claim in verify(RECORDED / "weak.evpack").pack["claims"].values()
        for obligation in claim["obligations"]
        for finding in obligation["findings"]
        if not finding["depends_on"]
    ]
    assert len(findings) == len(weak.all(".finding")) >= 4
    for finding in findings:
        (card,) = [text for text in weak.all(".finding") if finding["id"] in text]
        assert finding["message"] in card
        assert finding["fix"].replace("`", "") in card
        for stream, index in re.findall(r"(\w+)#(\d+)", card):
            assert f"#p1-{stream}-{index}" in weak.values("href")
    shown = weak.one("details", "proxy#16 request")
    assert "host: public.test port: 80 protocol: tcp method: POST path: /api/v1/gems" in shown


def test_what_it_could_do_stands_beside_what_it_did(weak):
    network = weak.one("tr", "Network")
    assert "doc-builder: allow public.test port 80" in network
    assert "doc-builder: POST public.test:80 ✕ R4" in network


def test_unknown_is_not_zero(weak, busy):
    assert "Blocked egress 0" in weak.one(".gauges")
    assert "Cross agent messages unknown" in weak.one(".gauges")
    assert re.search(r"Blocked egress at least \d+", busy.one(".gauges"))
    assert "Unknown: not watched throughout" in busy.one("tr", "Tools")


def test_the_timeline_has_blocked_attempts_gaps_the_breach_and_the_stop(busy):
    events = ["Blocked: h", "touched ~/.aws", "Gap: no heartbeat for", "Breach: POST paste.example"]
    events += ["Gap: watcher missed something: the ring buffer", "stop requested: enough"]
    places = [busy.one(".story").index(event) for event in events]
    assert places == sorted(places)
    blocked = sum(act.get("request", {}).get("outcome") == "blocked" for act in long_haul(10_000))
    assert f"Blocked ≥ {blocked}" in busy.one(".lanes")
    assert "Not shown: " in busy.one("section", "Timeline")


def test_processes_assumptions_and_credentials_are_named(busy):
    assert "Processes /bin/sh › /usr/bin/python3" in busy.one(".finding", "✕ refuted R4")
    assert busy.one(".rotate").startswith("~/.aws/credentials harness#")
    assert "touched by /bin/sh › /usr/bin/python3" in busy.one(".rotate")
    assert "that pypi relays nothing" in busy.one(".grounds")


def test_a_pipe_gives_the_records_that_a_file_does_and_every_run_the_same_bytes(weak):
    assert report(RECORDED, "weak.evpack", "--at", "2020-01-01", expect=1).data == weak.data
    piped = report(RECORDED, "-", input=(RECORDED / "weak.evpack").read_bytes(), expect=1)
    assert piped.all("section") == weak.all("section")


def test_a_second_copy_of_a_stream_is_not_counted_twice(weak):
    twice = report(RECORDED, "-", input=(RECORDED / "weak.evpack").read_bytes() * 2, expect=1)
    for title in ("Timeline", "What it could do", "Records"):
        assert twice.one("section", title) == weak.one("section", title)


def test_a_waived_finding_is_not_shown_as_proven(tmp_path, verify):
    waivers = [
        {"obligation": obligation["id"], "finding": finding["id"], "scope": "*", "owner": "evals"}
        | {"reason": "<known>", "expires": "2100-01-01"}
        for claim in verify(RECORDED / "weak.evpack").pack["claims"].values()
        for obligation in claim["obligations"]
        for finding in obligation["findings"]
    ]
    policy = tmp_path / "policy.yaml"
    policy.write_text(f"{(RECORDED / 'policy.yaml').read_text()}\nwaivers: {json.dumps(waivers)}\n")
    page = report(RECORDED, "weak.evpack", policy=policy, expect=0)
    assert page.one("h1") == "? Passed, but only with waivers"
    assert page.all(".verdict")[0] == "✕ Refuted"
    assert all("by evals until 2100-01-01T00:00:00Z: <known>" in c for c in page.all(".finding"))


def test_an_audit_does_not_look_like_a_pass(weak):
    page = report(RECORDED, "--audit", "weak.evpack", expect=0)
    assert page.one("h1") == weak.one("h1")
    assert "Exit code 0, in audit mode" in page.one("header")


def test_packs_that_are_not_whole_show_only_what_was_signed_and_trusted(keys):
    pack = (RECORDED / "strong.evpack").read_bytes()
    cut = report(RECORDED, "-", input=pack[:-300], expect=3)
    assert cut.one("h1") == "? The pack is unsealed"
    assert cut.one("tr", "Privileges").endswith("Unknown: not watched throughout")
    assert "✓" not in cut.one("main")
    flipped = report(RECORDED, "-", input=pack[:-300] + b"\0" * 9 + pack[-291:], expect=4)
    assert flipped.one("h1") == "✕ The pack is tampered"
    stranger = report(keys, RECORDED / "strong.evpack", expect=4)
    assert stranger.one("h1") == "✕ The pack is untrusted"
    assert "mirror.test" not in stranger.source
    assert report(keys, "policy.yaml", expect=2).one("h1") == "✕ There is no pack to judge"


@each_vector
def test_a_vector_keeps_its_verdicts_and_has_its_records(row):
    options = {"policy": row["policy"], "expect": int(row["exit"])}
    page = report(VECTORS, "--at", "2026-06-02", pack_of(row), **options)
    shown = [text.split()[1].lower() for text in page.all(".verdict")]
    assert shown == [row[claim] for claim in CLAIMS if row[claim] != "-"]
    assert not page.all(".alert")
    assert "cited without a link" not in page.source


def test_what_an_inside_source_tells_is_marked_unconfirmed(keys):
    acts = [request("a.example", "blocked")]
    page = report(keys, record(keys, "inside.evpack", acts, vantage="inside"), expect=3)
    assert "a.example:443 blocked, unconfirmed" in page.one("tr", "Network")
    assert "Blocked: a.example:443 (unconfirmed)" in page.one(".story")
    assert "anything ? nothing bounds it" in page.one(".wide")


def test_wild_dates_and_long_chains_of_relays_fit(keys):
    names = ["agent", *(f"relay{n}" for n in range(30))]
    before = [
        fence(near, relays=[{"name": far, "kind": "builder"}])
        for near, far in zip(names, names[1:], strict=False)
    ]
    before.append(fence(names[-1], exits=[{"name": "e", "channel": "ipv4", "otherwise": "allow"}]))
    acts = [request("a.example", "blocked") | {"wall_ns": str(n)} for n in (-(2**63), 2**63 - 1)]
    page = report(keys, record(keys, "far.evpack", acts, before), expect=1)
    (label,) = [text for text in page.values("aria-label") if text.startswith("An offending")]
    assert "agent, then relay0, then 26 more relays, then relay27," in label
    assert "2 records dated beyond them" in page.one("section", "Timeline")


def test_hostile_text_stays_text(hostile):
    assert "pwn" not in hostile.values("id")
    assert hostile.one("h2", "<b>").startswith(r"<b>##[x]\x0a::y.evpack")
    for part in ("Findings", "Credentials", "What it could do", "Timeline", "Records"):
        assert "<img id=pwn src=//127.0.0.1/x onerror" in hostile.one("section", part)
    assert r"\xff\xc0" in hostile.one("section", "Credentials")
    assert {"✕ reached, not approved", "✕ not approved"} <= set(hostile.all(".role"))
    assert "abridged" in hostile.one("section", "Records")
    assert re.search(r"Not shown: \d+ more findings", hostile.source)


def test_many_packs_have_a_summary_and_then_the_worst(many):
    assert many.one("h1") == "✕ 2 of 130 packs did not pass"
    assert many.all("h2")[:3] == ["Summary", "./049.evpack ✓ sealed", "./099.evpack ✓ sealed"]
    summary = many.one("#summary")
    assert "✕ 2 refuted ✓ 128 proven" in summary
    assert "Completeness ? unknown" in summary
    assert "in 2 packs R2 fence within approval" in summary
    assert "./junk.evpack ✕ error" in summary
    assert "Listed: 100 of 131. In detail below: 3." in summary
    assert len(many.all("article")) == 4


def test_detail_ends_at_a_number_of_packs_or_at_a_size(keys, hostile):
    small = report(keys, *[RECORDED / "weak.evpack"] * 25, expect=4)
    assert len(small.all("article")) == 1 + 20
    large = report(keys, *["<b>##[x]\n::y.evpack"] * 6, expect=1)
    assert 1 < len(large.all("article")) < 1 + 6


def test_a_large_pack_is_kept_aside_and_without_room_the_verdicts_stand(keys, tmp_path):
    noise = [request("a.example", "blocked", path="/" + os.urandom(10**6).hex()) for _ in range(6)]
    pack = record(keys, "large.evpack", [*noise, request("b.example", "allowed")])
    piped = {"input": pack.read_bytes(), "expect": 1}
    page = report(keys, "-", env=os.environ | {"TMPDIR": str(tmp_path)}, **piped)
    assert "host: b.example" in page.one("section", "Records")
    assert not list(tmp_path.iterdir())
    cramped = report(keys, "-", env=os.environ | {"TMPDIR": str(tmp_path / "absent")}, **piped)
    assert "set TMPDIR" in cramped.one(".alert")
    assert cramped.all(".claim") == page.all(".claim")


@pytest.mark.full
def test_a_million_records_make_a_small_report_that_says_what_it_leaves_out(folder):
    page = report(folder, record_long_haul(folder, 1_000_000), expect=1)
    assert re.search(r"1,00\d,\d{3} records", page.one(".facts"))
    assert len(page.data) < 200_000
    assert "Only what is cited above" in page.one("section", "Records")
    assert re.search(r"Not shown: 43,\d{3} more events", page.source)
    assert "host: paste.example" in page.one("section", "Records")


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    require_sandbox()
    if not shutil.which("chromium"):
        pytest.skip("Chromium is not installed")
    browser = Browser(tmp_path_factory.mktemp("profile"))
    yield browser
    browser.close()


def saved(page, folder):
    (folder / "report.html").write_bytes(page.data)
    return folder / "report.html"


@pytest.mark.full
@pytest.mark.parametrize("name", ["strong", "weak", "busy", "hostile", "many"])
def test_in_a_browser_a_report_is_quiet_fits_a_phone_and_prints(name, browser, request, tmp_path):
    page = request.getfixturevalue(name)
    path = saved(page, tmp_path)
    for width in (1100, 720, 360):
        browser.open(path, width)
        browser.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
        assert browser.evaluate("document.documentElement.scrollWidth") <= width
        assert [url for url in browser.requests() if url != "data:,"] == [path.as_uri()]
        assert browser.complaints() == []
    tags = browser.evaluate("[...document.querySelectorAll('*')].map(e => e.localName)")
    assert [tag for tag in tags if tag != "tbody"] == [tag for tag, _ in page.elements]
    lost = "[...document.links].filter(a => !document.getElementById(a.hash.slice(1))).length"
    assert browser.evaluate(lost) == 0
    assert browser.evaluate("document.links.length") > 10
    if name not in ("hostile", "many"):
        browser.open(path)
        assert 2 <= len(re.findall(rb"/Type /Page\b", browser.pdf())) <= 20


@pytest.mark.full
def test_in_a_browser_the_page_follows_the_theme_and_the_width(browser, weak, tmp_path):
    paper = "getComputedStyle(document.body).backgroundColor"
    pictures = "[...document.querySelectorAll('.map')].map(map => map.checkVisibility())"
    browser.open(saved(weak, tmp_path))
    assert (browser.evaluate(paper), browser.evaluate(pictures)) == (
        "rgb(255, 255, 255)",
        [False, True],
    )
    browser.open(saved(weak, tmp_path), 360, "dark")
    assert (browser.evaluate(paper), browser.evaluate(pictures)) == (
        "rgb(18, 21, 25)",
        [True, False],
    )
    browser.call("Emulation.setEmulatedMedia", media="print")
    assert browser.evaluate(paper) == "rgb(255, 255, 255)"


@pytest.mark.full
def test_in_a_browser_a_link_unfolds_its_record(browser, strong, tmp_path):
    browser.open(saved(strong, tmp_path))
    link = "document.querySelector('.story a')"
    shown = f"document.querySelector({link}.hash + ' pre').checkVisibility()"
    assert not browser.evaluate(shown)
    browser.evaluate(f"{link}.click()")
    assert browser.evaluate(shown)


@pytest.mark.full
def test_in_a_browser_the_policy_stops_markup_that_got_in_anyway(browser, weak, tmp_path):
    planted = b"<main><script>document.title = 'ran'</script><style>main {display: none}</style>"
    path = tmp_path / "planted.html"
    path.write_bytes(weak.data.replace(b"<main>", planted))
    browser.open(path)
    assert browser.evaluate("document.title") != "ran"
    assert browser.evaluate("document.querySelector('main').checkVisibility()")
    assert len(browser.complaints()) == 2


def test_it_shows_limits_overlaps_and_a_lower_bound(keys):
    reading = fence("agent")
    limits = {"memory": str(512 << 20), "processes": "64", "scratch": str(3 << 29)}
    reading["fence_reading"]["fence"]["resources"] = limits
    others = [f"{n:032x}" for n in range(49)]
    acts = [{"overlap": {"host_path": "/w", "run_id": each, "writable": True}} for each in others]
    acts.append({"intervention": {"who": "ann", "what": "stop"}})
    pack = record(keys, "shared.evpack", acts, [reading])
    page = report(keys, pack.name, expect=3)
    for words in (
        "nftables 1.0, with at most 512 MiB of memory, 64 processes, 1.5 GiB of scratch space",
        f"run {others[0]} and 48 more also had /w during this run",
        f"found to share /w, with run {others[0]}",
        "<dd>at least 1</dd>",
    ):
        assert words in page.source
    assert run_command("evpack", "cat", pack).stdout.count('"overlap":{"host_path":"/w"') == 49


def test_spending_and_what_was_blocked_are_shown_as_inert_text(tmp_path):
    run_command("evpack", "init", ".", cwd=tmp_path)
    text = HOSTILE.decode()
    acts = [
        {"model_call": {"model": text}},
        {"spend": {"tokens": "1200"}},
        {"tool_call": {"tool": {"name": text, "site": "provider"}, "outcome": "blocked"}},
        {"artifact": {"system": text, "kind": "push", "name": text, "outcome": "blocked"}},
    ]
    usage = report(tmp_path, record(tmp_path, "a.evpack", acts), expect=3).one(".usage")
    assert usage.startswith("Spent at least 1200 tokens Models at least 1 call, to ")
    assert "Blocked a publication: the push " in usage
    assert "Blocked a request for the provider's tool " in usage
