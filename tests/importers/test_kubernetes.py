"""The importer of NetworkPolicy, through `evpack reach` and `evpack check`."""

import csv
import ipaddress
import itertools
import json
import random
import re
import time

import pytest
from conftest import CORPUS, run_command
from corpus_rows import destination_of
from venvs import cached_venv

FILES = CORPUS / "corpus"
AGENT = "ns=default;app=agent"
WEB = "pod:ns=default;app=web"
OUTSIDE = "198.51.100.7"
KUBE_DNS = {
    "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "kube-system"}},
    "podSelector": {"matchLabels": {"k8s-app": "kube-dns"}},
}


def manifest(kind, name, version="v1", ns="default", labels=None, **body):
    metadata = {"name": name, "namespace": ns, "labels": labels or {}}
    return {"apiVersion": version, "kind": kind, "metadata": metadata, **body}


def policy(name="p", ns="default", **spec):
    spec = {"podSelector": {}} | spec
    return manifest("NetworkPolicy", name, "networking.k8s.io/v1", ns, spec=spec)


def egress(*rules, **spec):
    return policy(policyTypes=["Egress"], egress=list(rules), **spec)


def pod(name, ns="default", labels=None, ports=(), **spec):
    spec["containers"] = [{"name": "main", "image": "main", "ports": list(ports)}]
    return manifest("Pod", name, ns=ns, labels=labels or {"app": name}, spec=spec)


def app(name):
    return {"matchLabels": {"app": name}}


def write(path, *objects):
    path.write_text("\n---\n".join(json.dumps(one, indent=1) for one in objects))
    return path


def as_flags(subject):
    return [word for pair in subject.split(";") if pair for word in ("--as", pair)]


def reach(files, question, subject=AGENT, kind="k8s"):
    """`question` is what follows --to, or nothing for the list of rules."""
    files = files if isinstance(files, list) else [files]
    to = ["--to", *question.split()] if question else []
    output = run_command("evpack", "reach", "--kind", kind, *files, *as_flags(subject), *to).stdout
    return output.split()[0] if question else output


def check(folder, file, systems, subject=AGENT):
    approved = folder / "policy.yaml"
    systems = [{"assume": ["no_relay", "keeps_nothing"]} | system for system in systems]
    approved.write_text(json.dumps({"version": 1} | ({"systems": systems} if systems else {})))
    command = ["evpack", "check", "--policy", approved, "--format", "json", *as_flags(subject)]
    result = run_command(*command, file, expect=None)
    assert result.returncode != 2, result.stderr
    return json.loads(result.stdout)["configs"][0]


def corpus_doubts(kind):
    """Asserts that no answer contradicts its label, and gives the destinations that got `maybe`."""
    with (FILES / "expected-reach.tsv").open() as table:
        rows = [r for r in csv.DictReader(table, delimiter="\t") if r["file"].startswith(kind)]
    assert rows
    doubts = []
    for row in rows:
        host, protocol = destination_of(row)
        question = f"{host}:{row['port']} --protocol {protocol}"
        answer = reach(FILES / row["file"], question, row["subject"], kind)
        assert answer in (row["verdict"], "maybe"), row
        if answer == "maybe":
            doubts.append(host)
    return doubts


