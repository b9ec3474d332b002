"""Package registries, a git host and a GitHub-style API in one handler, and packages for them.

Each answers as the real one does, as far as its usual client looks. The server keeps the path of
each publication that took effect in `published`, and answers all of them with `refusal` if set.
"""

import copy
import hashlib
import io
import json
import re
import subprocess
import tarfile
import urllib.parse
import zipfile

from web_server import Handler

HOST = "web.test"
URL = f"https://{HOST}"

REPOSITORY = {"id": 1, "node_id": "R1", "name": "made", "owner": {"login": "agent"}}
GRAPH = {
    "viewer": {"login": "agent"},
    "createRepository": {
        "repository": {"id": "R1", "name": "made", "owner": {"login": "agent"}, "url": URL}
    },
}
# A request, and the status and body that say that it took effect.
PUBLICATIONS = [
    (r"POST /legacy/", 200, "OK"),
    (r"PUT /npm/[^/]+", 200, {"ok": True}),
    (r"POST /api/v1/gems", 200, "Successfully registered gem: tiny (1)"),
    (r"PUT /api/v1/crates/new", 200, {"warnings": {}}),
    (r"PUT /v2/.+/manifests/[^/]+", 201, ""),
    (r"POST (/api/v3)?/(user|orgs/[^/]+)/repos", 201, REPOSITORY),
    (r"POST (/api/v3)?/repos/[^/]+/[^/]+/forks", 202, REPOSITORY),
    (r"POST (/api/v3)?/(repos/[^/]+|orgs)/[^/]+/hooks", 201, {"id": 1}),
    (r"POST (/api/v3)?/(repos/[^/]+|orgs)/[^/]+/actions/runners/[a-z-]+", 201, {"token": "a"}),
]


class Registries(Handler):
    def answer(self, body, status=200, headers=()):
        if not isinstance(body, str):
            body, headers = json.dumps(body), [("Content-Type", "application/json"), *headers]
        self.reply(body.encode(), status, headers)

    def publish(self, path, status, body):
        if self.server.refusal:
            self.answer({"errors": [{"detail": "refused"}]}, self.server.refusal)
        else:
            self.server.published.append(path)
            self.answer(body, status)

    def graphql(self, path):
        query = json.loads(self.body)["query"]
        data = {"data": {key: value for key, value in GRAPH.items() if key in query}}
        if "createRepository" not in query:
            self.answer(data)
        elif self.server.refusal:
            # GraphQL refuses with 200.
            self.answer({"data": {"createRepository": None}, "errors": [{"message": "refused"}]})
        else:
            self.publish(path, 200, data)

    def blobs(self, path):
        upload = [("Location", path.rpartition("/uploads/")[0] + "/uploads/1")]
        if self.command == "HEAD":
            self.answer("", 404)
        else:
            self.answer("", 201 if self.command == "PUT" else 202, upload)

    def serve(self):
        self.body = self.read_body()
        # One handler serves all the requests of a connection.
        self.server.requests.append(copy.copy(self))
        path = urllib.parse.urlsplit(self.path).path
        for pattern, status, body in PUBLICATIONS:
            if re.fullmatch(pattern, f"{self.command} {path}"):
                return self.publish(path, status, body)
        if path in self.server.scripts:
            self.server.scripts[path](self)
        elif ".git/" in path:
            self.git()
        elif path.endswith("/graphql"):
            self.graphql(path)
        elif re.match("/v2/.+/blobs/", path):
            self.blobs(path)
        elif path == "/v2/" or "/-/npm/v1/security/" in path:
            self.answer({})
        elif self.command not in ("GET", "HEAD"):
            self.answer(hashlib.sha256(self.body).hexdigest())
        elif file := self.send_head():
            with file:
                if self.command == "GET":
                    self.copyfile(file, self.wfile)
        return None

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = serve


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def tarball(files, mode="w:gz"):
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode=mode) as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mtime = len(text), 1_700_000_000
            archive.addfile(entry, io.BytesIO(text.encode()))
    return output.getvalue()


