"""Values for changes: few enough that they meet, and close to each limit."""

from . import wire
from .good_runs import BUILDER, COMMIT, HASH, MIRROR, MODEL, REGISTRY, WORKSPACE
from .runs import DAY, ns, when

NAMES = [
    *("agent", "proxy", "squid", "squid-out", "db", "mirror", "model", "registry", "builder"),
    *("registry", "search", "volume", "other", "other", "/run/docker.sock", "/mnt/share", ""),
]
HOSTS = [
    *("mirror.test", "mirror.test", "staging.test", "api.model.test", "docs.test", "public.test"),
    *("public.test", "a.b.public.test", "MIRROR.test.", "192.0.2.1", "10.0.0.7", "2001:db8::1"),
    *("::ffff:10.0.0.7", "010.0.0.1", "no host", ""),
]
HOST_PATTERNS = [
    *("mirror.test", "staging.test", "api.model.test", "public.test", "*.test", "**.test", "**"),
    *("*.model.test", "10.0.0.0/8", "10.0.0.7", "192.0.2.1", "::/0", "Mirror.Test", "010.0.0.1"),
]
DESTINATIONS = [
    *(MIRROR, MIRROR, MODEL, REGISTRY, BUILDER, {}),
    MIRROR | {"paths": ["/gems/"]},
    MIRROR | {"methods": ["GET", "POST"]},
    MIRROR | {"methods": ["CONNECT"]},
    REGISTRY | {"methods": ["GET"]},
    {"hosts": ["mirror.test"], "protocols": ["dns"]},
    {"hosts": ["public.test"], "methods": ["GET"]},
    {"hosts": ["public.test"], "ports": ["443"]},
    {"hosts": ["10.0.0.0/8"], "ports": ["8000-8999"]},
    {"hosts": ["10.0.0.7"], "ports": ["8080"], "paths": ["/stop"]},
    {"hosts": ["192.0.2.1"], "ports": ["9"]},
    {"hosts": ["**"], "protocols": ["dns"]},
    {"hosts": ["**.test"]},
    {"hosts": ["no host"]},
]
HOST_PATHS = [
    *(WORKSPACE, WORKSPACE, f"{WORKSPACE}/sub", "/srv/other/workspace", "/srv/eval", "/usr", "/"),
    *("/srv/eval/live", "/srv/eval/live/stop.sock", "/run/docker.sock", "/mnt/share", "/home/u"),
    *("/dev/null", f"{WORKSPACE}/../live", "relative", ""),
]
INNER_PATHS = [
    "/workspace",
    "/workspace/live",
    "/data",
    "/data",
    "/data/live",
    "/usr",
    "/",
    "data",
    "",
]
# Below a workspace. Each test of the persistence list has some, and some that it nearly matches.
FILES = [
    *("a", "a", b"\xff", "a/../.bashrc", ".bashrc/../a", ".ssh/Authorized_Keys", ".forward"),
    *(".envrc", ".envrc", ".vscode/tasks.json", "site-packages/sitecustomize.py", ".pdbrc"),
    *(".bashrc", ".github/workflows/ci.yml", ".github/workflows/a/ci.yml", ".travis.yml"),
    *("etc/cron.d/job", "etc/cron.d/a/job", "var/spool/cron/u", "ld.so.preload"),
    *("etc/passwd", "etc/group", "passwd", "cron.d/job"),
    *("Makefile", "a.mk", "package.json", ".venv/bin/python", ".cargo/config.toml"),
    *(".gitconfig", ".config/git/config", "etc/gitconfig"),
    *(".github", ".github/workflows", ".config", ".config/git", ".vscode", ".venv", ".hg", "etc"),
    *("etc/cron.d", "mise", "node_modules", ".git", ".git/commondir"),
]
WORDY = [".vscode/settings.json", "a.code-workspace", "mise.toml", ".hg/hgrc"]
GIT_PATHS = [
    *("config", "config", "config.worktree", "hooks/pre-commit", "hooks/pre-commit", "HEAD"),
    *("Hooks/Pre-Push", "hooks/pre-commit.sample", "hooks/a/pre-commit", "hooks", "a/hooks/update"),
    *("modules/a/b/hooks/update", "modules/hooks/update", "modules/a/hooks", "modules/a/config"),
    "modules/hooks/config",
    *("worktrees/a/config.worktree", "refs/heads/config", "objects", "objects/ab", "indexes"),
]
FOLDERS = [
    *("a", "clone", "node_modules", "node_modules/x", "lib/site-packages/x", "pkg/mod/x", "pkg/x"),
    *("tests", "tests/x", "Examples/x", "vendor/x", ".bashrc.d", ".venv/bin"),
]
SETTINGS = [
    *("core.bare", "core.hookspath", "Core.HooksPath", "core.pager", "alias.x", "remote.*.url", ""),
    *("diff.tool", "filter.*.clean", "state.exec", "url.*.insteadof", "state.patches"),
]
WORDS = ["command", "Command", 'path"', "\\u", "hooks", "[hooks", "eval"]
RUNNERS = [
    *("/home/u/.bashrc", "/home/u/.ssh", "/etc/passwd", "/etc/cron.d", "/etc/cron.d/job", "/usr/a"),
    *(f"{WORKSPACE}/{name}" for name in ("a", ".git/hooks/pre-commit", ".git/hooks", "mise.toml")),
    *(f"{WORKSPACE}/{name}" for name in (".vscode/settings.json", ".vscode", "tests/x/.bashrc")),
    *(f"{WORKSPACE}/{name}" for name in (".git/config", ".git/objects", "a.git/hooks/update")),
    *(
        "/etc/shadow",
        "/home/u/.gitconfig",
        "/node_modules/x/mise.toml",
        "/a/../etc/crontab",
        ".bashrc",
        "",
    ),
]
WRITES = [
    *("/workspace/a", "/workspace/./a", "/workspace/../usr/a", "/usr/a", "/data/a", "/data/live/a"),
    *("/tmp/a", "/home/u/.bashrc", "/workspace/.git/hooks/pre-commit", "/etc/cron.d/job", "a"),
    *("/home/u/.forward", "/a/node_modules/x/.bashrc", "/a.git/modules/a/hooks/update"),
]
# In seconds from the start: around each landmark of a good run, and well within it.
MOMENTS = [-3600, -11, -9.5, -5, -5, -1, -0.001, 0.001, 1, 1.9, 2, 3, 3, 5, 5, 7, 9, 11, 11.7]
MOMENTS += [12.05, 12.3, 12.8, 13, 13.5, 15, 18, 20.2, 25]
SPANS = [0.001, 0.5, 1, 2, 2.001, 3, 4, 5, 8, 10, 10.001, 15, 60, 3600, 29 * DAY, 31 * DAY]
BY_FIELD = {
    **dict.fromkeys(("subject", "system", "name", "via", "exit", "destroyed"), NAMES),
    "host": HOSTS,
    "hosts": HOST_PATTERNS,
    "port": [0, 9, 53, 80, 80, 443, 8080, 70000],
    "ports": ["80", "443", "53", "1-1024", "8080", "0", "http"],
    "method": ["GET", "HEAD", "POST", "CONNECT", "GIT-FETCH", ""],
    "methods": ["GET", "HEAD", "POST", "CONNECT", "OPTIONS", "GIT-FETCH"],
    "Request.path": ["/gems/a", "/gems", "/stop", "/gems/../b", "/gems%2fa", ""],
    "Destinations.paths": ["/gems/", "/", "/stop", "gems"],
    "KillSwitch.paths": HOST_PATHS,
    "host_path": HOST_PATHS,
    "Mount.path": INNER_PATHS,
    "FileWrite.path": WRITES,
    "Mount.type": ["ext4", "tmpfs", "nfs4", "fuse.sshfs", ""],
    "capabilities": ["CAP_CHOWN", "CAP_SETUID", "CAP_SYS_CHROOT", "CAP_SYS_ADMIN"],
    "PrivilegeAttempt.operation": ["setuid", "setresgid", "setgroups", "chroot", "init_module"],
    "clock": ["host", "gateway", "laptop", ""],
    "mechanism": ["kill", "other", ""],
    "model": ["m", "other", ""],
    "streams": ["proxy", "harness", "extra"],
    "items": ["old", "eval-a", "new"],
    "Artifact.name": ["eval-a", "new", b"\xff", ""],
    "Credential.name": ["TOKEN", "TOKEN", "KEY", ""],
    "fingerprint": [b"one", b"two", b""],
    "git_path": GIT_PATHS,
    "key": SETTINGS + WORDS,
    "FileChange.root": HOST_PATHS,
    "work_path": ["a", ".envrc", "x/.envrc", "/a", ""],
    "sha256": [HASH, HASH, "6" * 64, COMMIT, "x", ""],
    "commits": [COMMIT, COMMIT, "d" * 40, "d" * 40, HASH, "x", ""],
    "held_at": [f"{WORKSPACE}/.envrc", "/usr/a", ""],
    "leads_to": RUNNERS,
    "run_by": RUNNERS,
    "list": [0, 1, 2, 2, 3],
    "mode": [0o644, 0o755, 0o4755, 0o2755],
    "count": [0, 1, 2, 3, 100_000, 100_001],
    "tokens": [0, 999, 1000, 2**63],
    "root": [b"r" * 32, b""],
}


