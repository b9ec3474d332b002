"""Tests packverify against spec/model, and the model against small worlds.

Importing this puts the model on the path, with the packages that it needs.
"""

import sys

from venvs import ROOT, cached_venv, site_packages

MODEL = ROOT / "spec" / "model"
PYTHON = cached_venv("model", *(MODEL / "requirements.txt").read_text().split())
sys.path[:0] = [str(MODEL), str(site_packages(PYTHON))]

import facts  # noqa: E402
import judge  # noqa: E402

__all__ = ["MODEL", "PYTHON", "ROOT", "facts", "judge"]
