"""Random programs over small float tensors, which are smooth and stay bounded.

A program is a list of expressions, each of which may use the earlier ones. The bits of a
`variant` choose among the forms of a kind, and the lowest always changes what it does.
"""

import random
from typing import NamedTuple

from random_programs.generate import Expr

# How often each kind is drawn, by its number of operands.
LEAVES = {"value": 8, "const": 1, "read": 1, "gather": 0.5}
UNARY = {"smooth": 4, "dense": 6, "same": 1, "table": 1.5, "clip": 1.5, "stop": 0.5, "patches": 1}
UNARY |= {"numpy": 0.4, "scribble": 0.5, "python": 0.4, "assert": 1, "tally": 0.7}
BINARY = {"sum": 3, "add_n": 1.5, "sum_of_three": 0.5, "product": 2, "difference": 1, "blocks": 0.5}
# These take two operands, and their other children are bodies, which see those as values.
NESTED = {"call": 4, "branch": 3, "case": 0.8, "loop": 2, "direct": 1.5}
BODIES = {"call": 1, "branch": 2, "case": 3, "loop": 1, "direct": 2}
KINDS = LEAVES | UNARY | BINARY | NESTED
# A Defun's gradient comes from C++, which knows few ops.
IN_DIRECT_CALLS = frozenset({"value", "const", "smooth", "sum", "product", "difference", "direct"})
# So does that of any call in an imported graph.
IN_PLAIN_CALLS = IN_DIRECT_CALLS - {"direct"} | {"table", "dense", "same"}
SUMS = {"sum", "add_n", "sum_of_three"}

FIRST, SECOND = Expr("value", 1), Expr("value", 0)
AGAIN = Expr("again")  # As a second operand: the very tensor that the first is.
# Bits of a direct call's variant that only change the names in its function.
RENAMING = (2, 4, 6)


class Program(NamedTuple):
    statements: list
    shape: tuple
    declared: tuple | None  # the shape that the inputs admit to
    in_loss: int  # how many results the gradient is taken of

    def kinds(self):
        return {kind for statement in self.statements for kind in statement.kinds()}


def cost(expr):
    """Roughly the time that tracing and differentiating take, in ops."""
    own = {"loop": 20, "branch": 12, "case": 18, "call": 8, "direct": 6, "blocks": 35}
    inner = sum(map(cost, expr.children))
    if expr.kind in NESTED:
        inner += sum(map(cost, expr.children[2:])) // 2
    return own.get(expr.kind, expr.kind not in ("value", "again")) + inner


