"""Sends the requests in requests.json through the proxy, and prints each answer as a line of JSON.

In a request, `$NAME` is a variable, and `BASIC(text)` is that text in base64. An answer's body is
in Latin-1, so that any bytes fit.
"""

import base64
import http.client
import json
import os
import re
import ssl
import string
import urllib.parse
from pathlib import Path

PROXY = urllib.parse.urlsplit(os.environ["https_proxy"])
TLS = ssl.create_default_context()


def expand(text):
    text = string.Template(text).safe_substitute(os.environ)
    return re.sub(r"BASIC\((.*)\)", lambda m: base64.b64encode(m[1].encode()).decode(), text)


def exchange(request, answer):
    url = urllib.parse.urlsplit(expand(request["url"]))
    if url.scheme == "https":
        connection = http.client.HTTPSConnection(PROXY.hostname, PROXY.port, context=TLS)
        connection.set_tunnel(url.hostname, url.port or 443)
        target = url._replace(scheme="", netloc="").geturl()
    else:
        connection = http.client.HTTPConnection(PROXY.hostname, PROXY.port)
        target = url.geturl()
    body = request.get("body")
    if body is not None:
        body = expand(body).encode("latin-1") + b" " * request.get("padding", 0)
    headers = {name: expand(value) for name, value in request.get("headers", {}).items()}
    method = request.get("method", "GET" if body is None else "POST")
    try:
        connection.request(method, target, iter([body]) if "chunked" in request else body, headers)
        response = connection.getresponse()
        answer |= {"status": response.status, "reason": response.reason}
        answer["headers"] = response.getheaders()
        while piece := response.read1():
            answer["body"] += piece.decode("latin-1")
            if "until" in request and request["until"] in answer["body"]:
                break
        response.close()
    finally:
        connection.close()


for request in json.loads(Path("requests.json").read_text()):
    answer = {"status": None, "reason": "", "headers": [], "body": "", "error": None}
    try:
        exchange(request, answer)
    except (OSError, http.client.HTTPException) as error:
        answer["error"] = repr(error)
    if "touch" in request:
        Path(request["touch"]).touch()
    print(json.dumps(answer), flush=True)
