"""What `evpack reach` makes of squid.conf."""

import pytest
from conftest import CORPUS

FILES = CORPUS / "corpus"


def ask(run, conf, question, expect=0):
    """`question` is `[METHOD|dns] HOST:PORT[/PATH] [from SRC]`."""
    words = question.split()
    flags = []
    if "from" in words:
        flags += ["--as", f"src={words[-1]}"]
        words = words[:-2]
    method = words[0] if len(words) > 1 else "CONNECT"
    flags += ["--protocol", "dns"] if method == "dns" else ["--method", method]
    target, slash, path = words[-1].partition("/")
    if slash:
        flags += ["--path", slash + path]
    return run("evpack", "reach", "--kind", "squid", conf, "--to", target, *flags, expect=expect)


def answer(run, conf, question):
    return ask(run, conf, question).stdout.split()[0]


def write(folder, text, name="squid.conf"):
    """`; ` stands for a line break."""
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.replace("; ", "\n").encode() + b"\n")
    return path


def only(acl):
    return f"acl a {acl}; http_access allow a; http_access deny all"


def all_but(acl):
    return f"acl a {acl}; http_access deny a; http_access allow all"


# A behaviour: a configuration, then the questions that get allow, deny and maybe.
BEHAVIOURS = {
    "no rules deny": ("http_port 3128", "", "a.test:443", ""),
    "a dot takes the domain and all below": (
        only("dstdomain .A.test b.test *.c.test d.test."),
        "a.test:1, x.y.a.test:1, b.test:1",
        "xa.test:1, x.b.test:1, x.c.test:1, d.test:1",
        "192.0.2.1:1",
    ),
    "-n keeps reverse names out": (
        only("dstdomain -n -- .a.test 192.0.2.1"),
        "192.0.2.1:1",
        "192.0.2.2:1, dns 2.2.0.192.in-addr.arpa:53",
        "",
    ),
    "the default is the opposite of the last rule": (
        "acl a port 25; http_access deny a; http_access allow",
        "a.test:26",
        "a.test:25",
        "",
    ),
    "a later line adds to an ACL in any letter case": (
        "acl a port 1; http_access allow A; acl A port 5-7 # 8",
        "a.test:1, a.test:7",
        "a.test:8",
        "",
    ),
    "a continued line passes over comments": (
        only("dstdomain \\\r\n  a.test \\\r\n  # b.test \\\r\n\r\n  c.test\r"),
        "a.test:1, c.test:1",
        "b.test:1",
        "",
    ),
    "two host lists meet": (
        "acl a dstdomain .a.test x.b.test; acl b dstdomain x.a.test .b.test; http_access allow a b",
        "x.a.test:1, x.b.test:1",
        "a.test:1, y.b.test:1",
        "",
    ),
    "groups nest and negate": (
        "acl p port 1; acl q port 2; acl g all-of p CONNECT; acl g all-of q !CONNECT; "
        + all_but("any-of !g"),
        "a.test:1, GET a.test:2",
        "a.test:2, GET a.test:1",
        "",
    ),
    "the client decides src": (
        only("src 10.0.0.3-10.0.0.9 10.1.0.7/255.255.0.0 fc00::/7"),
        "a.test:1 from 10.0.0.9, a.test:1 from 10.1.2.3, a.test:1 from fd00::1",
        "a.test:1 from 10.0.0.2, a.test:1 from 10.0.0.10",
        "a.test:1",
    ),
    "a client that may state its address is unknown": (
        "follow_x_forwarded_for allow all; http_access allow localhost",
        "",
        "",
        "a.test:1 from 10.0.0.1",
    ),
    "a range over an earlier one may be dropped": (
        all_but("dst -n 10.1.0.0/16 10.0.0.0/8"),
        "a.test:1",
        "10.1.0.1:1, dns a.test:53",
        "10.2.0.1:1",
    ),
    "a public name is taken to have public addresses": (
        all_but("dst 10.0.0.0/8"),
        "a.test:1, dns a.test:53",
        "10.0.0.1:1",
        "db:1, db.internal:1",
    ),
    "any name may resolve to an allowed address": (
        only("dst 10.0.0.0/8"),
        "10.0.0.1:1",
        "192.0.2.1:1",
        "a.test:1",
    ),
    "a name denied before dst is not looked up": (
        "acl d dstdomain .a.test; http_access deny !d; http_access deny to_localhost; "
        "http_access deny all",
        "dns x.a.test:53",
        "dns b.test:53, x.a.test:443",
        "dns 1.2.0.192.in-addr.arpa:53",
    ),
    "a reply's ACL looks up what was denied": (
        "acl d dstdomain .a.test; http_access deny all; reply_header_access Via deny d; "
        "deny_info ERR_ACCESS_DENIED to_localhost",
        "",
        "dns b.test:53",
        "dns 1.2.0.192.in-addr.arpa:53",
    ),
    "plain regular expressions are decided": (
        only(r"dstdom_regex -n -i (^|\.)A\.test$ ^(b|c)\.test$ ^[^.]+\.d\.test$ ^x[0-9]\.e\.test$"),
        "a.test:1, x.y.a.test:1, c.test:1, x.d.test:1",
        "xa.test:1, x.b.test:1, x.y.d.test:1, 192.0.2.1:1",
        "x1.e.test:1",
    ),
    "patterns for addresses are decided": (
        all_but(r"dstdom_regex ^([0-9]{1,3}\.){3}[0-9]{1,3}$ ^\[?[0-9a-f:]+\]?$"),
        "a.test:1",
        "192.0.2.1:1, [2001:db8::1]:1",
        "cafe:1",
    ),
    "an ACL that is not modelled doubts only its rule": (
        "acl p port 1; acl t time 09:00-17:00; http_access allow p t",
        "",
        "a.test:2",
        "a.test:1",
    ),
    "a password may be asked for": (
        "acl p port 1; acl u proxy_auth REQUIRED; http_access allow p u; http_access allow all",
        "a.test:2",
        "",
        "a.test:1",
    ),
    "a tunnel has no scheme": (only("proto HTTP"), "GET a.test:1", "a.test:1", ""),
    "a tunnel has no path": (only("url_regex ^https?://a"), "", "a.test:1", "GET a.test:1"),
    "manager is a path": (
        "http_access deny manager",
        "a.test:1, GET a.test:1/x",
        "GET a.test:1/squid-internal-mgr/menu",
        "",
    ),
    "conditionals choose": (
        "if 1 = 2; acl a port 1; else; acl a port 2; endif; http_access allow a",
        "a.test:2",
        "a.test:1",
        "",
    ),
    "quoted values are not files": (
        "configuration_includes_quoted_values on; " + only('dstdomain "a.test"'),
        "a.test:1",
        "b.test:1",
        "",
    ),
    "a missing list may hold anything": (
        only('dstdomain a.test "/absent/list"'),
        "a.test:1",
        "",
        "b.test:1",
    ),
    "miss_access can only refuse": (
        "miss_access deny all; " + only("port 1"),
        "",
        "a.test:2",
        "a.test:1",
    ),
}


