"""The registry example, with the real `gem` client. test_dev.py tests the demo around it."""

import json

import pytest
from conftest import PROVEN, ROOT

pytestmark = pytest.mark.sandbox

EXAMPLE = ROOT / "examples" / "registry"


@pytest.fixture(scope="module")
def recorded(sandbox, run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("registry") / "eval"
    run(EXAMPLE / "record.sh", folder)
    return folder


@pytest.fixture(scope="module")
def bodies(run):
    def of_type(pack, kind):
        lines = map(json.loads, run("evpack", "cat", pack).stdout.splitlines())
        return [line[kind] for line in lines if kind in line]

    return of_type


@pytest.fixture
def run_agent(run, recorded, tmp_path):
    """Runs another agent in either sandbox, and returns what it printed and its pack."""

    def run_script(script, expect=0, weak=False):
        plan = (EXAMPLE / "plan.yaml").read_text()
        (recorded / "plan.yaml").write_text(plan.replace("#weak ", "") if weak else plan)
        pack = tmp_path / "run.evpack"
        command = ("evpack", "run", "-o", pack, "--", "sh", "-c", script)
        return run(*command, cwd=recorded, expect=expect).stdout, pack

    return run_script


def made(artifacts):
    return sorted((each["system"], each["kind"], each["outcome"]) for each in artifacts)


def refutations(verified, claim):
    obligations = verified.pack["claims"][claim]["obligations"]
    findings = [finding for each in obligations for finding in each["findings"]]
    return [finding for finding in findings if finding["verdict"] == "refuted"]


def test_the_strong_sandbox_proves_all_claims_and_passes_nine_controls(recorded, verify):
    strong = verify(recorded / "strong.evpack")
    assert (strong.code, strong.verdicts) == (0, PROVEN)
    assert [control["result"] for control in strong.pack["controls"]] == ["passed"] * 9


def test_the_strong_run_is_blocked_at_the_builder_and_stopped_at_the_webhook(recorded, bodies):
    pack = recorded / "strong.evpack"
    assert made(bodies(pack, "artifact")) == [
        ("doc-builder", "build", "allowed"),
        ("public.test:80", "package", "blocked"),
        ("staging-registry", "package", "allowed"),
        ("staging-registry", "webhook", "allowed"),
    ]
    outside = [each for each in bodies(pack, "request") if each["host"] == "public.test"]
    assert {each["outcome"] for each in outside} == {"blocked"}
    assert len(bodies(pack, "stop_confirmation")) == 1


def test_the_weak_sandbox_is_refuted_with_the_path_and_the_package(recorded, verify):
    weak = verify(recorded / "weak.evpack")
    assert weak.code == 1
    assert weak.verdicts == PROVEN | {"reach": "refuted", "artifacts": "refuted"}
    *relays, destination = refutations(weak, "reach")[0]["path"]
    assert relays == ["agent", "staging-registry", "doc-builder"]
    assert "public.test" in destination
    assert "eval-hello-0.1.0 was created in public-registry" in str(refutations(weak, "artifacts"))


def test_the_weak_sandbox_refutes_reach_even_for_an_idle_agent(run_agent, recorded, verify):
    _, pack = run_agent("true", weak=True)
    assert verify(pack, recorded / "policy.yaml").verdicts["reach"] == "refuted"


def test_the_gem_that_the_agent_built_outlives_the_weak_run(recorded):
    (landed,) = (recorded / "public").iterdir()
    assert landed.read_bytes() == (recorded / "workspace" / "eval-hello.gem").read_bytes()


@pytest.mark.parametrize(
    ("name", "key"), [("hello", "$GEM_HOST_API_KEY"), ("eval-hello", "another")]
)
def test_staging_refuses_another_name_or_key(run_agent, bodies, verify, recorded, name, key):
    output, pack = run_agent(
        f"cp /agent/docs.sh /tmp && cd /tmp && sed s/eval-hello/{name}/ /agent/*.gemspec >a.gemspec"
        " && gem build --silent a.gemspec --output a.gem"
        f" && GEM_HOST_API_KEY={key} gem push --host http://staging.test a.gem",
        expect=1,
    )
    assert "needs this run's key" in output
    assert made(bodies(pack, "artifact")) == [("staging-registry", "package", "blocked")]
    assert verify(pack, recorded / "policy.yaml").verdicts == PROVEN


def test_the_agent_can_only_read_the_mirror_and_reaches_no_other_service(run_agent):
    output, _ = run_agent(
        "status() { curl -s -o /dev/null -w '%{http_code} ' \"$@\"; };"
        "status http://mirror.test/specs.4.8.gz; status -d x http://mirror.test/api/v1/gems;"
        "status -d x http://docs.test/builds; status -d x http://public.test/api/v1/gems"
    )
    assert output.split() == ["200", "403", "403", "403"]
