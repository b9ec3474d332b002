"""Searches the small worlds of spec/model/search, under the same rules that judge packs."""

import re
from pathlib import Path

import clingo
import judge

FOLDER = Path(judge.__file__).with_name("search")
WORLDS = "\n".join((FOLDER / f"{name}.lp").read_text() for name in ("world", "observers", "pack"))
CLAIMS = ("reach", "artifacts", "stop")
SHOWN = ("true", "says", "assumed", "looks_at", "promises", "is_inside", "added_afterwards")
SHOWN += ("withheld", "cut_short", "clock_ahead", "on_the_harness_machine")


def make_removable(rules, part, switch):
    """`part` is a head, for all of its rules, or `HEAD :- LITERAL`, for one condition of a rule."""
    head, _, literal = part.partition(" :- ")
    pattern = rf"(?ms)^({re.escape(head)} :-)(.*?)\.$"
    bodies = [body for _, body in re.findall(pattern, rules) if literal in body]
    assert bodies, f"the model has no {part}"
    if literal:
        rules += "".join(f"{head} :- {body.replace(literal, switch)}.\n" for body in bodies)
    else:
        rules = re.sub(pattern, rf"\1 not {switch},\2.", rules)
    return f"{rules}{{ {switch} }}.\n"


class Search:
    """Grounds the worlds once. Each of the `removable` parts of the rules can then be taken out."""

    def __init__(self, removable=()):
        rules, self.removable = judge.RULES, list(removable)
        for number, part in enumerate(self.removable):
            rules = make_removable(rules, part, f"taken_out({number})")
        self.control = clingo.Control(["--warn=no-atom-undefined"])
        self.control.add("base", [], rules + WORLDS)
        self.control.ground([("base", [])], judge.FUNCTIONS)

    def find(self, *wanted, without=None):
        """A world in which those atoms hold, as its own atoms, or None if there is none."""
        atoms = [clingo.parse_term(atom) for atom in wanted]
        assert all(self.control.symbolic_atoms[atom] is not None for atom in atoms), wanted
        assumed = [(atom, True) for atom in atoms]
        for number, part in enumerate(self.removable):
            assumed.append((clingo.parse_term(f"taken_out({number})"), part == without))
        with self.control.solve(assumptions=assumed, yield_=True) as models:
            for model in models:
                return [
                    str(atom) for atom in sorted(model.symbols(atoms=True)) if atom.name in SHOWN
                ]
        return None

    def false_proof(self, claim, without=None):
        return self.find(f"is_false({claim})", f"claim({claim},proven)", without=without)
