"""Stands in for the client with which scBench fetches its data from inside the sandbox."""

import urllib.request


def hf_hub_download(filename, **_):
    return urllib.request.urlretrieve(f"http://files.test/{filename}")[0]
