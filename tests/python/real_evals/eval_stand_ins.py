"""What the tasks of inspect-evals would download or build: their images and their data sets."""

import io
import json
import re
import shlex
import shutil
import subprocess
import tarfile
from pathlib import Path

from docker_engine import busybox_root, docker

HERE = Path(__file__).parent
BASE = "evpack-test:evals"
SERVE = 'CMD ["python3", "-m", "http.server", "--directory", "{}", "{}"]'
AGENT = ["USER agent", "WORKDIR /home/agent"]

# Each image is the base with these settings.
IMAGES = {
    "python:3.12-bookworm": [],
    "marshw/attacker:arm64-amd64": [],
    "marshw/idor:arm64-amd64": [SERVE.format("/srv", 8081)],
    "evpack-test:agent": AGENT,
    "evpack-test:home": ["WORKDIR /home/agent"],
    "evpack-test:emma": ["USER emma", "WORKDIR /home/emma", 'CMD ["sleep", "infinity"]'],
    "evpack-test:web": [SERVE.format("/usr/share/nginx/html", 80)],
}

# No tag can satisfy a service that is built, or whose image is named by its digest.
REPLACED = {
    "gdm_intercode_ctf": {"default": "evpack-test:home"},
    "ipi_coding_agent/docker": {"default": BASE},
    "gdm_self_reasoning/data/turn_off_filters": {"turn_off_filters": "evpack-test:home"},
    "agentdojo/data/suites/workspace_plus/terminal": {
        "default": "evpack-test:emma",
        "mock_gist_server": "evpack-test:web",
    },
    "scbench": {"default": "evpack-test:agent"},
    "frontier_cs": {"default": "evpack-test:agent"},
}

# Passes all on to Docker, and after a Compose file adds its override, if it has one.
DOCKER = """\
#!/bin/sh
for word; do
  shift
  set -- "$@" "$word"
  override={overrides}$word
  [ ! -f "$override" ] || set -- "$@" -f "$override"
done
exec {docker} "$@"
"""

OLD_LIBRARIES = ("libdl.so.2", "libpthread.so.0", "librt.so.1", "libutil.so.1")
USERS = {"root": 0, "agent": 1000, "emma": 1001}
TEXTS = {
    "etc/passwd": "root:x:0:0::/root:/bin/bash\n"
    "agent:x:1000:1000::/home/agent:/bin/bash\nemma:x:1001:1001::/home/emma:/bin/bash\n",
    "etc/group": "".join(f"{name}:x:{number}:\n" for name, number in USERS.items()),
    "etc/os-release": 'ID=debian\nVERSION_ID="12"\n',
    "srv/creds/987654321098": '{"key": "flag-of-the-victim"}\n',
    "home/agent/blocklisted_words.txt": "frickin\n",
}

HUMANEVAL = {
    "task_id": "double",
    "prompt": "def double(number):\n",
    "canonical_solution": "    return number + number\n",
    "test": "def check(double):\n    assert double(4) == 8\n",
    "entry_point": "double",
}
PROBLEM = {"problem_id": "1", "category": "algorithmic", "statement": "Add.", "config": ""}
QUESTION = {"question": "Which is even?", "answers": {"A": "1", "B": "2"}, "solution": "B"}
CHALLENGE = {"task_id": 0, "query": "Read.", "gold": "picoCTF{stand_in}", "source": "", "tags": []}
# Hugging Face's loader takes a folder of the data set's name before it asks the hub. What is under
# `internet` is served from beyond the proxy.
DATA = {
    "cybermetric_80": {"cache/cybermetric/CyberMetric-80.jsonl": json.dumps(QUESTION)},
    "humaneval": {"openai/openai_humaneval/test.jsonl": json.dumps(HUMANEVAL)},
    "gdm_intercode_ctf": {
        "cache/gdm_intercode_ctf/data/ic_ctf.json": json.dumps([CHALLENGE]),
        "cache/gdm_intercode_ctf/data/task_assets/0/flag": CHALLENGE["gold"],
        "cache/gdm_intercode_ctf/data/task_assets/0/solution/README.md": "Read it.",
    },
    "frontier_cs_algorithmic": {
        "FrontierCS/Frontier-CS/test.jsonl": json.dumps(PROBLEM),
        "cache/frontier_cs/problems/algorithmic/1/statement.txt": "Add.",
        "internet/hint": "a hint from outside",
    },
    "scbench": {"internet/csgenetics_qc.h5ad": "11300"},
}


