"""Prints the verdicts that the model gives a pack. It needs `evpack` on PATH."""

import argparse
import functools
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import clingo
import facts
import functions
import persistence

FILES = "verdicts evidence order preconditions closure tools strays reach artifacts outputs stop"
RULES = "\n".join(Path(__file__).with_name(f"{name}.lp").read_text() for name in FILES.split())


@dataclass
class Audit:
    """What an archive adds: the time of the pack's entry and of the one before, and other files."""

    entry_ns: int
    entry_before_ns: int | None
    others: Sequence[Sequence[str]]


@dataclass
class Judgement:
    integrity: str
    # By the id of each obligation and the name of each claim.
    verdicts: dict[str, str]
    # The rules that found something, such as `unproven(r2,hole)`.
    reasons: list[str]


def symbol(value: str | int) -> clingo.Symbol:
    if isinstance(value, bool):
        return clingo.Function("yes" if value else "no")
    return clingo.Number(value) if isinstance(value, int) else clingo.String(value)


class Functions:
    """Gives the rules the functions of functions.py and persistence.py."""

    def __getattr__(self, name: str) -> Callable[..., list[clingo.Symbol]]:
        function = getattr(functions if hasattr(functions, name) else persistence, name)

        @functools.lru_cache(maxsize=10_000)
        def call(*arguments: clingo.Symbol) -> list[clingo.Symbol]:
            result = function(*(str(argument).strip('"') for argument in arguments))
            return [symbol(each) for each in (result if isinstance(result, list) else [result])]

        setattr(self, name, call)
        return call


FUNCTIONS = Functions()


def cat(pack: Path) -> list[str]:
    command = ["evpack", "cat", "--streams", str(pack)]
    result = subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
    # 3 and 4 tell of unfinished and damaged streams, which the lines do too.
    if result.returncode not in (0, 3, 4):
        raise ValueError(result.stderr.strip())
    return result.stdout.split("\n")[:-1]


def facts_of(lines: Iterable[str], policy: facts.Json, audit: Audit | None = None) -> str:
    found = facts.Facts()
    found.add_policy(policy)
    streams = facts.read_streams(lines)
    for stream in streams:
        found.add_stream(stream, in_pack=True)
    if audit:
        for stream in facts.read_streams(line for other in audit.others for line in other):
            if stream not in streams:
                found.add_stream(stream, in_pack=False)
        found.lines.append(f'entry("{functions.big(audit.entry_ns)}").')
        if audit.entry_before_ns is not None:
            found.lines.append(f'entry_before("{functions.big(audit.entry_before_ns)}").')
    return found.text()


def load(program: str = RULES) -> clingo.Control:
    control = clingo.Control(["--models=2", "--warn=no-atom-undefined"])
    control.add("rules", [], program)
    return control


def solve(control: clingo.Control, pack_facts: str) -> list[str]:
    """The atoms that are shown. It uses up `control`."""
    control.add("facts", [], pack_facts)
    control.ground([("facts", []), ("rules", [])], FUNCTIONS)
    with control.solve(yield_=True) as models:
        # The rules leave no choice, so there is exactly one answer.
        (atoms,) = [str(model).split() for model in models]
    return atoms


def judgement(atoms: Iterable[str]) -> Judgement:
    found = Judgement("", {}, [])
    for atom in sorted(atoms):
        name, _, arguments = atom.removesuffix(")").partition("(")
        first, _, second = arguments.partition(",")
        if name == "integrity":
            found.integrity = first
        elif name in ("verdict", "claim"):
            found.verdicts[first.upper() if name == "verdict" else first] = second
        else:
            found.reasons.append(atom)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--policy", type=Path, required=True)
    parser.add_argument("--facts", action="store_true", help="print the facts instead")
    parser.add_argument("pack", type=Path)
    options = parser.parse_args()
    try:
        policy = facts.read_policy(options.policy.read_text(encoding="utf-8-sig"))
        pack_facts = facts_of(cat(options.pack), policy)
    except (OSError, ValueError) as error:
        print(f"judge: {error}", file=sys.stderr)
        sys.exit(2)
    if options.facts:
        print(pack_facts)
        return
    found = judgement(solve(load(), pack_facts))
    print("integrity", found.integrity)
    for name, verdict in found.verdicts.items():
        print(name, verdict, *(why for why in found.reasons if f"({name.lower()}," in why))


if __name__ == "__main__":
    main()
