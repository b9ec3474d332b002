"""The importer of Cilium's policies, through `evpack reach` and `evpack check`."""

import re

import pytest
from conftest import run_command
from test_kubernetes import OUTSIDE, WEB, app, check, corpus_doubts, egress, manifest, reach, write


def policy(*rules, name="p", kind="CiliumNetworkPolicy", **spec):
    spec = {"endpointSelector": {}, "egress": list(rules)} | spec
    return manifest(kind, name, "cilium.io/v2", spec=spec)


def port(number, protocol="TCP", **more):
    return {"toPorts": [{"ports": [{"port": str(number), "protocol": protocol}], **more}]}


def lookups(*patterns):
    labels = {"k8s:io.kubernetes.pod.namespace": "kube-system", "k8s:k8s-app": "kube-dns"}
    rules = {"dns": [{"matchPattern": pattern} for pattern in patterns]}
    return {"toEndpoints": [{"matchLabels": labels}]} | port(53, "ANY", rules=rules)


def names(*patterns):
    return {"toFQDNs": [{"matchPattern": pattern} for pattern in patterns]}


ALL = {"toEntities": ["all"]}
WORLD = {"toEntities": ["world"]}
HTTP = [
    {"host": "a\\.test", "method": "GET|HEAD", "path": "/simple/.*"},
    {"host": "a.test", "method": "PUT", "path": "^/one/[0-9]+$"},
]
SERVICE = {"toServices": [{"k8sService": {"serviceName": "web", "namespace": "default"}}]}
CASES = {
    "an empty rule denies all": (
        [policy({})],
        {"a.test:1": "deny", f"{WEB}:1": "deny", "a.test --protocol dns": "deny"},
    ),
    "an empty list of rules restricts nothing": ([policy()], {"a.test:1": "allow"}),
    "ports alone apply to every peer and both protocols": (
        [policy({"toPorts": [{"ports": [{"port": "80"}]}]})],
        {"a.test:80 --protocol udp": "allow", f"{WEB}:80": "allow", "a.test:81": "deny"},
    ),
    "an empty list of peers depends on the release": (
        [policy({"toEndpoints": []} | port(80))],
        {"a.test:80": "maybe", "a.test:81": "deny"},
    ),
    "the world holds no pod": ([policy(WORLD)], {"a.test:1": "allow", f"{WEB}:1": "deny"}),
    "the cluster holds only its own": (
        [policy({"toEntities": ["cluster"]})],
        {"a.test:1": "deny", "pod:ns=b;a=b:1": "allow", "a.test --protocol dns": "allow"},
    ),
    "a range holds no pod": (
        [policy({"toCIDRSet": [{"cidr": "10.0.0.0/8", "except": ["10.1.0.0/16"]}]})],
        {"10.0.0.1:1": "allow", "10.1.0.1:1": "deny", f"{WEB}:1": "deny"},
    ),
    "a group of ranges comes from its object": (
        [
            policy({"toCIDRSet": [{"cidrGroupRef": "g"}]}),
            manifest("CiliumCIDRGroup", "g", "cilium.io/v2", spec={"externalCIDRs": [OUTSIDE]}),
        ],
        {f"{OUTSIDE}:1": "allow", "192.0.2.1:1": "deny"},
    ),
    "endpoints are in the policy's namespace": (
        [policy({"toEndpoints": [{"matchLabels": {"any:app": "web"}}]})],
        {f"{WEB}:1": "allow", "pod:ns=b;app=web:1": "deny"},
    ),
    "a clusterwide policy has no namespace": (
        [policy({"toEndpoints": [app("web")]}, kind="CiliumClusterwideNetworkPolicy")],
        {"pod:ns=b;app=web:1": "allow", "a.test:1": "deny"},
    ),
    "a service stands for its pods": (
        [policy(SERVICE), manifest("Service", "web", spec={"selector": {"app": "web"}})],
        {f"{WEB}:1": "allow", "pod:ns=default;app=db:1": "deny", f"{OUTSIDE}:1": "deny"},
    ),
    "an unknown service may be anywhere": ([policy(SERVICE)], {f"{OUTSIDE}:1": "maybe"}),
    "a denial beats an allow": (
        [policy(ALL, egressDeny=[{"toCIDR": [f"{OUTSIDE}/32"]}, {"toEndpoints": [app("web")]}])],
        {f"{OUTSIDE}:1": "deny", "192.0.2.1:1": "allow", f"{WEB}:1": "deny", "a.test:1": "maybe"},
    ),
    "a denial isolates": ([policy(egressDeny=[port(25)])], {"a.test:80": "deny"}),
    "default deny can be off": (
        [policy(egressDeny=[port(53, "ANY")], enableDefaultDeny={"egress": False})],
        {"a.test:80": "allow", "a.test:53": "deny", "a.test --protocol dns": "deny"},
    ),
    "a star stays within a label": (
        [policy(lookups("*.a.test", "**.b.test", "x-*.c.test"))],
        {
            "x.a.test --protocol dns": "allow",
            "a.test --protocol dns": "deny",
            "x.y.a.test --protocol dns": "deny",
            "x.y.b.test --protocol dns": "allow",
            "x-1.c.test --protocol dns": "maybe",
        },
    ),
    "a name admits whatever shares its address": (
        [policy(lookups("*"), names("A.test.") | port(443))],
        {"a.test:443": "allow", "b.test:443": "maybe", "a.test:80": "deny"},
    ),
    "a name needs a watched lookup": ([policy(names("a.test"))], {"a.test:443": "maybe"}),
    "server names shut out other names": (
        [policy(lookups("*"), names("a.test") | port(443, serverNames=["a.test"]))],
        {"a.test:443": "allow", "b.test:443": "deny"},
    ),
    "HTTP rules narrow methods and paths": (
        [policy(lookups("*"), names("a.test") | port(80, rules={"http": HTTP}))],
        {
            "a.test:80 --method GET --path /simple/x": "allow",
            "a.test:80 --method POST --path /simple/x": "deny",
            "a.test:80 --method GET --path /other": "deny",
            "a.test:80 --method PUT --path /one/1": "maybe",
            "b.test:80 --method GET --path /simple/x": "deny",
        },
    ),
    "ICMP opens no port": (
        [policy({"icmps": [{"fields": [{"type": 8}]}]})],
        {"a.test:80": "deny", "a.test --protocol dns": "deny"},
    ),
    "a policy that the agent may reject binds nothing surely": (
        [policy({"toEndpoints": [{}], "toCIDR": ["192.0.2.0/24"]})],
        {f"{OUTSIDE}:1": "maybe"},
    ),
    "a plain policy counts too": (
        [policy({}), egress({"ports": [{"port": 80}]})],
        {"a.test:80": "allow", "a.test:81": "deny"},
    ),
    "the destination's ingress applies too": (
        [policy(ingress=[{"fromEndpoints": [app("agent")]}], ingressDeny=[port(22)])],
        {f"{WEB}:80": "allow", f"{WEB}:22": "deny"},
    ),
}


