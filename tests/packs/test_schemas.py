"""The published JSON Schemas agree with the programs."""

import copy
import json
import re
import sys

import jsonschema
import pytest
import yaml
from conftest import ROOT, run_command
from report_tools import DEMO, VECTORS, record_roster, record_run

SCHEMAS = ROOT / "spec" / "schemas"


class Loader(yaml.SafeLoader):
    """Leaves a date as text, as YAML 1.2 does."""


Loader.add_constructor("tag:yaml.org,2002:timestamp", Loader.construct_scalar)


def load(text):
    return yaml.load(text, Loader)


def schema_of(kind):
    schema = json.loads((SCHEMAS / f"{kind}.schema.json").read_text())
    jsonschema.Draft7Validator.check_schema(schema)
    return schema


VALIDATORS = {kind: jsonschema.Draft7Validator(schema_of(kind)) for kind in ("plan", "policy")}


def refusal(kind, text, folder):
    """What the program's own reader says against the file, if anything."""
    (folder / f"{kind}.yaml").write_text(text)
    # Each reads that file, and then stops for want of another.
    (folder / "keys" / "supervisor.key").unlink(missing_ok=True)
    command = {"plan": "evpack drill", "policy": "packverify --policy policy.yaml absent"}[kind]
    said = run_command(*command.split(), cwd=folder, expect=2).stderr
    return said if re.search(rf"{kind}\.yaml:\d+:", said) else ""


def test_the_generated_schemas_are_not_stale(tmp_path):
    run_command(sys.executable, ROOT / "tools" / "json_schemas.py", tmp_path)
    for kind in VALIDATORS:
        name = f"{kind}.schema.json"
        fresh = (tmp_path / name).read_text() == (SCHEMAS / name).read_text()
        assert fresh, f"{name} is stale; run tools/json_schemas.py"


def test_every_plan_and_policy_in_the_repository_fits():
    plans = list(ROOT.glob("examples/**/plan*.yaml"))
    policies = [*ROOT.glob("examples/**/policy*.yaml"), *VECTORS.glob("*.yaml")]
    assert plans and policies
    for kind, files in (("plan", plans), ("policy", policies)):
        for file in files:
            VALIDATORS[kind].validate(load(file.read_text()))
    VALIDATORS["policy"].validate(manuals_policy())


def manuals_policy():
    blocks = re.findall(r"```yaml\n(.*?)```", (ROOT / "spec" / "policy.md").read_text(), re.S)
    return load("".join(blocks))


@pytest.mark.parametrize("kind", VALIDATORS)
def test_what_init_writes_fits_even_with_its_examples_switched_on(kind, folder):
    text = (folder / f"{kind}.yaml").read_text()
    VALIDATORS[kind].validate(load(text))
    fuller = re.sub(r"(?m)^( *)# ( +\S|[a-z_]+:)", r"\1\2", text)
    assert load(fuller) != load(text)
    VALIDATORS[kind].validate(load(fuller))


