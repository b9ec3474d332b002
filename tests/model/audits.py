"""Runs in an archive, for P4 and for drills that lie in another file."""

import subprocess

import facts
import judge
from archive_tools import preloaded

from . import batch, cases, signing
from .runs import DAY, SECOND, Run, when
from .stop_changes import weakness

FIXED_CLOCK = """
#define _GNU_SOURCE
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec* now) {
  if (clock != CLOCK_REALTIME) return (int)syscall(SYS_clock_gettime, clock, now);
  *now = (struct timespec){atol(getenv("NOW")), 0};
  return 0;
}
"""


def other_drill(run):
    """A file with one drill that the run does not cite."""
    old = next(iter(run.records("drill")), {"t": -60, "drill": {}})
    t = run.one_of(old["t"] - 1, old["t"] + 1, -31 * DAY, -30, -30, 5, 14.5, 30)
    body = old["drill"] | run.one_of(weakness(run), {"survivors": 1}, {"ended_ns": None})
    other = Run(run.rng, run.policy)
    stream = other.stream("other", run.one_of(*["supervisor"] * 5, "inside"), standalone=True)
    stream.source(t, until=t).add(t, drill={k: v for k, v in body.items() if v is not None})
    stream.records.sort(key=lambda record: "source_end" in record)
    run.story.append(f"a drill elsewhere at {t}")
    return signing.sign(other)


def audit(seed, folder, environment):
    """What an audit says of the run, and the model's facts; or None if the archive refuses it."""
    run = cases.changed_run(seed, counts=(0, 0, 1))
    (case,) = cases.write({f"audit-{seed}": run}, folder)
    other, archive = case.pack.with_suffix(".drill"), case.pack.with_suffix(".archive")
    other.write_bytes(other_drill(run))
    # The run's last record is at 21, and an entry may be 302 seconds early.
    entry = run.one_of(60, 60, 60, 60, -281, -282)
    earlier = entry + run.one_of(-10, -10, -10, 302, 303)
    run.story.append(f"entries at {earlier} and {entry}")
    for path, t in ((other, earlier), (case.pack, entry)):
        now = environment | {"NOW": str(when(t) // SECOND)}
        command = ["evpack", "archive", "add", archive, path]
        if subprocess.run(command, env=now, capture_output=True, check=False).returncode:
            return None
    report = cases.report_of("evpack", "archive", "audit", archive, "--policy", case.policy)
    judged = [pack for pack in report if "claims" in pack and pack["archived"]["index"] == 1]
    if not judged:
        return None
    about = judge.Audit(when(entry), when(earlier), [judge.cat(other)])
    policy = facts.read_policy(case.policy.read_text())
    found = judge.facts_of(judge.cat(case.pack), policy, about)
    return f"audit:{seed}", run, cases.read_report(*judged), found


def compare(seeds, folder):
    environment = preloaded(FIXED_CLOCK, folder)
    environment["EVPACK_ARCHIVE_KEY"] = signing.Key("archive").private
    audited = [each for seed in seeds if (each := audit(seed, folder, environment))]
    answers = batch.solve([found for *_, found in audited])
    return [
        cases.outcome(name, run, code, judge.judgement(atoms))
        for (name, run, code, _), atoms in zip(audited, answers, strict=True)
    ]
