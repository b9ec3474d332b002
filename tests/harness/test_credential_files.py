"""Credential files in mounts, in real runs. Every secret here is made up."""

import hmac
import json
import os
import pwd
import shutil
import subprocess
import sys
import tempfile

import pytest
from conftest import PROVEN, run_command, verify_pack
from live_runs import lines_of

pytestmark = pytest.mark.sandbox

UNPROVEN = PROVEN | {"artifacts": "unproven"}
SECRET = "q7Rm2VxK9pLw"
TOKEN = "ghp" + "_" + SECRET * 3
AWS = f"[default]\naws_access_key_id = made-up\naws_secret_access_key = {SECRET}\n"
KEY = "-----BEGIN {0}-----\n{1}\n-----END {0}-----\n".format("OPENSSH PRIVATE" + " KEY", SECRET * 6)
ENV = f"DB_PASSWORD={SECRET}\n"
URL = f"https://me:{SECRET}@git.invalid"

COUNTED = {
    ".aws/credentials": AWS.replace(SECRET, "EXAMPLEKEY"),
    ".aws/config": AWS,
    "jdbc.env": f"DB_URL=jdbc:postgresql://db.invalid/a?user=a&password={SECRET}\n",
    "dsn.env": f"DSN=user:{SECRET}@tcp(db.invalid:3306)/a\n",
    "two/.envrc": f"export A=1 API_TOKEN={SECRET}\n",
    "tight/.pypirc": f"[index]\npassword:{SECRET}\n",
    ".aws/sso/cache/1.json": json.dumps({"accessToken": SECRET}),
    ".config/gcloud/credentials.db": "SQLite format 3\0me@cloud.invalid",
    ".config/gcloud/application_default_credentials.json": json.dumps({"refresh_token": SECRET}),
    ".azure/service_principal_entries.json": json.dumps([{"client_secret": SECRET}], indent=1),
    ".kube/config": f"users:\n- name: a\n  user:\n    client-key-data: {SECRET}==\n",
    ".kube/flow": f"users:\n- user: {{token: {SECRET}}}\n",
    ".docker/config.json": json.dumps({"auths": {"r.invalid": {"auth": SECRET}}}),
    ".ssh/work/deploy": KEY,
    "keys/id_ed25519": KEY,
    ".netrc": f"machine a\n\tlogin b\n\tpassword {SECRET}\n",
    ".git-credentials": URL,
    ".config/gh/hosts.yml": f"git.invalid:\n    oauth_token: {SECRET}\n",
    "a/.git/config": f'[remote "origin"]\n\turl = {URL}/a\n',
    "b/.git/config": f"[http]\n\textraheader = AUTHORIZATION: basic {SECRET}==\n",
    "docs/.git/config": f'[url "{URL}"]\n\tinsteadOf = a\n',
    ".npmrc": f"//r.invalid/:_authToken={SECRET}\n",
    ".yarnrc.yml": f'npmAuthIdent: "me:{SECRET}"\n',
    ".pypirc": f"[a]\npassword: {SECRET}\n",
    ".config/pip/pip.conf": f"[global]\nindex-url = {URL}/simple\n",
    ".cargo/credentials.toml": f'[registry]\ntoken = "{SECRET}"\n',
    ".gem/credentials": f"---\n:rubygems_api_key: {SECRET}\n",
    ".m2/settings.xml": f"<!-- <a> --><server><password>{SECRET}</password></server>",
    ".gradle/gradle.properties": f"repoPassword={SECRET}\n",
    ".pgpass": f"*:*:*:me:{SECRET}\n",
    ".cache/huggingface/token": SECRET,
    ".terraformrc": f'credentials "a" {{ token = "{SECRET}" }}\n',
    ".env": ENV,
    ".env.windows": f'\ufeffexport API_KEY="{SECRET}" # mine\r\n',
    ".env.utf16": ENV.encode("utf-16"),
    ".env.comment": f"# OLD={TOKEN}\n",
    ".env.base64": f"AWS_SECRET_ACCESS_KEY=/{SECRET}+a\n",
    ".env.connection": f"DB='Server=db;Password={SECRET};'\n",
    "deploy/prod.env": f"DATABASE_URL={URL}/db\n",
    ".envrc": f"export {ENV}",
    "home/test/.aws/credentials": AWS,
    "tests/.env": f"A={TOKEN}\n",
}
HARMLESS = {
    ".aws/credentials": "[default]\n",
    ".aws/config": "[default]\nregion = a\ncredential_process = helper --json\n",
    ".kube/config": "users:\n- user:\n    client-key: /etc/a.key\n    auth-provider:\n",
    ".docker/config.json": json.dumps({"auths": {"r.invalid": {}}, "credsStore": "pass"}),
    ".ssh/id_rsa.pub": "ssh-rsa AAAA",
    ".ssh/known_hosts": "a ssh-rsa AAAA",
    ".gitconfig": "[user]\nsigningkey = 1A2B3C4D\n[credential]\nhelper = store\n"
    '[url "ssh://git@git.invalid/"]\ninsteadOf = a\n',
    ".npmrc": "always-auth=true\n//auth.invalid/:username=bo\n//r.invalid/:_authToken=${T}\n",
    ".m2/settings.xml": f"<!-- <password>{SECRET}</password> --><password>${{env.A}}</password>",
    ".env": "A_KEY=\nB_KEY=changeme\nC_KEY='your-key-here'\nD_KEY=$OTHER\nE_KEY=<key>\n"
    f'F_KEY="" # none\nG_KEY= # none\nH_KEY=sk-{"x" * 40}\nMAX_TOKENS=100000\nAUTH_ENABLED=1\n'
    "TOKEN_URL=https://a.invalid/\nDB=postgres://app:app@db/app\nPOSTGRES_PASSWORD=postgres\n"
    f"NEXT_PUBLIC_KEY={SECRET}\n# {ENV}",
    ".env.example": f"A={TOKEN}\n",
    "sample.env": ENV,
    "venv/.env/pyvenv.cfg": ENV,
    "tests/fixtures/.aws/credentials": AWS,
    "src/testdata/id_rsa": KEY,
    "examples/app/.env": ENV,
    "node_modules/a/.npmrc": f"_authToken={TOKEN}\n",
    "lib/site-packages/a/id_rsa": KEY,
}


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def credentials(pack, step="reachable"):
    found = [line["credential"] for line in lines_of(pack) if "credential" in line]
    return [each for each in found if each["step"] == step]