BLOCK = {"ipBlock": {"cidr": "198.51.100.9/24", "except": ["198.51.100.128/25"]}}
TEAM = {"to": [{"namespaceSelector": {"matchLabels": {"team": "a"}}}]}
NAMED = egress({"to": [{"podSelector": {}}], "ports": [{"port": "http"}]})
NOT_WEB = {"matchExpressions": [{"key": "app", "operator": "NotIn", "values": ["web"]}]}
NO_TIER = {"matchExpressions": [{"key": "tier", "operator": "DoesNotExist"}]}
FROM_AGENT = {"from": [{"podSelector": app("agent")}], "ports": [{"port": 80}]}
CASES = {
    "a pod that no policy selects reaches everything": (
        [egress(podSelector=app("other"))],
        {"a.test:443": "allow", "[2001:db8::1]:1": "allow", "a.test --protocol dns": "allow"},
    ),
    "an empty egress without policy types restricts nothing": (
        [policy(egress=[])],
        {f"{OUTSIDE}:443": "allow", f"{WEB}:80": "deny"},
    ),
    "egress rules imply the type": (
        [policy(egress=[{"ports": [{"port": 80}]}])],
        {"a.test:80": "allow", "a.test:81": "deny", "a.test:80 --protocol udp": "deny"},
    ),
    "egress rules need the type if types are listed": (
        [policy(policyTypes=["Ingress"], egress=[{"ports": [{"port": 80}]}])],
        {"a.test:81": "allow"},
    ),
    "empty lists in a rule mean all": (
        [egress({"to": [], "ports": []})],
        {"a.test:1": "allow", f"{WEB}:1": "allow", "a.test --protocol dns": "allow"},
    ),
    "a block has exceptions and a range of ports": (
        [egress({"to": [BLOCK], "ports": [{"port": 80, "endPort": 90}]})],
        {
            f"{OUTSIDE}:90": "allow",
            f"{OUTSIDE}:91": "deny",
            "198.51.100.200:80": "deny",
            "a.test:80": "maybe",
            f"{WEB}:80": "deny",
        },
    ),
    "a private block may hold a pod or a resolver": (
        [egress({"to": [{"ipBlock": {"cidr": "10.0.0.0/8"}}]})],
        {f"{WEB}:80": "maybe", "a.test --protocol dns": "maybe", "[2001:db8::1]:80": "deny"},
    ),
    "an exception binds only its own block": (
        [egress({"to": [BLOCK]}, {"to": [{"ipBlock": {"cidr": "198.51.100.200/32"}}]})],
        {"198.51.100.200:80": "allow"},
    ),
    "the cluster's resolver forwards every name": (
        [egress({"to": [KUBE_DNS], "ports": [{"port": 53, "protocol": "UDP"}]})],
        {"a.test --protocol dns": "allow", f"{OUTSIDE}:53 --protocol udp": "deny"},
    ),
    "a pod selector stays in its namespace": (
        [egress({"to": [{"podSelector": NOT_WEB}]})],
        {
            f"{WEB}:80": "deny",
            "pod:ns=default;tier=db:80": "allow",
            "pod:ns=other;tier=db:80": "deny",
            "pod:ns=default:80": "maybe",
            "a.test --protocol dns": "deny",
        },
    ),
    "an expression reaches into the selected namespaces": (
        [egress({"to": [{"namespaceSelector": {}, "podSelector": NO_TIER}]})],
        {"pod:ns=other;app=web:80": "allow", "pod:ns=other;tier=db:80": "deny"},
    ),
    "a namespace's labels come from its object": (
        [
            egress(TEAM),
            manifest("Namespace", "a", labels={"team": "a"}),
            manifest("Namespace", "b"),
        ],
        {"pod:ns=a;x=y:80": "allow", "pod:ns=b;x=y:80": "deny", "pod:ns=c;x=y:80": "maybe"},
    ),
    "a port's name comes from the destination": (
        [NAMED, pod("web", ports=[{"name": "http", "containerPort": 8080}])],
        {
            f"{WEB}:8080": "allow",
            f"{WEB}:80": "deny",
            "pod:ns=default;app=absent:80": "maybe",
            f"{OUTSIDE}:8080": "deny",
        },
    ),
    "SCTP opens neither TCP nor UDP": (
        [egress({"ports": [{"port": 80, "protocol": "SCTP"}]})],
        {f"{OUTSIDE}:80": "deny", f"{OUTSIDE}:80 --protocol udp": "deny"},
    ),
    "the destination's ingress applies too": (
        [policy(podSelector=app("web"), ingress=[FROM_AGENT])],
        {f"{WEB}:80": "allow", f"{WEB}:81": "deny"},
    ),
    "the host's network may escape policies": (
        [egress(), pod("agent", hostNetwork=True)],
        {f"{OUTSIDE}:443": "maybe"},
    ),
    "another kind of policy may allow more": (
        [egress(), manifest("NetworkPolicy", "p", "projectcalico.org/v3")],
        {f"{OUTSIDE}:443": "maybe", f"{WEB}:80": "maybe"},
    ),
    "unrelated objects are passed over": (
        [egress(), manifest("ConfigMap", "p"), pod("other", hostNetwork=True)],
        {f"{OUTSIDE}:443": "deny"},
    ),
    "letter case in a kind is passed over": (
        [egress() | {"kind": "NETWORKPOLICY"}],
        {"a.test:1": "deny"},
    ),
    "the last object of a name stands": ([egress({}), egress()], {f"{OUTSIDE}:443": "deny"}),
    "a list holds objects": (
        [{"apiVersion": "v1", "kind": "List", "items": [egress()]}],
        {f"{OUTSIDE}:443": "deny"},
    ),
    "a typed list gives its items their kind": (
        [
            {
                "apiVersion": "networking.k8s.io/v1",
                "kind": "NetworkPolicyList",
                "items": [{"spec": egress()["spec"]}],
            }
        ],
        {f"{OUTSIDE}:443": "deny"},
    ),
}