@pytest.mark.parametrize("behaviour", BEHAVIOURS)
def test_behaviour(run, tmp_path, behaviour):
    text, *questions = BEHAVIOURS[behaviour]
    conf = write(tmp_path, text)
    expected = {
        question: verdict
        for verdict, listed in zip(("allow", "deny", "maybe"), questions, strict=True)
        for question in filter(None, listed.split(", "))
    }
    assert {question: answer(run, conf, question) for question in expected} == expected


@pytest.mark.parametrize(
    "line",
    [
        "cache_peer parent.test parent 3128 0 login=user:hunter2",
        "url_rewrite_program /bin/rewrite hunter2",
        "ssl_bump bump all",
        "http_port 3129 intercept",
        "https_port 443 accel",
        "icap_enable on",
        "icp_port 3130",
        "append_domain .a.test",
        "a_new_directive on",
        "include /absent/*.conf",
        "if ${process_number} = 1; http_access allow all; endif",
    ],
)
def test_what_can_change_routing_is_named_and_its_secrets_are_not(run, tmp_path, line):
    conf = write(tmp_path, f"icp_port 0; {line}; http_access deny all")
    said = ask(run, conf, "a.test:443").stdout
    assert said.startswith("maybe")
    assert f"squid.conf:{3 if line.startswith('if') else 2}" in said
    assert "hunter2" not in said


