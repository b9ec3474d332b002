"""Changes aimed at the scan of the outputs, and at the persistence list."""

from .good_runs import COMMIT, HASH, WORKSPACE
from .values import FILES, FOLDERS, GIT_PATHS, SETTINGS, WORDS, WORDY, any_message, value

TYPES = ["regular"] * 5 + ["symlink", "committed", "transient"] * 2
# The list reads these names differently at or above an output than in it.
WORKSPACES = [
    *("/srv/node_modules/workspace", "/srv/node_modules", "/srv/tests/workspace", "/srv/etc"),
    *("/srv/.bashrc.d/workspace", "/srv/a.git"),
]


def any_setting(run, keys):
    return any_message(run, "FileChange.Setting", 0.5) | {"key": run.pick(keys)}


def any_file(run, folder):
    """What a scan for list 1 would say of a file in the folder."""
    parts = [folder, *(run.pick(FOLDERS) for _ in range(run.one_of(0, 0, 1, 1, 2)))]
    change = {"type": run.pick(TYPES), "mode": run.one_of(*[0o644, 0o755] * 5, None)}
    if in_git := run.chance(0.25):
        name = run.pick(GIT_PATHS)
        parts.append(run.one_of(".git", ".git", "a.git", "bare"))
        change["git_path"] = name if run.chance(0.7) else None
    else:
        name = run.pick(WORDY if run.chance(0.15) else FILES)
    parts = [part if isinstance(part, bytes) else part.encode() for part in (*parts, name)]
    change["host_path"] = b"/".join(parts)
    if change["type"] == "symlink" or run.chance(0.2):
        change["link_target"] = "a"
    if b"config" in parts[-1]:
        settings = {"settings": [any_setting(run, SETTINGS) for _ in range(run.one_of(1, 1, 2))]}
        change |= run.one_of({}, {"no_new_settings": True}, settings, settings, settings)
    elif not in_git and run.chance(0.8 if name in WORDY else 0.1):
        change["settings"] = [any_setting(run, WORDS) for _ in range(run.one_of(1, 2, 3))]
    return change


def facts_of_list_2(run, change):
    known = {"sha256": value(run, "FileChange", "sha256")}
    shares = {"run_by": 0.12, "held_at": 0.15, "leads_to": 0.7 if "link_target" in change else 0.1}
    known |= {key: value(run, "FileChange", key) for key in shares if run.chance(shares[key])}
    known["commits"] = [value(run, "FileChange", "commits") for _ in range(run.one_of(0, 0, 1, 2))]
    known["linked_outside"] = run.chance(0.04)
    if run.chance(0.3):
        known["work_path"] = b"/".join(change["host_path"].split(b"/")[-run.one_of(1, 2, 3, 4) :])
    return known


def leave_file(run, in_workspace=0.95):
    """As a rule it is for the list that its scan names."""
    scan = run.record("scan")
    root = scan["scan"].get("host_path", "")
    change = any_file(run, root if run.chance(in_workspace) else "/home/u")
    rooted = ((scan["scan"].get("list") or 0) >= 2) == run.chance(0.9)
    if rooted or run.chance(0.3):
        change |= facts_of_list_2(run, change)
    if rooted:
        change["root"] = root
    if run.chance(0.25):
        key = run.one_of("type", "mode", "git_path", "capabilities", "root", "work_path")
        other = True if key == "capabilities" else value(run, "FileChange", key)
        change[key] = other if run.chance(0.8) else None
    scan["by"].add(13.9, file_change=change)
    if run.chance(0.95):
        scan["scan"]["changes"] = scan["scan"].get("changes", 0) + 1


def move_to(run, new):
    def move(message):
        for key, item in message.items():
            if key in ("host_path", "root") and isinstance(item, str):
                message[key] = item.replace(WORKSPACE, new)
            for part in item if isinstance(item, list) else [item]:
                if isinstance(part, dict):
                    move(part)

    for record in run.records():
        move(record)
    run.policy["outputs"].append(new)


def move_workspace(run):
    move_to(run, run.pick(WORKSPACES))
    leave_file(run)


def change_scan(run):
    key = run.one_of("list", "unwatched")
    run.body("scan")[key] = value(run, "Scan", key) if run.chance(0.8) else None


def accept_content(run):
    run.policy["accepted_content"] = run.one_of([], [COMMIT], [HASH], [COMMIT.upper(), "6" * 64])
    leave_file(run)


def forbid_build_files(run):
    run.policy["forbid_build_files"] = run.chance(0.8)
    leave_file(run)


def mark_hard_link(run):
    """Every reading has an unmodelled setting, and they may differ in this mark alone."""
    for record in run.records("fence_reading", subject="agent"):
        setting = {"what": "file", "hard_link": run.chance()}
        record["fence_reading"].setdefault("fence", {})["unmodelled"] = [setting]


CHANGES = [
    *[leave_file] * 6,
    *[move_workspace, accept_content, forbid_build_files] * 2,
    *(change_scan, mark_hard_link),
]
