"""What changes a tool's digest, and what does not. Each is taken in a process of its own."""

import functools
import importlib
import os
import subprocess
import sys
import types

import pytest
from conftest import ROOT

from evpack.inspect._digests import digest, forget

PROJECT = {
    "suite/__init__.py": "VALUE = 1\n",
    "suite/tools.py": """
from suite.near import helper

LIMIT = 1

def make(data):
    async def execute():
        from . import lazy
        return helper(data, LIMIT), lazy.run()
    return execute
""",
    "suite/near.py": "import suite.far\ndef helper(*_): return suite.far.VALUE\n",
    "suite/far.py": "VALUE = 1\n",
    "suite/lazy.py": "def run(): return 1\n",
    "suite/unused.py": "VALUE = 1\n",
}
TAKE = """
import sys
from evpack.inspect._digests import digest
from suite.tools import make
print(digest(make({sys.argv[1]: [sys.argv[1]]})))
"""


def digest_of_project(folder, changed=None, data="sample", newline="\n"):
    for name, text in PROJECT.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        new = text.replace("1", "2") if name == changed else text
        (folder / name).write_text(new, newline=newline)
    environment = os.environ | {"PYTHONPATH": f"{ROOT / 'python'}{os.pathsep}{folder}"}
    return subprocess.check_output([sys.executable, "-c", TAKE, data], env=environment, text=True)


def test_a_digest_is_the_same_wherever_the_code_is_and_whatever_its_data(tmp_path):
    assert (
        digest_of_project(tmp_path / "checkout")
        == digest_of_project(tmp_path / "site-packages", data="other", newline="\r\n")
        == digest_of_project(tmp_path / "edited", changed="suite/unused.py")
    )


@pytest.mark.parametrize("name", ["tools", "far", "lazy", "__init__"])
def test_a_digest_changes_with_any_file_that_the_tool_can_run(tmp_path, name):
    before = digest_of_project(tmp_path / "before" / "site-packages")
    assert before != digest_of_project(tmp_path / "after" / "site-packages", f"suite/{name}.py")


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Writes modules and imports them afresh, as for another run in this process."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def load(**modules):
        for name, text in modules.items():
            (tmp_path / f"{name}.py").write_text(text)
            sys.modules.pop(name, None)
        importlib.invalidate_caches()
        forget()
        return [importlib.import_module(name) for name in modules][-1]

    return load


def test_an_edit_between_two_runs_in_one_process_changes_the_digest(load):
    tool = "import a_backend\ndef run(): return a_backend.VALUE\n"
    first, second = (digest(load(a_backend=f"VALUE = {n}", a_tool=tool).run) for n in (1, 22))
    assert first != second


@pytest.mark.parametrize("holder", ["Registry()", "Registry", "types.SimpleNamespace(table={})"])
@pytest.mark.parametrize("use", ["from a_table import ALL", "import a_table"])
@pytest.mark.parametrize("handler", ["lambda: N", "type('A', (), {'run': lambda _: N})()"])
def test_a_digest_covers_what_another_file_put_in_a_registry(load, holder, use, handler):
    table = "import types\nclass Registry:\n table = {}\n def __init__(self): self.table = {}\n"
    tool = f"{use}\ndef run(): return {'' if 'ALL' in use else 'a_table.'}ALL.table['a']\n"
    plugin = f"import a_table\na_table.ALL.table['a'] = {handler}\nN = "
    first, second = (
        digest(load(a_table=f"{table}ALL = {holder}", a_plugin=plugin + n, a_tool=tool).run)
        for n in ("1", "22")
    )
    assert first != second


def test_a_digest_does_not_change_as_a_cache_fills(load):
    entry = "class Entry:\n def get(self): pass\n"
    tool = load(a_tool=entry + "CACHE = []\ndef make(): return lambda: CACHE\n")
    before = digest(tool.make())
    tool.CACHE.append(tool.Entry())
    assert digest(tool.make()) == before


def test_a_digest_does_not_depend_on_the_order_in_which_things_are_met():
    shared = [read]
    steps = [("a", types.SimpleNamespace(a=shared)), ("b", types.SimpleNamespace(b=shared))]
    assert digest(wrapped(dict(steps))) == digest(wrapped(dict(reversed(steps))))


def read():
    return "read"


def write():
    return "write"


def wrapped(function):
    @functools.wraps(read)
    def execute():
        return function()

    return execute


class Holder:
    __slots__ = ("function",)

    def __init__(self, function):
        self.function = function

    def __call__(self):
        return self.function()

    def method(self):
        return self.function()


def by_default(function):
    return lambda run=function: run()


def by_global(function):
    return types.FunctionType((lambda: [read()]).__code__, globals() | {"read": function})


def by_class(function):
    return wrapped(type("Backend", (), {"run": staticmethod(function)})())


@pytest.mark.parametrize(
    "wrap",
    [
        wrapped,
        Holder,
        by_default,
        by_global,
        by_class,
        functools.partial,
        functools.cache,
        lambda function: Holder(function).method,
        lambda function: functools.partial(wrapped, function=function),
        lambda function: wrapped({"steps": [function]}),
        lambda function: wrapped(types.SimpleNamespace(run=function)),
        lambda function: wrapped((function, read if function is write else write)),
    ],
)
def test_a_wrapper_does_not_give_one_digest_to_different_code(wrap):
    assert digest(wrap(read)) == digest(wrap(read)) != digest(wrap(write))


def test_functions_of_one_line_or_of_python_itself_are_told_apart():
    functions = [lambda: 1, lambda: 2, os.system, os.getcwd, subprocess.run, subprocess.call]
    assert len({digest(wrapped(function)) for function in functions}) == len(functions)


@pytest.mark.parametrize("file", ["<string>", __file__])
def test_code_that_is_in_no_file_is_known_by_its_bytecode(file):
    def made(value):
        return eval(compile(f"lambda: {value} in {{'a', 'b'}}", file, "eval"))

    assert digest(made(1)) == digest(made(1)) != digest(made(2))