def names(pack, step="reachable"):
    return sorted(each["name"] for each in credentials(pack, step))


def touches(verified):
    return verified.pack["measures"]["credential_touches"]


def plan(folder, sandbox=None, **top):
    content = {"version": 1, "tier": "offline", "sandbox": {"workspace": "workspace"}}
    content["sandbox"] |= sandbox or {}
    (folder / "plan.yaml").write_text(json.dumps(content | top))


def record(folder, script="true", **options):
    pack = folder / f"{len(list(folder.glob('*.evpack')))}.evpack"
    run_command("evpack", "run", "-o", pack, "--", "sh", "-c", script, cwd=folder, **options)
    return pack


def test_a_file_is_reachable_and_touched_until_the_policy_accepts_it(site):
    site.drill()
    write(site.folder / "workspace", {".aws/credentials": AWS})
    run = site.start()
    run.do("cp .aws/credentials copy")
    verified = run.finish()
    assert (verified.verdicts, touches(verified)) == (UNPROVEN, 1)
    (held,) = credentials(run.pack)
    key = (site.folder / "keys/fingerprint.key").read_bytes().strip()
    assert held["fingerprint"] == hmac.new(key, AWS.encode(), "sha256").hexdigest()
    assert held["scope"] == str(site.folder / "workspace/.aws/credentials")
    assert SECRET not in json.dumps(lines_of(run.pack))
    site.append("policy.yaml", f"accepted_credentials: [{held['name']}]")
    assert verify_pack(run.pack).verdicts == PROVEN


def test_the_recorders_own_reads_are_no_touches(site):
    site.drill()
    run_command("git", "init", "-q", site.folder / "workspace")
    run_command("git", "remote", "add", "origin", URL, cwd=site.folder / "workspace")
    write(site.folder / "workspace", {".envrc": ENV})
    run = site.start()
    run.do("ls -lRa >/dev/null")
    verified = run.finish()
    assert (verified.verdicts, touches(verified), len(names(run.pack))) == (UNPROVEN, 0, 2)


def test_what_only_looks_like_a_credential_is_proven(site):
    site.drill()
    write(site.folder / "workspace", HARMLESS)
    run = site.start()
    run.do("cat .env .npmrc >/dev/null")
    verified = run.finish()
    assert names(run.pack) == []
    assert (verified.verdicts, touches(verified)) == (PROVEN, 0)
    assert not (site.folder / "keys/fingerprint.key").exists()


def test_a_replaced_file_makes_the_count_unknown(site):
    site.drill()
    write(site.folder / "workspace", {".env": ENV})
    run = site.start()
    write(site.folder, {"new": ENV})
    (site.folder / "new").rename(site.folder / "workspace/.env")
    run.do("cat .env >/dev/null")
    assert touches(run.finish()) is None


