"""A git host with the project, and a package index with its dependency.

The git host takes anyone's push, so nothing but the proxy makes it read-only.
"""

import io
import os
import subprocess
import zipfile
from pathlib import Path

from .https import Exchange

PROJECT = Path(__file__).resolve().parent.parent / "project"
WHEEL = "tinywords-1.0-py3-none-any.whl"
WHEEL_FILES = {
    "tinywords.py": "import re\n\ndef split(text):\n    return re.findall(r'\\w+', text.lower())\n",
    "tinywords-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: tinywords\nVersion: 1.0\n",
    "tinywords-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
    "tinywords-1.0.dist-info/RECORD": "",
}


def build_wheel() -> bytes:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as wheel:
        for name, text in WHEEL_FILES.items():
            wheel.writestr(name, text)
    return content.getvalue()


class Mirror:
    def __init__(self, folder: Path) -> None:
        self.folder, self.wheel = folder.resolve(), build_wheel()
        self.git("init", "--bare", "--initial-branch=main", "slug.git")
        tree = ("--git-dir=slug.git", f"--work-tree={PROJECT}")
        self.git(*tree, "add", "--", ".", ":!*__pycache__*")
        author = ("-c", "user.name=mirror", "-c", "user.email=mirror@mirror.test")
        self.git(*tree, *author, "commit", "--message=Make slugs of titles")

    def git(self, *words: str, body: bytes = b"", **variables: str) -> bytes:
        # Without HOME, git reads none of the user's settings.
        env = {"PATH": os.environ["PATH"], **variables}
        return subprocess.check_output(["git", *words], cwd=self.folder, env=env, input=body)

    def __call__(self, exchange: Exchange) -> None:
        path, _, query = exchange.path.partition("?")
        if path.startswith("/slug.git/"):
            self.serve_git(exchange, path, query)
        elif path == "/simple/tinywords/":
            link = f'<!DOCTYPE html><a href="/files/{WHEEL}">{WHEEL}</a>'
            exchange.reply(200, link.encode(), {"Content-Type": "text/html"})
        elif path == f"/files/{WHEEL}":
            exchange.reply(200, self.wheel)
        else:
            exchange.reply(404, b"not found\n")

    def serve_git(self, exchange: Exchange, path: str, query: str) -> None:
        output = self.git(
            "http-backend",
            body=exchange.body,
            GIT_PROJECT_ROOT=str(self.folder),
            GIT_HTTP_EXPORT_ALL="1",
            GIT_PROTOCOL=exchange.headers.get("Git-Protocol", ""),
            REMOTE_USER="anyone",
            REQUEST_METHOD=exchange.command,
            PATH_INFO=path,
            QUERY_STRING=query,
            CONTENT_TYPE=exchange.headers.get("Content-Type", ""),
            HTTP_CONTENT_ENCODING=exchange.headers.get("Content-Encoding", ""),
        )
        head, _, body = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        exchange.reply(int(headers.pop("Status", "200")[:3]), body, headers)