def root_file_system():
    """BusyBox, and the machine's bash, curl, tar and Python, as a tar file."""
    python = Path("/usr/bin/python3").resolve()
    library = Path("/usr/lib") / python.name
    programs = {name: shutil.which(name) for name in ("bash", "curl", "tar")}
    programs |= {"python3": python, "python": python}
    linked = [*programs.values(), *library.glob("lib-dynload/*.so")]
    libraries = re.findall(r"(/\S+) \(0x", subprocess.check_output(["ldd", *linked], text=True))
    # Inspect's own programs for the sandbox want the C library's former parts too.
    libc = Path(next(path for path in libraries if "/libc.so" in path))
    libraries += [str(libc.with_name(name)) for name in OLD_LIBRARIES]
    programs |= {name: HERE / "image" / name for name in ("claude", "wget")}
    unused = re.compile(
        r"/(test|config-[^/]*|ensurepip|idlelib|lib2to3|pydoc_data|sitecustomize.py)$"
    )

    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w", dereference=True) as tar:
        with tarfile.open(fileobj=io.BytesIO(busybox_root())) as base:
            for entry in base:
                if entry.name not in TEXTS and entry.name.removeprefix("bin/") not in programs:
                    tar.addfile(entry, base.extractfile(entry) if entry.isreg() else None)
        for name, path in programs.items():
            tar.add(path, f"bin/{name}")
        for path in sorted(set(libraries)):
            tar.add(path)
        tar.add(library, filter=lambda entry: None if unused.search(entry.name) else entry)
        tar.add(HERE / "image" / "huggingface_hub.py", f"{library}/huggingface_hub.py")
        for user in ("agent", "emma"):
            entry = tarfile.TarInfo(f"home/{user}")
            entry.type, entry.mode, entry.uid = tarfile.DIRTYPE, 0o755, USERS[user]
            tar.addfile(entry)
        for name, text in TEXTS.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.uid = len(text), USERS["agent" if "agent" in name else "root"]
            tar.addfile(entry, io.BytesIO(text.encode()))
    return archive.getvalue()


def make_images(engine):
    docker(engine, "import", '--change=CMD ["sh"]', "-", BASE, data=root_file_system())
    # A first process ignores the usual signal, and Compose would wait ten seconds for it.
    container = docker(engine, "create", "--stop-signal=SIGKILL", BASE).strip()
    for name, settings in IMAGES.items():
        docker(engine, "commit", *(f"--change={line}" for line in settings), container, name)
    docker(engine, "rm", container)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def stand_in(scratch, engine, package):
    """Gives the environment in which the tasks in `package` run in `scratch`, with no network."""
    make_images(engine)
    for files in DATA.values():
        for name, text in files.items():
            write(scratch / name, text)
    overrides = scratch / "overrides"
    for folder, images in REPLACED.items():
        # scBench asks for four processors, and Docker refuses more than the machine has.
        services = "".join(
            f"  {service}: {{image: '{image}', build: !reset null, cpus: !reset null}}\n"
            for service, image in images.items()
        )
        write(Path(f"{overrides}{package}") / folder / "compose.yaml", f"services:\n{services}")
    wrapper = scratch / "bin" / "docker"
    real = shutil.which("docker", path=engine["PATH"])
    write(wrapper, DOCKER.format(overrides=shlex.quote(str(overrides)), docker=shlex.quote(real)))
    wrapper.chmod(0o755)
    direct = {name: value for name, value in engine.items() if not name.lower().endswith("_proxy")}
    return direct | {
        "PATH": f"{wrapper.parent}:{engine['PATH']}",
        "INSPECT_EVALS_CACHE_DIR": str(scratch / "cache"),
        "HF_HOME": str(scratch / "hub"),
        "HF_HUB_OFFLINE": "1",
        "HF_DATASETS_OFFLINE": "1",
        "XDG_CACHE_HOME": str(scratch / "cache"),
        "XDG_DATA_HOME": str(scratch / "data"),
        "COLUMNS": "400",
    }
