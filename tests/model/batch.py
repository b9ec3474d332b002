"""Has the model judge many packs in one go.

clingo takes 100 ms to prepare the rules, however small the pack. So each atom gets the number of
its case as a first argument, and one grounding serves them all. test_model.py checks that this
changes no answer.
"""

import functools
import re

import judge
from clingo import ast


class AddCase(ast.Transformer):
    def visit_SymbolicAtom(self, atom):
        return atom.update(symbol=self.extend(atom.symbol))

    def extend(self, term):
        if term.ast_type == ast.ASTType.Pool:
            return term.update(arguments=[self.extend(each) for each in term.arguments])
        return term.update(arguments=[ast.Variable(term.location, "Case"), *term.arguments])

    def visit_Rule(self, rule):
        text = str(rule.update(**self.visit_children(rule))).removesuffix(".")
        return f"{text}{'; ' if rule.body else ' :- '}case(Case)."

    def visit_ShowSignature(self, show):
        return show.update(arity=show.arity + 1)


@functools.cache
def by_case(program):
    statements = []
    ast.parse_string(program, statements.append)
    wanted = (ast.ASTType.Rule, ast.ASTType.ShowSignature)
    return "\n".join(str(AddCase()(each)) for each in statements if each.ast_type in wanted)


def solve(cases, program=judge.RULES):
    """The atoms that are shown for each of these texts of facts."""
    lines = [f"case(0..{len(cases) - 1})."]
    for number, facts in enumerate(cases):
        lines.append(re.sub(r"(?m)^\w+\(", rf"\g<0>{number},", facts))
    answers = [[] for _ in cases]
    for atom in judge.solve(judge.load(by_case(program)), "\n".join(lines)):
        name, number, rest = re.fullmatch(r"(\w+)\((\d+),?(.*)\)", atom).groups()
        answers[int(number)].append(f"{name}({rest})" if rest else name)
    return answers