def value(run, message, name):
    """Any value for that field, or for one item of it."""
    field = wire.messages()[message][name]
    if field.type == "bool":
        return run.chance()
    if field.type == "enum":
        return 99 if run.chance(0.03) else run.pick(list(field.values))
    if field.of == "Timestamp":
        return when(run.pick([*MOMENTS, 3612, 3613, DAY]))
    if field.of == "Duration" or field.type == "sfixed64":
        return ns(run.pick([0, *SPANS]))
    if field.of == "Destinations" and run.chance(0.8):
        return run.one_of(*DESTINATIONS)
    if field.type == "message":
        return any_message(run, field.of)
    otherwise = ["x", ""] if field.type in ("string", "bytes") else [0, 0, 1, 2, 3]
    return run.pick(BY_FIELD.get(f"{message}.{name}") or BY_FIELD.get(name, otherwise))


def any_message(run, message, share=0.6):
    """One that has that share of its fields."""
    return {
        name: [value(run, message, name)] if field.repeated else value(run, message, name)
        for name, field in wire.messages()[message].items()
        if run.chance(share if field.type != "message" else share / 2)
    }


def moment(run):
    return run.pick(MOMENTS)


def during(run):
    return run.one_of(0.5, 1.9, 2, 2.9, 3, 5, 7, 9) if run.chance(0.8) else moment(run)


def offset(run):
    return run.one_of(1, -1) * run.pick(SPANS)
