"""`cmake --install`, and programs built against the installed copy after it was moved."""

import json
import os
import re
import shutil
import subprocess

import pytest
from conftest import ROOT, run_command
from help_pages import declared_options

pytestmark = pytest.mark.usefixtures("build_folder")

BUILD = ROOT / "build"
EXAMPLES = ROOT / "examples" / "embed"


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    first = tmp_path_factory.mktemp("install") / "first"
    run_command("cmake", "--build", BUILD, "--target", "installed", timeout=1800)
    run_command("cmake", "--install", BUILD, "--prefix", first)
    return first.rename(first.with_name("moved"))


@pytest.fixture(scope="module")
def library(prefix):
    (path,) = prefix.rglob("libevpack.so")
    return path


def assert_records_a_request(program, folder, **options):
    pack = folder / f"{program.name}.evpack"
    run_command(program, folder / "keys" / "harness.key", pack, **options)
    printed = run_command("evpack", "cat", pack).stdout
    source, request, end, seal = map(json.loads, printed.splitlines())
    expected = {"id": 1, "name": "proxy", "vantage": "outside", "coverage": ["network"]}
    assert source["source"].items() >= expected.items()
    expected = {"host": "registry.example", "port": 443, "protocol": "tcp", "outcome": "blocked"}
    assert (request["source_id"], request["request"]) == (1, expected)
    assert (end["source_end"], seal["seal"]) == ({"dropped": 0}, {})


def test_the_programs_install_alone(run, tmp_path):
    run("cmake", "--install", BUILD, "--prefix", tmp_path, "--component", "programs")
    assert files_in(tmp_path) >= {"bin/evpack", "bin/packverify"}
    assert [path.name for path in tmp_path.iterdir()] == ["bin"]
    assert run(tmp_path / "bin" / "evpack", "--version").stdout.startswith("evpack ")


def test_the_examples_build_with_cmake(prefix, run, tmp_path, folder):
    run("cmake", "-S", EXAMPLES, "-B", tmp_path / "b", "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path / "b")
    for name in ("from_c", "from_cpp"):
        assert_records_a_request(tmp_path / "b" / name, folder)


def test_a_c_project_needs_no_protobuf(prefix, run, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.22)\nproject(p C)\nfind_package(evpack REQUIRED)\n"
        f"add_executable(p {EXAMPLES}/from_c.c)\ntarget_link_libraries(p evpack::c)\n"
        "file(READ ${evpack_PROTO_DIR}/evpack/v1/records.proto schema)\n"
    )
    options = [f"-DCMAKE_PREFIX_PATH={prefix}", "-DCMAKE_DISABLE_FIND_PACKAGE_Protobuf=ON"]
    run("cmake", "-S", tmp_path, "-B", tmp_path / "b", "-GNinja", *options)
    run("cmake", "--build", tmp_path / "b")


@pytest.mark.parametrize(
    ("package", "compiler", "source"),
    [
        ("evpack", ["cc", "-std=c99", "-pedantic", "-Wall", "-Werror"], "from_c.c"),
        ("evpack-writer", ["c++", "-std=c++20"], "from_cpp.cc"),
    ],
    ids=["c", "c++"],
)
def test_the_examples_build_with_pkg_config(library, folder, package, compiler, source):
    paths = {"PKG_CONFIG_PATH": library.parent / "pkgconfig", "LD_LIBRARY_PATH": library.parent}
    env = os.environ | paths
    flags = run_command("pkg-config", "--cflags", "--libs", package, env=env).stdout.split()
    run_command(*compiler, EXAMPLES / source, "-o", folder / "example", *flags)
    assert_records_a_request(folder / "example", folder, env=env)


def test_the_library_exports_its_header_and_nothing_else(prefix, library, run):
    header = (prefix / "include" / "evpack" / "evpack.h").read_text()
    declared = set(re.findall(r"^EVPACK_API .*?(evpack_\w+)\(", header, re.M))
    listed = run("nm", "--dynamic", "--defined-only", library).stdout
    exported = {line.split()[-1].partition("@")[0] for line in listed.splitlines()}
    assert "evpack_open" in declared
    assert exported - {"EVPACK_0"} == declared


def test_the_library_lacks_no_symbol_and_loads_no_protobuf(library, run):
    loaded = run("ldd", "-r", library, stderr=subprocess.STDOUT).stdout
    assert "libsodium" in loaded
    assert "protobuf" not in loaded
    assert "undefined" not in loaded


