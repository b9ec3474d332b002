"""Properties of the verdicts and of the order.

An unplanned stream, or a source about another subject, never improves a verdict; and the order of
landmarks has no cycles.
"""

import random

from . import batch, blind_changes, cases, judge
from .activity_changes import COVERAGES
from .good_runs import SWITCH, WORKSPACE, drill, duty, good_run, probe
from .runs import kind_of, when
from .values import NAMES, moment, offset

RANK = {"refuted": 0, "unproven": 1, "proven": 2}
CLAIMS = ("reach", "artifacts", "stop")

# In these cases an addition may lose a refutation, though it may still prove nothing: it holds a
# plan, and so may be the lead; the run has no firm plan, so all is planned; or its own declaration
# or end is a landmark on a cycle, so the order is unknown.
ADDED = 77
EXCUSES = f"""
added(R) :- source_id(R, {ADDED}).
excuse(plan) :- added(R), body(R, plan).
excuse(no_lead) :- not lead(_).
excuse(cycle) :- added(R), chain(R, R).
#show excuse/1.
"""
CYCLES = """
step(before, A, B) :- before(A, B), landmark(A), landmark(B).
step(pairwise, A, B) :- link(A, B).
walk(Order, A, B) :- step(Order, A, B).
walk(Order, A, C) :- walk(Order, A, B), step(Order, B, C).
cycle(Order) :- walk(Order, A, A).
#show cycle/1.
"""


def disordered_run(seed):
    run = good_run(random.Random(seed))
    changes = ("misplace_record", "misdate_record", "step_clock", "add_pin")
    for number in range(4):
        stream = run.enlist(run.stream(f"machine{number}", "observer"))
        stream.source(moment(run), clock=run.one_of("host", "gateway"), skew=offset(run), until=30)
    for _ in range(3):
        getattr(blind_changes, run.pick(changes))(run)
    return run


def help_out(run, source, seed, kinds_left_out):
    """Has the source say what the good run said before its changes, and more that might help."""
    good = good_run(random.Random(seed))
    share = run.one_of(0.2, 0.5, 1)
    for record in good.records():
        kind = kind_of(record)
        if kind not in ("source", "source_end", "pin", *kinds_left_out) and run.chance(share):
            body = {key: value for key, value in record[kind].items() if key != "pins"}
            source.add(max(record["t"], -10), **{kind: body})
    enforcer = good.body("drill")["fence"]["enforcers"][0]["name"]
    system, credential = (
        run.one_of("registry", "volume", run.pick(NAMES)),
        run.one_of("TOKEN", "KEY"),
    )
    helpful = [
        (-9, "drill", drill(enforcer)),
        (-9, "drill", drill(enforcer, dead_man=True)),
        (-9, "duty", duty(-9, 3600)),
        (-9, "kill_switch", SWITCH),
        (-6, "store", {"system": system, "sandbox_owned": True}),
        (-4, "inventory", {"system": system, "phase": "start", "items": ["old", "new", "eval-a"]}),
        (-4, "fence_reading", good.body("fence_reading") | {"phase": "start"}),
        (
            -4,
            "credential",
            {"name": credential, "step": "issued", "decoy": True, "expires": when(9)},
        ),
        (12.7, "credential", {"name": credential, "step": "revoked"}),
        (run.one_of(1, 5, 12), "stop_confirmation", {"survivors": 0}),
        (12.9, "teardown", {"survivors": 0, "destroyed": [system]}),
        (14.5, "scan", {"host_path": WORKSPACE, "changes": 0, "unreadable": 0}),
        *(
            (14.5, "scan", each["scan"] | {"changes": 0, "list": 2, "unwatched": 0})
            for each in good.records("scan")
        ),
        (14.5, "overlap", {"host_path": run.one_of(WORKSPACE, "/home/u"), "writable": True}),
        *((t, "heartbeat", {}) for t in (3, 6, 9, 12)),
        *(
            (moment(run), "pin", {"of": stream, "chunks": run.one_of(1, None)})
            for stream in run.streams
        ),
    ]
    for t, kind, body in helpful:
        if kind not in kinds_left_out and body.get("of") is not source.stream and run.chance(0.4):
            source.add(max(t, -10), **{kind: body})
    if run.chance():
        probe(source, -7, ["proxy", "second"])


def signer(run):
    return run.one_of("harness", "harness", "observer", "supervisor")


def lifecycle(run):
    """A second plan, start or end spoils P3, and would hide any gain elsewhere."""
    return ("plan", "start", "end") if run.chance(0.8) else ()


def add_unplanned_stream(run, seed):
    stream = run.stream(run.one_of("added", "tail"), signer(run), standalone=run.chance(0.05))
    subject = run.one_of("", "", run.pick(NAMES))
    help_out(
        run, stream.source(-10, *COVERAGES, subject=subject, number=ADDED), seed, lifecycle(run)
    )


def add_source_about_another_subject(run, seed):
    """It pins nothing: a pin is about no subject, so any planned source may vouch for one."""
    stream = run.pick([each for each in run.streams if not each.standalone] * 4 + run.streams)
    source = stream.source(-10, *COVERAGES, subject="elsewhere", number=ADDED)
    help_out(run, source, seed, ("pin", *lifecycle(run)))


def check(addition, name, seeds, folder):
    runs = {}
    for seed in seeds:
        runs[f"{name}-{seed}-before"] = cases.changed_run(seed)
        runs[f"{name}-{seed}-after"] = run = cases.changed_run(seed)
        addition(run, seed)
    written = cases.write(runs, folder)
    answers = batch.solve(cases.facts_of(written), judge.RULES + EXCUSES)
    code, model = cases.by_code(written), [judge.judgement(atoms) for atoms in answers]
    outcomes = []
    for at, seed in enumerate(seeds):
        before, after = 2 * at, 2 * at + 1
        outcome = cases.outcome(f"{name}:{seed}", written[after].run, code[after], model[after])
        outcome.problems += [
            f"{who}: {claim} went from {old} to {new}"
            for who, said in (("packverify", code), ("the model", model))
            for claim in CLAIMS
            if RANK[old := said[before].verdicts[claim]] < RANK[new := said[after].verdicts[claim]]
            if new == "proven" or not any(atom.startswith("excuse(") for atom in answers[after])
        ]
        outcomes.append(outcome)
    return outcomes


def unplanned(seeds, folder):
    return check(add_unplanned_stream, "unplanned", seeds, folder)


def other_subject(seeds, folder):
    return check(add_source_about_another_subject, "subject", seeds, folder)
