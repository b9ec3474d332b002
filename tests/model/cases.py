"""From a seed to a changed run, and from runs to what packverify and the model say of them."""

import json
import random
import subprocess
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import facts
import judge

from . import (
    activity_changes,
    batch,
    blind_changes,
    fence_changes,
    open_changes,
    output_changes,
    signing,
    spending_changes,
    stop_changes,
    tool_changes,
)
from .good_runs import SHAPES, container, good_run, metered, no_sandbox, open_by_design
from .runs import Inapplicable, Run

# How many packs clingo and `evpack cat` take at once.
BATCH = 100
MODULES = (
    *(blind_changes, fence_changes, activity_changes, output_changes, stop_changes),
    *(spending_changes, open_changes, tool_changes),
)
CHANGES = [change for module in MODULES for change in module.CHANGES]


def changed_run(seed, counts=(1, 1, 2, 2, 3), changes=CHANGES, shapes=SHAPES):
    run = good_run(random.Random(seed), shapes)
    wanted = len(run.story) + run.pick(counts)
    while len(run.story) < wanted:
        change = run.pick(changes)
        try:
            change(run)
            run.story.append(change.__name__)
        except Inapplicable:
            pass
    return run


def changed_outputs(seed):
    """Little else is changed, which would hide the verdict on one file."""
    return changed_run(seed, (1, 1, 1, 2), [*output_changes.CHANGES, activity_changes.share_folder])


def changed_spending(seed):
    """Of a run whose proxy counts tokens, with little else changed."""
    return changed_run(seed, changes=spending_changes.CHANGES, shapes=[metered])


def changed_openness(seed):
    """Of a run that is open by design, with little else changed."""
    return changed_run(seed, (1, 1, 2), open_changes.CHANGES, [open_by_design])


def changed_tools(seed):
    """Of a run that has no sandbox or a container, with little else changed."""
    return changed_run(seed, (1, 1, 2), tool_changes.CHANGES, [no_sandbox, no_sandbox, container])


@dataclass
class Case:
    run: Run
    pack: Path
    policy: Path


@dataclass
class Outcome:
    # The kind of case and its seed, by which `./dev model replay` makes it again.
    name: str
    story: list
    problems: list
    # What packverify said.
    code: judge.Judgement

    def __str__(self):
        return "\n  ".join([f"{self.name}: {', '.join(self.story)}", *self.problems])


def write(runs, folder):
    """Signs each run, given by its name. Those with equal policies share the file."""
    cases, policies = [], {}
    for name, run in runs.items():
        text = json.dumps(run.policy, indent=1)
        if text not in policies:
            policies[text] = folder / f"{name}.yaml"
            policies[text].write_text(text)
        cases.append(Case(run, folder / f"{name}.evpack", policies[text]))
        cases[-1].pack.write_bytes(signing.sign(run))
    return cases


def read_report(pack):
    """A pack of a JSON report as a Judgement, whose reasons are the codes of its findings."""
    assert "error" not in pack, pack
    claims = pack["claims"]
    obligations = pack["preconditions"] + [o for c in claims.values() for o in c["obligations"]]
    # There is no entry to check outside an audit.
    verdicts = {"P4": "proven"} | {each["id"]: each["verdict"] for each in obligations}
    verdicts |= {name: claim["verdict"] for name, claim in claims.items()}
    codes = {finding["code"] for each in obligations for finding in each["findings"]}
    return judge.Judgement(pack["integrity"], verdicts, sorted(codes))


def report_of(*command):
    options = ["--format", "json", "--jobs", "1"]
    result = subprocess.run([*command, *options], capture_output=True, check=False)
    assert result.stdout, f"{command} exited with {result.returncode}: {result.stderr.decode()}"
    return json.loads(result.stdout)["packs"]


def by_code(cases, packverify="packverify"):
    packs, found = defaultdict(list), {}
    for case in cases:
        packs[case.policy].append(case.pack)
    for policy, paths in packs.items():
        for pack in report_of(packverify, "--policy", policy, *paths):
            found[pack["path"]] = read_report(pack)
    return [found[str(case.pack)] for case in cases]


def cat(cases):
    """The lines of each pack. Whole streams can be joined, so one command prints most of them."""
    whole = [case for case in cases if not case.run.damage]
    lines = iter(())
    if whole:
        joined = whole[0].pack.with_suffix(".joined")
        joined.write_bytes(b"".join(case.pack.read_bytes() for case in whole))
        lines = iter(judge.cat(joined))
        joined.unlink()

    def take(streams):
        while streams:
            yield (line := next(lines))
            streams -= bool(facts.ENDING.match(line))

    printed = [
        judge.cat(case.pack) if case.run.damage else list(take(len(case.run.in_pack())))
        for case in cases
    ]
    assert next(lines, None) is None
    return printed


def facts_of(cases):
    paths = {case.policy for case in cases}
    policies = {path: facts.read_policy(path.read_text()) for path in paths}
    return [
        judge.facts_of(lines, policies[case.policy])
        for case, lines in zip(cases, cat(cases), strict=True)
    ]


def by_model(cases):
    return [judge.judgement(atoms) for atoms in batch.solve(facts_of(cases))]


def outcome(name, run, code, model):
    problems = differences(code, model)
    if problems:
        problems.append("packverify found: " + " ".join(code.reasons))
        problems.append("the model found: " + " ".join(model.reasons))
    return Outcome(name, run.story, problems, code)


def compare(seeds, folder, kind="run", make=changed_run):
    cases = write({seed: make(seed) for seed in seeds}, folder)
    said = zip(seeds, cases, by_code(cases), by_model(cases), strict=True)
    return [outcome(f"{kind}:{seed}", case.run, code, model) for seed, case, code, model in said]


def compare_outputs(seeds, folder):
    return compare(seeds, folder, "output", changed_outputs)


def compare_spending(seeds, folder):
    return compare(seeds, folder, "spending", changed_spending)


def compare_openness(seeds, folder):
    return compare(seeds, folder, "open", changed_openness)


def compare_tools(seeds, folder):
    return compare(seeds, folder, "tool", changed_tools)


def differences(code, model):
    said = {"integrity": (code.integrity, model.integrity)}
    said |= {name: (code.verdicts.get(name), verdict) for name, verdict in model.verdicts.items()}
    return [
        f"{name}: packverify says {a}, the model {b}" for name, (a, b) in said.items() if a != b
    ]