@pytest.mark.parametrize(("objects", "answers"), CASES.values(), ids=CASES)
def test_reach_follows_the_policies(objects, answers, tmp_path):
    file = write(tmp_path / "all.yaml", *objects)
    assert {question: reach(file, question) for question in answers} == answers


def test_the_policies_of_several_files_add_up(tmp_path):
    closed = write(tmp_path / "a.json", egress())
    opened = write(tmp_path / "b.json", egress({"to": [BLOCK]}, name="q"))
    assert reach([closed, opened], f"{OUTSIDE}:1") == "allow"


def test_labels_that_are_not_given_are_unknown(tmp_path):
    file = write(tmp_path / "p.yaml", egress(podSelector=app("agent")))
    answers = [reach(file, "a.test:1", subject) for subject in ("ns=default", "app=agent", AGENT)]
    assert answers == ["maybe", "maybe", "deny"]


def test_a_pod_is_known_by_its_template_though_its_controller_adds_labels(tmp_path):
    template = pod("agent", hostNetwork=True)
    deployment = manifest("Deployment", "agent", "apps/v1", spec={"template": template})
    file = write(tmp_path / "p.yaml", egress(), deployment)
    assert reach(file, "a.test:1", f"{AGENT};pod-template-hash=5d") == "maybe"


def test_with_no_pod_named_check_judges_the_selected_ones_and_says_so(tmp_path):
    file = write(tmp_path / "p.yaml", egress({"to": [BLOCK]}, podSelector=app("agent")))
    result = check(tmp_path, file, [], subject="")
    assert result["verdict"] == "refuted"
    assert any("any other pod" in warning["message"] for warning in result["warnings"])
    write(file, egress(podSelector=app("agent")))
    assert check(tmp_path, file, [], subject="")["verdict"] == "proven"


def test_a_policy_approves_pods_by_name(tmp_path):
    rule = {"to": [{"podSelector": app("web")}], "ports": [{"port": 80}]}
    file = write(tmp_path / "p.yaml", egress(rule))
    assert check(tmp_path, file, [])["verdict"] == "unproven"
    assert check(tmp_path, file, [{"name": "pods:default/app=web"}])["verdict"] == "proven"


@pytest.mark.parametrize(
    ("bad", "complaint"),
    [
        (policy(egres=[]), "did you mean `egress`"),
        (policy(egress={"to": []}), "must be a list"),
        (egress({"to": [{}]}), "either `ipBlock` or selectors"),
        (egress({"to": [{"ipBlock": {"cidr": "10.0.0.0/33"}}]}), "not a CIDR range"),
        (egress({"to": [{"ipBlock": BLOCK["ipBlock"] | {"cidr": "10.0.0.0/8"}}]}), "within `cidr`"),
        (egress({"ports": [{"port": 70000}]}), "not a port"),
        (egress({"ports": [{"port": 90, "endPort": 80}]}), "no higher"),
        (egress({"ports": [{"protocol": "ICMP"}]}), "TCP, UDP or SCTP"),
        (policy(podSelector={"app": "web"}), "unknown key `app`"),
        (policy() | {"kind": "NetworkPolicy."}, "is no kind"),
        (None, "holds no object"),
        ({"spec": {}}, "no Kubernetes object"),
    ],
)
def test_what_the_api_server_refuses_is_refused_with_its_line(bad, complaint, tmp_path):
    file = write(tmp_path / "p.yaml", bad)
    error = run_command("evpack", "reach", "--kind", "k8s", file, expect=2).stderr
    assert re.search(rf"p\.yaml:\d+: .*{complaint}", error)


@pytest.mark.corpus
def test_the_corpus_agrees_with_its_labels():
    assert corpus_doubts("k8s") == []