def test_only_the_writers_headers_are_installed(prefix):
    generated = {name for name in files_in(prefix / "include") if name.endswith(".pb.h")}
    assert files_in(prefix / "include") - generated == {"evpack/evpack.h", "evpack/writer.h"}
    assert "evpack/v1/policy.pb.h" not in generated


def test_the_installed_schema_compiles(prefix, run):
    protos = prefix / "share" / "evpack" / "proto"
    assert files_in(protos) == {f"evpack/{name}" for name in files_in(ROOT / "schema" / "evpack")}
    options = ["--experimental_allow_proto3_optional", "-o", os.devnull]
    run("protoc", "-I", protos, *options, *files_in(protos))


def test_the_json_schemas_are_installed(prefix):
    names = {f"{kind}.schema.json" for kind in ("plan", "policy", "report")}
    assert files_in(prefix / "share" / "evpack" / "schemas") == names


@pytest.fixture(scope="module")
def commands():
    found = dict([*declared_options("evpack"), *declared_options("packverify")])
    assert "--standalone" in found["evpack", "record"]
    assert ("evpack", "key", "new") in found
    return found


def test_the_man_pages_have_every_command_and_option(prefix, commands, run):
    for command, options in commands.items():
        page = prefix / "share" / "man" / "man1" / f"{command[0]}.1"
        shown = run("groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=200n", page)
        assert shown.stderr == ""
        section = re.split(rf"\n   {' '.join(command)}\n", shown.stdout)[-1]
        section = re.split(r"\n   \S", section)[0]
        assert f"{' '.join(command)} [OPTION]" in section
        assert options - {"--help"} <= set(re.findall(r"--[\w-]+", section))


# Each takes the share folder and lines, and prints what it offers for each line, then "==".
BASH = r"""
for file in "$1"/bash-completion/completions/*; do source "$file"; done
for line in "${@:2}"; do
  read -ra COMP_WORDS <<<"$line"
  [[ $line != *' ' ]] || COMP_WORDS+=('')
  COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
  "_${COMP_WORDS[0]}"
  echo "${COMPREPLY[@]}" ==
done
"""
FISH = r"""
for file in $argv[1]/fish/vendor_completions.d/*; source $file; end
for line in $argv[2..-1]; complete -C $line | cut -f1; echo ==; end
"""
# zsh completes only in its line editor, so one runs on a terminal, and tells what is offered.
ZSH = r"""
print -l -- $@[2,-1] >lines
cat >.zshrc <<'END'
fpath=($SHARE/zsh/site-functions $fpath)
autoload compinit && compinit -u -D
unsetopt auto_list auto_menu
compadd() {
  local -a offered
  (( ${@[(I)-[ODA]]} )) || { builtin compadd -O offered "$@"; print -l -- $offered >>offered }
  builtin compadd "$@"
}
zle-line-init() {
  for BUFFER in ${(f)"$(<lines)"}; do
    CURSOR=$#BUFFER
    zle complete-word
    print '==' >>offered
  done
  BUFFER=exit
  zle accept-line
}
zle -N zle-line-init
END
zmodload zsh/zpty
export SHARE=$1 ZDOTDIR=$PWD TERM=xterm
zpty shell zsh -d -i
zpty -r shell >/dev/null
cat offered
"""
SHELLS = {
    "bash": ["bash", "-c", BASH, "bash"],
    "fish": ["fish", "--no-config", "-c", FISH],
    "zsh": ["zsh", "-f", "-c", ZSH, "zsh"],
}


@pytest.mark.parametrize("shell", SHELLS)
def test_a_shell_completes_commands_options_and_choices(prefix, commands, tmp_path, shell):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    expected = {" ".join(command) + " --": options for command, options in commands.items()}
    expected["evpack "] = {command[1] for command in commands if len(command) > 1}
    expected["evpack rec"] = {"record"}
    expected["evpack key "] = {"new", "public"}
    expected["evpack record -o run --sta"] = {"--standalone"}
    expected["evpack reach --protocol "] = {"tcp", "udp", "dns"}
    expected["packverify --format j"] = {"json", "junit"}
    env = os.environ | {"HOME": str(tmp_path)}
    printed = run_command(*SHELLS[shell], prefix / "share", *expected, cwd=tmp_path, env=env).stdout
    offered = [set(words.split()) for words in printed.split("==")[:-1]]
    assert dict(zip(expected, offered, strict=True)) == expected