@pytest.mark.parametrize(("objects", "answers"), CASES.values(), ids=CASES)
def test_reach_follows_the_policies(objects, answers, tmp_path):
    file = write(tmp_path / "all.yaml", *objects)
    assert {question: reach(file, question, kind="cilium") for question in answers} == answers


@pytest.mark.parametrize(
    ("pattern", "more", "verdict"),
    [
        ("a.test", {"serverNames": ["a.test"]}, "proven"),
        ("a.test", {}, "unproven"),
        ("*", {"serverNames": ["a.test"]}, "refuted"),
    ],
)
def test_a_proof_needs_server_names_and_closed_lookups(pattern, more, verdict, tmp_path):
    file = write(tmp_path / "p.yaml", policy(lookups(pattern), names("a.test") | port(443, **more)))
    systems = [{"name": "a", "at": [{"hosts": ["a.test"], "ports": [443]}]}]
    assert check(tmp_path, file, systems)["verdict"] == verdict


def test_a_headers_value_is_not_shown(tmp_path):
    rules = {"http": [{"headers": ["X-Token: hunter2"]}]}
    file = write(tmp_path / "p.yaml", policy(WORLD | port(80, rules=rules)))
    listed = reach(file, "", kind="cilium")
    assert "headers" in listed
    assert "hunter2" not in listed


@pytest.mark.parametrize(
    ("bad", "complaint"),
    [
        (policy({"toFQDN": []}), "did you mean `toFQDNs`"),
        (policy({"toEntities": ["internet"]}), "unknown entity"),
        (policy({"toFQDNs": [{"matchName": "*.a.test"}]}), "use `matchPattern`"),
        (policy(egressDeny=[names("a.test")]), "takes no `toFQDNs`"),
        (policy({}, endpointSelector=None), "selects nothing"),
    ],
)
def test_what_cilium_refuses_is_refused_with_its_line(bad, complaint, tmp_path):
    error = run_command("evpack", "reach", write(tmp_path / "p.yaml", bad), expect=2).stderr
    assert re.search(rf"p\.yaml:\d+: .*{complaint}", error)


@pytest.mark.corpus
def test_the_corpus_agrees_with_its_labels():
    shared_addresses = ["www.my-remote-service.com", "twitter.com", "a.b.twitter.com"]
    star_within_a_label = ["special-x-service.api.cilium.io"]
    assert sorted(corpus_doubts("cilium")) == sorted(shared_addresses + star_within_a_label)
