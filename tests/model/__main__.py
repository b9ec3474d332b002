"""./dev model: the long comparison of packverify with the model. The programs come from PATH."""

import argparse
import collections
import multiprocessing
import re
import shutil
import sys
import tempfile
from pathlib import Path

from . import ROOT, audits, breaks, cases, limits, properties
from .cases import BATCH

KINDS = {
    "run": cases.compare,
    "output": cases.compare_outputs,
    "spending": cases.compare_spending,
    "open": cases.compare_openness,
    "tool": cases.compare_tools,
    "audit": audits.compare,
    "unplanned": properties.unplanned,
    "subject": properties.other_subject,
    "limit": limits.compare,
}
# For each hundred changed runs.
SHARES = {
    "run": 100,
    "output": 20,
    "spending": 20,
    "open": 20,
    "tool": 20,
    "audit": 1,
    "unplanned": 2,
    "subject": 2,
}
# Fewer may well miss a code.
ENOUGH_FOR_ALL_CODES = 20_000
# The model has no receipts, witnesses or kept checkpoints.
EXEMPT = {
    *("key_revoked_before_witnessed", "kept_stream_removed", "kept_stream_cut"),
    *("kept_stream_rewritten", "receipt_invalid", "receipt_short_of_quorum"),
    *("receipt_signer_unknown", "receipt_signer_inside", "receipt_signer_revoked"),
    *("receipt_signer_not_yet_valid", "receipt_signer_expired", "receipt_of_another_pack"),
}


def claim_codes():
    header = (ROOT / "verifier" / "codes.h").read_text()
    return set(
        re.findall(r'"(\w+)"', re.search(r"(?s)define EVPACK_CLAIM_CODES.*?\n\n", header)[0])
    )


def judge_batch(task):
    kind, seeds = task
    with tempfile.TemporaryDirectory() as folder:
        try:
            return KINDS[kind](seeds, Path(folder))
        except Exception as error:
            raise RuntimeError(f"in the cases {kind}:{seeds[0]} to {seeds[-1]}") from error


def tasks(count, first):
    yield from (("limit", [number]) for number in range(len(limits.LIMITS)))
    for kind, share in SHARES.items():
        seeds = range(first, first + count * share // 100)
        yield from ((kind, seeds[at : at + BATCH]) for at in range(0, len(seeds), BATCH))


def compare(count, first):
    kinds, codes, verdicts = (collections.Counter() for _ in range(3))
    failed = 0
    with multiprocessing.Pool() as pool:
        for outcomes in pool.imap(judge_batch, tasks(count, first)):
            for outcome in outcomes:
                kinds[kind := outcome.name.partition(":")[0]] += 1
                codes.update(outcome.code.reasons)
                if kind == "run":
                    verdicts.update(outcome.code.verdicts[claim] for claim in properties.CLAIMS)
                if outcome.problems:
                    failed += 1
                    print(outcome, flush=True)
    wanted = claim_codes() - EXEMPT
    missed = sorted(wanted - codes.keys())
    print("cases:", ", ".join(f"{number} {kind}" for kind, number in kinds.items()))
    print(
        "claims of the runs:", ", ".join(f"{n} {verdict}" for verdict, n in verdicts.most_common())
    )
    print("codes reached:", ", ".join(f"{code} {n}" for code, n in codes.most_common()))
    print(f"{len(wanted) - len(missed)} of {len(wanted)} codes; not reached:", *missed or ["none"])
    print(
        f"{failed} failed"
        + "; `./dev model replay KIND:SEED` keeps the files of one" * bool(failed)
    )
    return not failed and not (missed and count >= ENOUGH_FOR_ALL_CODES)


def replay(name, folder):
    kind, _, seed = name.partition(":")
    folder = folder / f"{kind}-{seed}"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    outcomes = KINDS[kind]([int(seed)], folder)
    print(*outcomes, f"its files are in {folder}", sep="\n")
    return not any(outcome.problems for outcome in outcomes)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, nargs="?", default=100_000, help="of changed runs")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--replay", metavar="KIND:SEED")
    parser.add_argument("--keep", type=Path, default=ROOT / "build" / "model", help="for a replay")
    parser.add_argument("--break", dest="breaking", action="store_true")
    options = parser.parse_args()
    if options.breaking:
        return breaks.all_are_noticed()
    if options.replay:
        return replay(options.replay, options.keep)
    return compare(options.count, options.first)


if __name__ == "__main__":
    sys.exit(not main())