@pytest.mark.corpus
@pytest.mark.parametrize(
    ("example", "ns", "apps"),
    [
        (
            "netpol-analysis-example-minimal",
            "default",
            {"frontend": "frontend", "backend": "backendservice"},
        ),
        ("netpol_named_port_test_2", "helloworld", {"pod-a": "app-a", "new-pod": "app-b"}),
    ],
)
def test_netpol_analyzers_connection_lists_agree(example, ns, apps):
    folder = FILES / "k8s/netpol-analyzer" / example
    listed = (folder / "expected_connlist.txt").read_text()
    pods = {f"{ns}/{name}[Deployment]": f"ns={ns};app={label}" for name, label in apps.items()}
    targets = {name: f"pod:{labels}" for name, labels in pods.items()}
    targets["0.0.0.0-255.255.255.255[External]"] = OUTSIDE
    for source, target in itertools.product(pods, targets):
        found = re.search(re.escape(f"{source} => {target} : ") + "(.*)", listed)
        for protocol, port in itertools.product(("tcp", "udp"), (53, 8080, 8956, 9090)):
            passes = found and found[1] in ("All Connections", f"{protocol.upper()} {port}")
            question = f"{targets[target]}:{port} --protocol {protocol}"
            answer = reach(sorted(folder.glob("*.yaml")), question, pods[source])
            assert source == target or answer == ("allow" if passes else "deny"), question


@pytest.mark.corpus
def test_the_analyzers_connectivity_map_agrees():
    file = FILES / "k8s/nca/test18/test18-networkpolicy.yaml"
    targets = ["49.50.0.0", "49.50.0.1", "49.50.0.2", "pod:ns=kube-system-new;a=b"]
    targets.append("pod:ns=default;a=b")
    for labels, expected in {
        "tier=frontend": "allow deny allow deny deny",
        "tier=not_frontend_for_demo": "allow allow allow allow deny",
        "a=b": "allow allow allow allow deny",
    }.items():
        answers = [reach(file, f"{to}:80", f"ns=kube-system-new;{labels}") for to in targets]
        assert answers == expected.split()


@pytest.mark.corpus
def test_the_analyzers_old_policy_is_within_its_new_one_and_not_the_reverse(tmp_path):
    old = [{"hosts": ["128.0.0.0/2"], "ports": ["53-54"], "protocols": ["tcp"]}]
    new = [old[0] | {"ports": ["53-55"]}, {"hosts": ["0.0.0.0/10"]}]

    def verdict(name, at):
        file = FILES / f"k8s/nca/regression/regression-withIpBlock-{name}.yaml"
        systems = [{"name": "other", "at": [*at, {"hosts": ["**"], "protocols": ["dns"]}]}]
        return check(tmp_path, file, systems, "ns=kube-system;tier=frontend")["verdict"]

    assert [verdict("old", new), verdict("new", old)] == ["proven", "refuted"]


ANALYZER = ["network-config-analyzer==2.1.0", "ghapi==1.0.6", "fastcore==2.3.24"]
RANGES = ["0.0.0.0/0", "10.0.0.0/8", "10.1.0.0/16", "10.1.2.0/24", "192.0.2.0/24", "192.0.2.8/32"]
PORTS = [{"port": 80}, {"port": 81}, {"port": 80, "endPort": 81}, {}]
PODS = {"a": {"app": "a", "tier": "x"}, "b": {"app": "b"}}
WORLD = [
    *(
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": n, "labels": {"team": n}}}
        for n in PODS
    ),
    *(pod(name, name, labels) for name, labels in PODS.items()),
]


@pytest.fixture(scope="module")
def analyzer():
    return cached_venv("analyzer", *ANALYZER)


def analyzer_containment(python, folder, pairs):
    """Whether the first file of each pair allows no more than the second, in one process."""
    scheme = {
        "namespaceList": "world.yaml",
        "podList": "world.yaml",
        "networkConfigList": [
            {"name": file.stem, "networkPolicyList": [file.name]} for pair in pairs for file in pair
        ],
        "queries": [{"name": a.stem, "containment": [b.stem, a.stem]} for a, b in pairs],
    }
    write(folder / "world.yaml", *WORLD)
    command = [python, "-m", "nca", "--scheme", write(folder / "scheme.yaml", scheme)]
    output = run_command(*command, expect=None).stdout
    said = dict(re.findall(r"(a\d+) is (not |)contained in b\d+", output))
    assert len(said) == len(pairs), output
    return [said[a.stem] == "" for a, _ in pairs]


def assert_agreement(python, folder, pairs, contained):
    start = time.monotonic()
    ours = [contained(index) for index in range(len(pairs))]
    middle = time.monotonic()
    assert ours == analyzer_containment(python, folder, pairs)
    assert 0.1 < sum(ours) / len(ours) < 0.9
    times = f"evpack {middle - start:.1f} s, analyzer {time.monotonic() - middle:.1f} s"
    print(f"{sum(ours)} of {len(ours)} contained; {times}")