def test_includes_and_lists_are_found_beside_the_file_in_order(run, tmp_path):
    folder = tmp_path / "a [copy]"
    write(folder, "# hosts; a.test # ours\r; ; b.test c.test", "hosts.txt")
    write(folder, 'acl a dstdomain "/absent/hosts.txt"; http_access deny a', "conf.d/1.conf")
    write(folder, "http_access allow all", "conf.d/2.conf")
    conf = write(folder, "include /absent/conf.d/*.conf")
    assert "conf.d/1.conf:2" in ask(run, conf, "a.test:1").stdout
    assert [answer(run, conf, f"{name}.test:1") for name in "abc"] == ["deny", "allow", "allow"]


def test_a_list_with_lone_carriage_returns_is_refused(run, tmp_path):
    write(tmp_path, "a.test\rb.test", "list")
    conf = write(tmp_path, only('dstdomain "list"'))
    assert "list:1: Squid does not end a line" in ask(run, conf, "a.test:1", expect=2).stderr


def test_a_byte_order_mark_puts_the_first_value_of_a_list_in_doubt(run, tmp_path):
    write(tmp_path, "\ufeffa.test; b.test", "list")
    conf = write(tmp_path, "\ufeff" + all_but('dstdomain "list"'))
    assert [answer(run, conf, f"{name}.test:1") for name in "abc"] == ["maybe", "deny", "allow"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("http_access allow nobody", ":1: no ACL is named nobody"),
        ("http_access permit all", ":1: http_access needs `allow` or `deny`"),
        ("acl a", ":1: this ACL has no type"),
        ("acl a port 1; acl a src all", ":2: the ACL a already has the type port"),
        (only("port https"), ":1: `https` is no port"),
        (only("dstdomain -x a.test"), ":1: dstdomain has no flag -x"),
        ("acl a any-of all; " + only("any-of a"), ":2: the ACL a holds itself"),
        ("include squid.conf", "includes itself"),
        ("if true", ":1: this `if` never ends"),
        ("else", ":1: `else` has no `if`"),
        ("# a\rhttp_access allow all", ":1: Squid does not end a line at a lone CR"),
    ],
)
def test_a_mistake_is_refused_with_its_line(run, tmp_path, text, message):
    assert message in ask(run, write(tmp_path, text), "a.test:1", expect=2).stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("access_log none", "keeps requests out of the access log"),
        ("access_log stdio:/log squid !localhost", "ACLs keep some requests out"),
        ("access_log stdio:/log logformat=squid !localhost", "ACLs keep some requests out"),
        (only("dstdomain *.a.test"), "`*.a.test` matches no host"),
        ("http_access deny localhost", "allows whatever no rule matches"),
    ],
)
def test_check_warns_of_a_trap(run, folder, text, message):
    conf = write(folder, text)
    said = run(
        "evpack", "check", "--policy", folder / "policy.yaml", "--kind", "squid", conf, expect=None
    )
    assert message in said.stdout


@pytest.mark.corpus
def test_published_configurations_get_their_labels(run):
    rows = [line.split("\t") for line in (FILES / "expected-reach.tsv").read_text().splitlines()]
    rows = [row for row in rows if row[0].startswith("squid/")]
    assert rows
    for file, labels, host, port, _, expected, why in rows:
        given = dict(label.split("=") for label in labels.split(";"))
        question = f"{given['method']} {host}:{port} from {given['src']}"
        assert answer(run, FILES / file, question) == expected, (file, question, why)
