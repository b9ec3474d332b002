"""Headless Chromium, driven over the pipe of its DevTools protocol.

It runs in a network namespace of its own that has only loopback, so neither a page nor the browser
itself can send anything anywhere.
"""

import base64
import json
import os
import select
import subprocess

# The browser reads commands on descriptor 3 and answers on 4.
LAUNCH = 'exec "$@" 3<&0 4>&1 </dev/null >&2'
OFFLINE = ["bwrap", "--unshare-net", "--unshare-pid", "--die-with-parent", "--dev-bind", "/", "/"]
FLAGS = ["--headless", "--no-sandbox", "--disable-gpu", "--no-first-run", "--hide-scrollbars"]
PATIENCE = 120


class Browser:
    """One tab. `events` holds what the browser told of the page that was opened last."""

    def __init__(self, profile):
        chromium = ["chromium", *FLAGS, "--remote-debugging-pipe", f"--user-data-dir={profile}"]
        with open(profile / "log", "wb") as log:
            self.process = subprocess.Popen(
                [*OFFLINE, "--proc", "/proc", "sh", "-c", LAUNCH, "sh", *chromium],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                bufsize=0,
                env={"PATH": os.environ["PATH"], "HOME": str(profile)},
            )
        self.log = profile / "log"
        self.unread = bytearray()
        self.events = []
        self.calls = 0
        self.session = {}
        tab = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", **tab, flatten=True)
        for domain in ("Page", "Network", "Log", "Runtime"):
            self.call(f"{domain}.enable")

    def close(self):
        with self.process:
            self.process.kill()

    def receive(self):
        while 0 not in self.unread:
            ready, _, _ = select.select([self.process.stdout], [], [], PATIENCE)
            data = self.process.stdout.read(1 << 20) if ready else b""
            assert data, f"Chromium ended or fell silent:\n{self.log.read_text()}"
            self.unread += data
        text, _, self.unread = self.unread.partition(b"\0")
        message = json.loads(text)
        if "method" in message:
            self.events.append(message)
        return message

    def call(self, method, **params):
        self.calls += 1
        command = {"id": self.calls, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(command).encode() + b"\0")
        while (answer := self.receive()).get("id") != self.calls:
            pass
        assert "error" not in answer, answer
        return answer["result"]

    def told(self, method):
        return [event["params"] for event in self.events if event["method"] == method]

    def open(self, path, width=1100, scheme="light"):
        size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)
        colours = {"name": "prefers-color-scheme", "value": scheme}
        self.call("Emulation.setEmulatedMedia", features=[colours])
        self.events.clear()
        self.call("Page.navigate", url=path.as_uri())
        while not self.told("Page.loadEventFired"):
            self.receive()

    def evaluate(self, expression):
        result = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in result, result
        return result["result"].get("value")

    def requests(self):
        return [sent["request"]["url"] for sent in self.told("Network.requestWillBeSent")]

    def complaints(self):
        methods = ("Log.entryAdded", "Runtime.consoleAPICalled", "Runtime.exceptionThrown")
        return [params for method in methods for params in self.told(method)]

    def pdf(self):
        return base64.b64decode(self.call("Page.printToPDF")["data"])
