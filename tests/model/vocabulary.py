"""The predicates of a logic program. clingo takes a misspelt one for one that is never true."""

from clingo import ast

from . import wire

# What the front end gives beside the fields of the schema.
FRONT_END = {
    *("stream/1", "in_pack/1", "standalone/1", "run_id/2", "signer/2", "ending/2", "checkpoint/4"),
    *("record/3", "body/2", "unknown/1", "touches/2", "in/2", "malformed/1"),
    *("entry/1", "entry_before/1"),
}


class Atoms(ast.Transformer):
    def __init__(self):
        self.found = set()

    def visit_SymbolicAtom(self, atom):
        pooled = atom.symbol.ast_type == ast.ASTType.Pool
        for term in atom.symbol.arguments if pooled else [atom.symbol]:
            self.found.add(f"{term.name}/{len(term.arguments)}")
        return atom

    def visit_Aggregate(self, choice):
        for element in choice.elements:
            self.visit(element.literal)
        return choice


def predicates(program):
    """Those that the rules define, and those that they use."""
    heads, bodies = Atoms(), Atoms()

    def visit(statement):
        if statement.ast_type == ast.ASTType.Rule:
            heads.visit(statement.head)
            bodies.visit_sequence(statement.body)

    ast.parse_string(program, visit)
    return heads.found, bodies.found


def inputs(ordered):
    names = {name for fields in wire.messages().values() for name in fields}
    # A record's body is flattened into it. A drill has a `kill_switch` too.
    names -= set(wire.kinds()) - {"kill_switch", "process"}
    return FRONT_END | {f"{name}/{3 if name in ordered else 2}" for name in names}