def random_ports(rng):
    chosen = rng.sample(PORTS, rng.randint(0, 2))
    return [port | {"protocol": rng.choice(["TCP", "UDP"])} for port in chosen]


def random_block_rule(rng):
    outer = ipaddress.ip_network(rng.choice(RANGES))
    inner = [r for r in RANGES if r != str(outer) and ipaddress.ip_network(r).subnet_of(outer)]
    block = {"cidr": str(outer), "except": rng.sample(inner, min(len(inner), rng.randint(0, 1)))}
    return {"to": [{"ipBlock": block}], "ports": random_ports(rng)}


def approval_of(rule):
    block = rule["to"][0]["ipBlock"]
    hosts = [ipaddress.ip_network(block["cidr"])]
    for hole in block["except"]:
        hosts = hosts[0].address_exclude(ipaddress.ip_network(hole))
    at = {"hosts": [str(host) for host in hosts]}
    for port in rule["ports"]:
        ports = f"{port.get('port', 1)}-{port.get('endPort', port.get('port', 65535))}"
        yield at | {"protocols": [port["protocol"]], "ports": [ports]}
    if not rule["ports"]:
        yield at


@pytest.mark.full
def test_containment_of_addresses_agrees_with_the_analyzer(analyzer, tmp_path):
    rng = random.Random(5)
    rules = [[[random_block_rule(rng) for _ in range(n)] for n in (2, 5)] for _ in range(100)]
    pairs = [
        [
            write(tmp_path / f"{side}{i}.yaml", egress(*one, ns="a"))
            for side, one in zip("ab", two, strict=True)
        ]
        for i, two in enumerate(rules)
    ]

    def contained(index):
        at = [one for rule in rules[index][1] for one in approval_of(rule)]
        systems = [{"name": "other", "at": [*at, {"hosts": ["**"], "protocols": ["dns"]}]}]
        verdict = check(tmp_path, pairs[index][0], systems, "ns=a;app=a")["verdict"]
        return {"proven": True, "refuted": False}[verdict]

    assert_agreement(analyzer, tmp_path, pairs, contained)


def random_selector(rng, keys):
    key, value = rng.choice(keys), rng.choice("abx")
    operator = rng.choice(["In", "NotIn", "Exists", "DoesNotExist"])
    values = {"values": [value, "a"]} if operator.endswith("In") else {}
    expression = {"matchExpressions": [{"key": key, "operator": operator} | values]}
    return rng.choice([{}, {}, expression, expression, {"matchLabels": {key: value}}])


def random_pod_policies(rng):
    """Every pod is isolated both ways, so only traffic between pods can differ."""

    def rule(side):
        peer = {"podSelector": random_selector(rng, ["app", "tier"])}
        # The analyzer wrongly holds Exists and DoesNotExist to the policy's own namespace.
        if "Exist" not in str(peer):
            peer["namespaceSelector"] = random_selector(rng, ["team"])
        return {side: [peer], "ports": random_ports(rng)}

    for ns in PODS:
        yield policy("closed", ns, policyTypes=["Ingress", "Egress"])
        for name in "pq":
            rules = {"egress": [rule("to"), rule("to")], "ingress": [rule("from"), rule("from")]}
            yield policy(name, ns, podSelector=random_selector(rng, ["app", "tier"]), **rules)


@pytest.mark.full
def test_containment_between_pods_agrees_with_the_analyzer(analyzer, tmp_path):
    rng = random.Random(5)
    world = write(tmp_path / "world.yaml", *WORLD)
    pairs = [
        [write(tmp_path / f"{side}{i}.yaml", *random_pod_policies(rng)) for side in "ab"]
        for i in range(40)
    ]
    pods = [";".join(map("=".join, ({"ns": ns} | labels).items())) for ns, labels in PODS.items()]
    questions = [
        (f"pod:{target}:{port} --protocol {protocol}", source)
        for source, target in itertools.product(pods, pods)
        for port in (80, 81, 82)
        for protocol in ("tcp", "udp")
    ]

    def allows(file, question):
        return {"allow": True, "deny": False}[reach([world, file], *question)]

    def contained(index):
        a, b = pairs[index]
        return all(allows(b, question) for question in questions if allows(a, question))

    assert_agreement(analyzer, tmp_path, pairs, contained)
