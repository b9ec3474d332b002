"""Evidence from Inspect AI. Inspect imports this as an entry point, which registers the hook."""

import importlib
import importlib.util

if importlib.util.find_spec("inspect_ai"):
    importlib.import_module("evpack.inspect._hook")