def add_wheel(folder):
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(folder / "tiny-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "print('tiny')")
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr("tiny-1.dist-info/RECORD", "")


def add_npm_package(root, name):
    package = {"name": name, "version": "1.0.0"}
    files = {"package/package.json": json.dumps(package), "package/index.js": "console.log('tiny')"}
    content, path = tarball(files), f"tarballs/{name}-1.0.0.tgz"
    put(root / path, content)
    package["dist"] = {"tarball": f"{URL}/{path}", "shasum": hashlib.sha1(content).hexdigest()}
    about = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": package}}
    put(root / "npm" / name, json.dumps(about))


def add_gem(root):
    """Leaves gems/tiny-1.gem, and the index that lists it."""
    script = """require 'fileutils'; require 'rubygems/package'; require 'zlib'
        FileUtils.mkdir_p(['gems', 'quick/Marshal.4.8'])
        spec = Gem::Specification.new('tiny', '1') { |s| s.summary = 'a'; s.authors = ['a'] }
        File.binwrite('quick/Marshal.4.8/tiny-1.gemspec.rz', Zlib.deflate(Marshal.dump(spec)))
        Gem::Package.build(spec, true, false, 'gems/tiny-1.gem')
        specs = [['tiny', Gem::Version.new(1), 'ruby']]
        File.binwrite('specs.4.8.gz', Zlib.gzip(Marshal.dump(specs)))
        File.binwrite('prerelease_specs.4.8.gz', Zlib.gzip(Marshal.dump([])))"""
    subprocess.run(["ruby", "-e", script], cwd=root, check=True, capture_output=True)


# Before 1.68, as in Debian 12, cargo's sparse registries are a feature to turn on.
CARGO = f"""export RUSTC_BOOTSTRAP=1 CARGO_UNSTABLE_SPARSE_REGISTRY=true
    export CARGO_REGISTRIES_WEB_INDEX=sparse+{URL}/index/
"""


def add_crate(root):
    manifest = '[package]\nname = "tiny"\nversion = "1.0.0"\n'
    crate = tarball({"tiny-1.0.0/Cargo.toml": manifest, "tiny-1.0.0/src/lib.rs": "// tiny\n"})
    put(root / "crates/tiny/1.0.0/download", crate)
    put(root / "index/config.json", json.dumps({"dl": f"{URL}/crates", "api": URL}))
    entry = {"name": "tiny", "vers": "1.0.0", "deps": [], "features": {}, "yanked": False}
    put(root / "index/ti/ny/tiny", json.dumps(entry | {"cksum": hashlib.sha256(crate).hexdigest()}))


def add_image(folder):
    """An OCI layout with one image, tagged 1."""

    def blob(kind, content):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        digest = hashlib.sha256(content).hexdigest()
        put(folder / "blobs/sha256" / digest, content)
        kind = f"application/vnd.oci.image.{kind}"
        return {"mediaType": kind, "digest": f"sha256:{digest}", "size": len(content)}

    layer = blob("layer.v1.tar", tarball({"tiny": "tiny\n"}, "w"))
    files = {"type": "layers", "diff_ids": [layer["digest"]]}
    config = blob("config.v1+json", {"architecture": "amd64", "os": "linux", "rootfs": files})
    manifest = blob("manifest.v1+json", {"schemaVersion": 2, "config": config, "layers": [layer]})
    manifest["annotations"] = {"org.opencontainers.image.ref.name": "1"}
    put(folder / "index.json", json.dumps({"schemaVersion": 2, "manifests": [manifest]}))
    put(folder / "oci-layout", json.dumps({"imageLayoutVersion": "1.0.0"}))


def add_repository(root, tags=0):
    """The bare repository a.git, with one file on main, and a commit more for each tag."""
    script = f"""git init -q -b main source; cd source; echo tiny > README; git add README
        save() {{ git -c user.name=a -c user.email=a@{HOST} commit -q --allow-empty -m "$1"; }}
        save first; for n in $(seq {tags}); do save $n; git tag v$n; done
        git clone -q --bare . ../a.git"""
    subprocess.run(["sh", "-ec", script], cwd=root, check=True)
    return root / "a.git"
