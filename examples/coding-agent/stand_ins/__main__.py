"""Serves model.test and mirror.test, prints their address, and ends when its input does."""

import argparse
import os
import sys
import threading
from pathlib import Path

from .https import Server, Site, certify
from .mirror import Mirror
from .model import Model
from .scripts import SCRIPTS


def main() -> None:
    parser = argparse.ArgumentParser(prog="stand_ins", description=__doc__)
    parser.add_argument("folder", type=Path, help="made for the authority and the repository")
    parser.add_argument("script", choices=SCRIPTS)
    arguments = parser.parse_args()
    arguments.folder.mkdir()
    sites: dict[str, Site] = {
        "model.test": Model(os.environ["OPENAI_API_KEY"], SCRIPTS[arguments.script]),
        "mirror.test": Mirror(arguments.folder),
    }
    with Server(sites, certify(arguments.folder, sites)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        print(server.address, flush=True)
        sys.stdin.read()
        server.shutdown()


if __name__ == "__main__":
    main()