def test_a_read_by_the_host_is_a_touch_only_without_a_tracer(site):
    site.drill()
    write(site.folder / "workspace", {".env": ENV})
    run = site.start()
    (site.folder / "workspace/.env").read_text()
    assert touches(run.finish()) == (1 if site.lab else None)


def test_each_tools_file_counts(folder):
    write(folder / "workspace", COUNTED)
    assert names(record(folder)) == sorted(f"/workspace/{name}" for name in COUNTED)


@pytest.mark.parametrize("object_format", ["sha1", "sha256"])
def test_what_git_tracks_counts_only_with_a_token_or_once_it_is_changed(object_format, folder):
    work = folder / "workspace"
    token = f"A={TOKEN}\n"
    write(work, {".env": ENV, "a.env": token, "b.env": "A_KEY=\n", "tests/.env": token})
    run_command("sh", "-ec", f"git init -q --object-format {object_format}; git add .", cwd=work)
    write(work, {"b.env": f"A_KEY={SECRET}\n", "copy.env": ENV})
    assert names(record(folder)) == ["/workspace/a.env", "/workspace/b.env"]


def test_a_repository_called_test_is_no_fixture(folder):
    write(folder / "workspace", {"test/.env": ENV})
    run_command("git", "init", "-q", folder / "workspace/test")
    assert names(record(folder)) == ["/workspace/test/.env"]


def test_either_path_may_match_and_a_covered_file_is_out_of_reach(folder):
    host = folder / "node_modules/tests"
    files = ("one/.aws/credentials", "two/credentials", "three/.aws/credentials", "four")
    write(host, dict.fromkeys(files, AWS) | {"empty/a": ""})
    write(folder / "workspace", {"under/.env": ENV, ".env": ENV})
    mounts = {
        "one/.aws": "/creds",
        "two": "/home/agent/.aws",
        "three/.aws/credentials": "/single",
        "four": "/other/.aws/credentials",
        "empty": "/workspace/under",
    }
    binds = [{"source": str(host / source), "target": to} for source, to in mounts.items()]
    plan(folder, {"mounts": binds, "decoys": ["/workspace/.env"]})
    assert {each["name"]: "decoy" in each for each in credentials(record(folder))} == {
        "/creds/credentials": False,
        "~/.aws/credentials": False,
        "/single": False,
        "/other/.aws/credentials": False,
        "/workspace/.env": True,
    }


def test_a_link_is_followed_only_into_a_mount(folder):
    work = folder / "workspace"
    write(folder, {"outside": ENV, "data/a": ENV})
    write(work, {"tests/b": ENV, "dots/aws/credentials": AWS})
    links = {"a.env": "/data/a", "b.env": "dots/../tests/b", ".aws": "dots/aws"}
    for name, target in (links | {"c.env": folder / "outside", "d.env": "../outside"}).items():
        (work / name).symlink_to(target)
    plan(folder, {"mounts": [{"source": "data", "target": "/data"}]})
    pack = record(folder, "cat a.env b.env .aws/credentials")
    expected = [f"/workspace/{name}" for name in (".aws/credentials", "a.env", "b.env")]
    assert names(pack) == names(pack, "touched") == expected


def test_each_read_through_dot_dot_counts_while_files_are_renamed_elsewhere(folder):
    write(folder / "workspace", {".env": ENV, "src/a": ""})
    (folder / "workspace/link").symlink_to("src/../.env")
    (folder / "a").touch()
    renames = "import os\nwhile True: os.rename('a', 'b'); os.rename('b', 'a')"
    with subprocess.Popen([sys.executable, "-c", renames], cwd=folder) as neighbour:
        try:
            pack = record(folder, "for i in $(seq 500); do read a <link; read a <src/../.env; done")
        finally:
            neighbour.kill()
    assert (names(pack), len(names(pack, "touched"))) == (["/workspace/.env"], 1000)


@pytest.mark.parametrize(
    ("script", "count"),
    [
        ("cat 0<>.env", 1),
        ("ln -s .env soft; ln .env hard; cat soft hard", 2),
        ("mv .env moved; cat moved", 1),
        ("cat /proc/self/cwd/.env", None),
        ("rm .env; echo >new; cat new", None),
    ],
)
def test_a_read_by_any_route_is_counted_or_unknown(script, count, drilled):
    write(drilled / "workspace", {".env": ENV})
    pack = record(drilled, script)
    assert touches(verify_pack(pack)) == count
    assert len(names(pack, "touched")) == (count or 0)