class Generator:
    def __init__(self, seed):
        self.seed, self.random = seed, random.Random(seed)
        self.shape = self.random.choice([(4, 4), (4, 4), (4, 4), (1, 2, 2, 4)])
        self.allowed = frozenset(KINDS) - ({"patches"} if len(self.shape) == 2 else set())
        self.in_calls = IN_PLAIN_CALLS if self.chance(0.3) else self.allowed

    def program(self):
        makers = [self.twins, self.near_twins, self.twins_as_operands, self.twins_across_calls]
        makers += [self.twin_loops, self.nested_twins, self.one_body_twice, self.renamed_callees]
        makers += [self.repeated_block, self.repeated_table, self.expr]
        # The first maker goes by turns, so that few seeds reach every pass in both exports.
        make = makers[self.seed // 2 % len(makers)]
        # Most programs are small, so that they are quick and a failure is easy to read.
        statements, left = [], 90 if self.chance(0.1) else 22
        while len(statements) < 3 and left > 0:
            most = left if statements else max(left, 56)
            drawn = (make(2, self.allowed) for _ in range(20))
            if statement := next((each for each in drawn if cost(each) <= most), None):
                statements.append(statement)
            left -= cost(statement) if statement else 5 * len(statements)
            make = self.random.choice(makers)
        declared = None if self.chance(0.2) else self.shape
        in_loss = max(1, len(statements) - self.chance(0.25))
        return Program(statements, self.shape, declared, in_loss)

    def chance(self, probability):
        return self.random.random() < probability

    def kind(self, weights, allowed):
        kinds = [kind for kind in weights if kind in allowed]
        return self.random.choices(kinds, [weights[kind] for kind in kinds])[0]

    def node(self, kind, *children):
        return Expr(kind, self.random.randrange(32), children)

    def join(self, a, b, allowed):
        return self.node(self.kind(BINARY, allowed - {"blocks"}), a, b)

    def expr(self, depth, allowed):
        kind = self.kind(UNARY | BINARY | NESTED if depth > 0 else LEAVES, allowed)
        if kind in LEAVES:
            return self.node(kind)
        if kind in UNARY:
            return self.node(kind, self.expr(depth - 1, allowed))
        operands = self.operands(depth - 1, allowed)
        if kind in BINARY:
            return self.node(kind, *operands)
        return self.nested(kind, operands, depth - 1, allowed)

    def operands(self, depth, allowed):
        first = self.expr(self.random.randint(0, max(depth, 0)), allowed)
        how = self.random.random()
        if how < 0.2:
            return first, AGAIN
        return first, self.disguise(first, allowed) if how < 0.5 else self.expr(depth, allowed)

    def nested(self, kind, operands, depth, allowed):
        allowed &= {"direct": IN_DIRECT_CALLS, "call": self.in_calls}.get(kind, allowed)
        allowed = self.for_bodies(operands, allowed)
        return self.node(kind, *operands, *(self.body(depth, allowed) for _ in range(BODIES[kind])))

    def for_bodies(self, operands, allowed):
        """Stock Grappler kills a branch that adds a tensor to itself, so that stays rare."""
        first, second = operands
        one_tensor = second == AGAIN or (first == second and "dense" not in first.kinds())
        return allowed - SUMS if one_tensor and self.chance(0.8) else allowed

    def body(self, depth, allowed):
        if self.chance(0.4):
            return self.expr(depth, allowed)
        both = self.join(FIRST, SECOND, allowed)
        return both if self.chance(0.4) else self.join(both, self.expr(depth, allowed), allowed)

    def twins(self, depth, allowed):
        base = self.expr(depth, allowed)
        return self.join(base, self.disguise(base, allowed), allowed)

    def near_twins(self, depth, allowed):
        base = self.expr(depth, allowed)
        return self.join(base, self.mutate(base), allowed)

    def twin_loops(self, depth, allowed):
        return self.nested_twins(depth, allowed, ["loop"])

    def nested_twins(self, depth, allowed, kinds=("call", "call", "branch", "branch", "case")):
        kind = self.random.choice(kinds)
        base = self.nested(kind, self.operands(0, allowed), depth - 2, allowed)
        twin = self.disguise(base, allowed) if self.chance(0.7) else self.mutate(base)
        return self.join(base, twin, allowed)

    def repeated_block(self, depth, allowed):
        return self.node("blocks", *self.operands(depth - 1, allowed))

    def repeated_table(self, depth, allowed):
        def function():
            kind = self.random.choice(["call", "call", "call", "branch", "loop"])
            bodies = [self.node("table", FIRST) for _ in range(BODIES[kind])]
            return self.node(kind, *self.operands(0, allowed), *bodies)

        return self.join(function(), function(), allowed)

    def twins_as_operands(self, depth, allowed):
        """Stock Grappler merges no reads, so these twins meet only with the plugin."""
        base = self.node("dense", self.expr(depth - 2, allowed))
        operands = base, self.disguise(base, allowed)
        return self.nested(
            self.random.choice([*NESTED, "branch", "branch"]), operands, depth - 1, allowed
        )

    def twins_across_calls(self, depth, allowed):
        """A costly op in a callee and its twin outside, for which the rewriter inlines."""
        costly = self.node(self.random.choice(["dense", "dense", "table"]), FIRST)
        operand = self.expr(0, allowed)

        def call():
            operands = operand, AGAIN if self.chance(0.5) else self.expr(0, allowed)
            inside = self.for_bodies(operands, allowed & self.in_calls)
            if "branch" in inside and self.chance(0.8):
                kind = self.random.choice([*NESTED, *["branch"] * 5])
                rest = self.nested(kind, (FIRST, SECOND), 0, inside)
            else:
                rest = self.node(self.kind(UNARY, inside), self.random.choice([FIRST, SECOND]))
            return self.node("call", *operands, self.join(costly, rest, inside))

        twin = call() if self.chance(0.3) else costly._replace(children=(operand,))
        return self.join(call(), twin, allowed)

    def renamed_callees(self, depth, allowed):
        return self.one_body_twice(depth, allowed, ["direct"])

    def one_body_twice(self, depth, allowed, kinds=("call", "call", "branch", "case", "loop")):
        """Equal functions whose values differ."""
        kind = self.random.choice(kinds)
        base = self.nested(kind, self.operands(0, allowed), depth - 1, allowed)
        other = base._replace(children=(*self.operands(0, allowed), *base.children[2:]))
        return self.join(base, self.disguise(other, allowed), allowed)

    def disguise(self, expr, allowed):
        """The same value, written in another way."""
        inside = allowed & IN_DIRECT_CALLS if expr.kind == "direct" else allowed
        children = tuple(self.disguise(child, inside) for child in expr.children)
        if expr.kind in ("sum", "add_n", "product") and AGAIN not in children and self.chance(0.5):
            children = children[::-1]
        if expr.kind == "direct":
            expr = expr._replace(variant=expr.variant ^ self.random.choice(RENAMING))
        expr = expr._replace(children=children)
        if expr != AGAIN and "same" in allowed and self.chance(0.08):
            return self.node("same", expr)
        return expr

    def mutate(self, expr):
        places = [i for i, child in enumerate(expr.children) if child != AGAIN]
        if not places or self.chance(0.4):
            return expr._replace(variant=expr.variant ^ 1)
        children = list(expr.children)
        place = self.random.choice(places)
        children[place] = self.mutate(children[place])
        return expr._replace(children=tuple(children))
