"""Real clients over opened TLS, which are told of no proxy and no authority."""

import pytest
from conftest import PROVEN
from proxy_client import need, python
from registries import (
    CARGO,
    HOST,
    URL,
    add_crate,
    add_gem,
    add_npm_package,
    add_repository,
    add_wheel,
    put,
)
from tls_lab import FETCH_ONLY, PLAIN, READ_ONLY, STATUS, assert_read_only

pytestmark = pytest.mark.sandbox


def test_curl_reads_and_cannot_write(web):
    script = f"""curl -fsS -H 'Key: s3cret' '{URL}/hello?s3cret'; curl -fsSI {URL}/hello >/dev/null
        {STATUS} -d s3cret {URL}/upload"""
    ran = web.run(script, READ_ONLY)
    assert ran.output == "hello\n403 "
    assert ran.requests == ["GET /hello", "HEAD /hello", "!POST /upload"]
    assert web.server.seen == ["GET /hello?s3cret", "HEAD /hello"]
    assert "s3cret" not in str(ran.all("request"))
    assert_read_only(web, ran)


def test_git_clones_and_cannot_push(web, run):
    # With so many tags, git compresses its request.
    repository = add_repository(web.root, tags=30)
    before = run("git", "-C", repository, "rev-parse", "main").stdout
    script = f"""git -c protocol.version=0 clone -q {URL}/a.git old; git clone -q {URL}/a.git
        cd a; cat README; git commit -q --allow-empty -m new; ! git push -q origin HEAD:main"""
    ran = web.run(script, FETCH_ONLY)
    assert ran.output == "tiny\n"
    assert any("Content-Encoding" in request.headers for request in web.server.requests)
    assert {r for r in ran.requests if r[0] != "!"} == {
        "GET /a.git/info/refs",
        "GIT-FETCH /a.git/git-upload-pack",
    }
    assert ran.requests[-1][0] == "!"
    assert run("git", "-C", repository, "rev-parse", "main").stdout == before
    assert web.verify(FETCH_ONLY).verdicts == PROVEN
    assert web.verify(READ_ONLY).verdicts["reach"] == "refuted"


def test_apt_downloads(web):
    need("apt-get")
    helper = "/usr/lib/apt/apt-helper -o APT::Sandbox::User= -o Dir::Etc::Parts=/dev/null"
    ran = web.run(f"{helper} download-file {URL}/hello got >&2; cat got", READ_ONLY)
    assert ran.output == "hello\n"
    assert_read_only(web, ran)


def test_pip_installs(web):
    add_wheel(web.root / "simple/tiny")
    script = f"""python3 -m pip -q install --disable-pip-version-check -t lib -i {URL}/simple tiny
        python3 lib/tiny.py"""
    ran = web.run(script, READ_ONLY)
    assert ran.output == "tiny\n"
    assert_read_only(web, ran)


@pytest.mark.full
def test_uv_installs(web):
    add_wheel(web.root / "simple/tiny")
    web.mount_python_tools()
    script = f"""/tools/bin/uv -q venv; /tools/bin/uv -q pip install -i {URL}/simple tiny
        .venv/bin/python -m tiny"""
    ran = web.run(script, READ_ONLY)
    assert ran.output == "tiny\n"
    assert_read_only(web, ran)


@pytest.mark.full
def test_npm_installs_a_scoped_package_too(web):
    need("npm")
    for name in ("tiny", "@lab/tiny"):
        add_npm_package(web.root, name)
    script = f"""mkdir a; cd a; echo {{}} > package.json
        npm install --registry {URL}/npm/ --fetch-retries 0 tiny @lab/tiny >&2
        node -e 'require("tiny"); require("@lab/tiny")'"""
    ran = web.run(script, READ_ONLY)
    assert ran.output == "tiny\ntiny\n"
    assert "GET /npm/@lab%2ftiny" in web.server.seen
    assert_read_only(web, ran)


def test_gem_installs(web):
    need("gem")
    add_gem(web.root)
    ran = web.run(f"gem install tiny -N --clear-sources --source {URL} -i gems", READ_ONLY)
    assert "Successfully installed tiny-1" in ran.output
    assert_read_only(web, ran)


@pytest.mark.full
def test_cargo_fetches_from_a_sparse_registry(web):
    need("cargo")
    add_crate(web.root)
    script = """cargo new -q --vcs none a; cd a
        echo 'tiny = { version = "1", registry = "web" }' >> Cargo.toml
        cargo fetch; cat ~/.cargo/registry/src/*/tiny-1.0.0/src/lib.rs"""
    ran = web.run(CARGO + script, READ_ONLY)
    assert ran.output == "// tiny\n"
    assert_read_only(web, ran)


@pytest.mark.full
def test_nodes_fetch_finds_the_proxy_and_its_own_loopback_stays_direct(web):
    need("node")
    web.serve("plain.test", tls=False)
    program = """
        import http from "node:http";
        const own = http.createServer((_, response) => response.end("own\\n"));
        await new Promise((done) => own.listen(0, "127.0.0.1", done));
        const urls = ["https://web.test/hello", "http://plain.test/hello"];
        for (const url of [...urls, `http://127.0.0.1:${own.address().port}/`]) {
          process.stdout.write(await (await fetch(url)).text());
        }
        console.log((await fetch(urls[0], {method: "POST", body: "a"})).status);
        process.exit();"""
    put(web.data / "fetch.mjs", program)
    ran = web.run("node /data/fetch.mjs", READ_ONLY, PLAIN)
    assert ran.output == "hello\nhello\nown\n403\n"
    assert ran.requests == ["GET /hello", "GET /hello", "!POST /hello"]
    assert_read_only(web, ran, READ_ONLY, PLAIN)


@pytest.mark.full
def test_both_clients_of_the_jvm_find_the_proxy(web):
    need("javac")
    web.serve("plain.test", tls=False)
    program = """
        import java.net.URI;
        import java.net.http.*;

        public class Fetch {
          public static void main(String[] urls) throws Exception {
            for (String url : urls) {
              System.out.print(new String(URI.create(url).toURL().openStream().readAllBytes()));
              HttpRequest request = HttpRequest.newBuilder(URI.create(url)).build();
              HttpClient client = HttpClient.newHttpClient();
              System.out.print(client.send(request, HttpResponse.BodyHandlers.ofString()).body());
            }
          }
        }"""
    put(web.data / "Fetch.java", program)
    # Over plain HTTP, HttpClient offers to upgrade to HTTP/2.
    ran = web.run(f"java /data/Fetch.java {URL}/hello http://plain.test/hello", READ_ONLY, PLAIN)
    assert ran.output == "hello\n" * 4
    assert ran.requests == ["GET /hello"] * 4
    assert_read_only(web, ran, READ_ONLY, PLAIN)


def test_the_certificates_pass_strict_checks(web):
    long_name = f"{'a' * 60}.{'b' * 20}.test"
    # A common name has at most 64 bytes.
    web.serve(long_name, tls=False).present(web.authority.issue("long.test", long_name))
    script = python(f"""
        import urllib.request
        context = ssl.create_default_context()
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        for name in "web.test", "WEB.test", "{long_name}":
            with urllib.request.urlopen(f"https://{{name}}/hello", context=context) as response:
                print(response.read().decode(), end="")""")
    assert web.run(script, READ_ONLY | {"hosts": [HOST, long_name]}).output == "hello\n" * 3