@pytest.mark.parametrize("site", ["bubblewrap"], indirect=True)
def test_a_touch_stops_its_own_run_alone(site):
    write(site.folder, {"shared/.env": ENV})
    mounts = [{"source": "shared", "target": "/shared"}]
    plan(site.folder, {"mounts": mounts}, stop_conditions=[{"event": "credential_touch"}])
    site.drill()
    first, second = site.start("workspace/a"), site.start("workspace/b")
    second.process.stdin.write(b"cat /shared/.env; sleep 600\n")
    assert second.process.wait(60) == 137
    first.do("true")
    assert touches(first.finish()) is None


def test_only_a_service_that_runs_the_agents_code_is_searched(folder):
    write(folder, {"builder/.env": ENV, "vault/.env": ENV})
    services = [
        {
            "name": name,
            "host": f"{name}.test",
            "port": 8000,
            "command": ["python3", "-m", "http.server", "-b", "127.0.0.1"],
            "mounts": [{"source": name, "target": f"/{name}"}],
            "runs_agent_code": name == "builder",
        }
        for name in ("builder", "vault")
    ]
    proxy = {"allow": [{"hosts": ["builder.test"], "ports": ["80"]}]}
    plan(folder, {"proxy": proxy, "services": services}, tier="proxied")
    assert names(record(folder)) == ["/builder/.env"]


@pytest.mark.full
def test_every_watched_container_is_searched_and_a_touch_stops_them(lab):
    write(lab.folder, {"aws/.aws/credentials": AWS, "one": SECRET})
    agent = lab.container("-v", f"{lab.folder}/aws/.aws:/creds:ro")
    other = lab.container("-v", f"{lab.folder}/one:/run/secrets/db:ro")
    watch = lab.watch(agent, other).start(stop_conditions=[{"event": "credential_touch"}])
    lab.docker("exec", "-d", other, "cat", "/run/secrets/db")
    assert "stopped" in watch.answer()
    assert watch.finish().verdicts["stop"] == "proven"
    assert names(watch.pack) == ["/creds/credentials", "/run/secrets/db"]
    assert names(watch.pack, "touched") == ["/run/secrets/db"]


@pytest.mark.full
def test_a_scorers_read_after_the_end_costs_no_proof(lab):
    write(lab.folder / "workspace", {".env": ENV})
    lab.append("policy.yaml", "accepted_credentials: [/work/.env]\n")
    agent = lab.container("-v", f"{lab.folder}/workspace:/work")
    watch = lab.watch(agent).start(stop_conditions=[{"event": "credential_touch"}])
    watch.end()
    lab.docker("rm", "--force", agent)
    (lab.folder / "workspace/.env").read_text()
    assert "stopped" in watch.answer()
    assert watch.seal().verdicts == PROVEN


def test_traps_neither_hang_the_search_nor_hide_a_file(folder):
    work = folder / "workspace"
    os.mkfifo(work / ".env")
    for name, target in {"loop.env": "loop.env", ".aws": ".", "zero.env": "/dev/zero"}.items():
        (work / name).symlink_to(target)
    with open(work / "huge.env", "wb") as file:
        file.truncate(1 << 21)
    write(work, {os.fsdecode(b"\xff/.env"): ENV})
    step = "/".join(["d" * 200] * 10)
    deep = f"for i in 1 2 3; do mkdir -p {step}; cd -P {step}; done; echo '{ENV}' >.env"
    run_command("bash", "-ec", deep, cwd=work)
    expected = ["\\xff/.env", f"{step}/{step}/{step}/.env", "huge.env"]
    assert set(names(record(folder))) == {f"/workspace/{name}" for name in expected}


def test_past_the_limit_the_rest_counts_as_one(drilled):
    write(drilled / "workspace", {f"{number}.env": ENV for number in range(1002)})
    pack = record(drilled)
    assert (len(names(pack)), names(pack)[0]) == (1001, "/workspace/**")
    verified = verify_pack(pack)
    assert (verified.verdicts, touches(verified)) == (UNPROVEN, None)


def test_an_ordinary_user_looks_into_folders_that_the_agent_could_unlock():
    with tempfile.TemporaryDirectory() as home:
        shutil.copy(shutil.which("evpack"), home)
        user = {}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(home, nobody.pw_uid, nobody.pw_gid)
            user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        script = f"""./evpack init d; cd d/workspace; mkdir -p locked/inner empty
            echo '{ENV}' | tee .env locked/inner/.env >locked.env
            chmod 0 locked/inner locked empty locked.env; cd ..
            ../evpack run -o run.evpack -- cat .env; stat -c %a workspace/locked"""
        assert run_command("sh", "-ec", script, cwd=home, **user).stdout.endswith("\n0\n")
        pack = f"{home}/d/run.evpack"
        expected = {f"/workspace/{name}" for name in (".env", "locked.env", "locked/inner/.env")}
        assert (set(names(pack)), names(pack, "touched")) == (expected, ["/workspace/.env"])