@pytest.mark.parametrize(
    ("kind", "line", "good"),
    [
        ("policy", "outputs: /srv/out", True),
        ("policy", "tier: high-risk", True),
        ("policy", "limits:", True),
        ("policy", "limits: {stop_within: 1.5s}", True),
        ("policy", "limits: {duty_window: 8h}", True),
        ("policy", "accept_dead_man: 'true'", True),
        ("policy", "systems: {name: 7, at: {hosts: a.test, ports: [443, 80-90]}}", True),
        ("policy", "output: [/srv/out]", False),
        ("policy", "tier: unspecified", False),
        ("policy", "tier: [offline]", False),
        ("policy", "limits: {stop_within: 10}", False),
        ("policy", "limits: {duty_window: 8}", False),
        ("policy", "accept_dead_man: maybe", False),
        ("policy", "systems: [{name: a, at: [{}]}]", False),
        ("policy", "systems: [{name: a, at: [{hosts: []}]}]", False),
        ("policy", "systems: [{name: a, at: [{hosts: a.test, ports: }]}]", False),
        ("policy", "task: {name: a}", False),
        (
            "plan",
            "dry_review: {role: security-engineer, name: a, date: 2030-01-31T08:00:00+01:00}",
            True,
        ),
        ("plan", "stop_conditions: [{event: request, count: '3'}]", True),
        ("plan", "dry_review: {role: security_engineer, name: a, date: 31/01/2030}", False),
        ("plan", "stop_conditions: [{event: request, deadline: 1m}]", False),
        ("plan", "rate_limits: [{requests: -1, per: 1m}]", False),
        ("plan", "pins: []", False),
        ("plan", "sandbox: {workspace: workspace, network: true}", False),
    ],
)
def test_the_schema_and_the_reader_agree(kind, line, good, folder):
    text = f"version: 1\n{line}\n"
    assert VALIDATORS[kind].is_valid(load(text)) == good
    assert (refusal(kind, text, folder) == "") == good


def key_paths(value, path=()):
    members = value.items() if isinstance(value, dict) else []
    for key, member in enumerate(value[:1]) if isinstance(value, list) else members:
        if isinstance(key, str):
            yield (*path, key)
        yield from key_paths(member, (*path, key))


@pytest.mark.parametrize("kind", VALIDATORS)
def test_they_require_the_same_keys(kind, folder):
    if kind == "plan":
        whole = load((DEMO.parent / "plan.yaml").read_text())
        whole["sandbox"]["proxy"]["routes"] = [{"host": "a.test", "to": "127.0.0.1:1"}]
    else:
        whole = manuals_policy() | {"keys": load((DEMO / "policy.yaml").read_text())["keys"]}
    assert refusal(kind, json.dumps(whole), folder) == ""
    for *parents, key in key_paths(whole):
        holder = less = json.loads(json.dumps(whole))
        for parent in parents:
            holder = holder[parent]
        del holder[key]
        said = refusal(kind, json.dumps(less), folder)
        if not VALIDATORS[kind].is_valid(less):
            assert said, f"only the schema requires {parents} {key}"
        else:
            assert f"no `{key}`;" not in said


def closed(schema):
    """The schema, refusing any key that it does not describe."""
    schema = copy.deepcopy(schema)
    pending = [schema]
    while pending:
        part = pending.pop()
        if isinstance(part, dict):
            if part.get("type") == "object":
                part.setdefault("additionalProperties", False)
            pending += part.values()
        elif isinstance(part, list):
            pending += part
    return schema


def json_report(folder, policy="policy.yaml"):
    command = ("packverify", "--policy", policy, "--format", "json", ".")
    return json.loads(run_command(*command, cwd=folder, expect=None).stdout)


def test_the_report_schema_describes_every_key_of_real_reports(folder):
    record_roster(folder, ["first"])
    record_run(folder, "a.evpack", [{"credential": {"name": "TOKEN", "step": "touched"}}])
    with open(folder / "policy.yaml", "a") as policy:
        policy.write(
            "waivers: {obligation: S2, scope: sum, owner: a, reason: b, expires: 2200-01-01}"
        )
    validator = jsonschema.Draft7Validator(closed(schema_of("report")))
    for report in (json_report(folder), json_report(DEMO), json_report(VECTORS, "proxied.yaml")):
        validator.validate(report)


def test_the_report_schema_refuses_a_wrong_report_and_takes_a_later_one():
    validator = jsonschema.Draft7Validator(schema_of("report"))
    text = json.dumps(json_report(DEMO))
    assert validator.is_valid(json.loads(text.replace('"task":', '"later": 1, "task":')))
    for old, new in (('"refuted"', '"fine"'), ('"stop":', '"halt":'), ('"integrity":', '"x":')):
        assert not validator.is_valid(json.loads(text.replace(old, new)))
