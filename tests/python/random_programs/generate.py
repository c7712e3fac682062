"""Random programs over small int32 vectors, so that every result is exact.

A program is a list of expressions, each of which may use the earlier ones. Flipping the
low bit of any `variant` changes exactly one thing: an op, attr, dtype, port, constant bit,
device, variable, seed or trip count.
"""

import functools
import random
from typing import NamedTuple


class Expr(NamedTuple):
    kind: str
    variant: int = 0
    children: tuple = ()

    def kinds(self):
        return [self.kind] + [kind for child in self.children for kind in child.kinds()]


ARITY = {"value": 0, "const": 0, "read": 0, "weights": 0, "random": 0}
ARITY |= dict.fromkeys(
    ["attr", "dtype", "port", "device", "gather", "lookup", "write", "insert"], 1
)
ARITY |= dict.fromkeys(["commutative", "subtract", "product", "list", "after", "call", "loop"], 2)
ARITY |= {"branch": 3}

EFFECTS = {"random", "write", "insert"}
READS = {"read", "weights", "gather", "lookup"}
# The first child of each is its input, and the others are its bodies.
NESTED = {"call", "loop", "branch"}


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.bodies_left = 2  # Tracing them is what takes time.

    def program(self):
        twins = functools.partial(self.twins, outermost=True)
        makers = [twins, twins, self.near_twins, self.near_twins, self.expr]
        return [self.random.choice(makers)(3) for _ in range(self.random.randint(2, 3))]

    def expr(self, depth, banned=frozenset()):
        if depth >= 2 and self.random.random() < 0.1:
            return self.twins(depth - 1, banned)
        kinds = [kind for kind, arity in ARITY.items() if depth > 0 or arity == 0]
        kinds += ["value", "read", "read"] if depth == 0 else ["commutative", "after", "loop"]
        kind = self.random.choice(
            [k for k in kinds if k not in banned and (k not in NESTED or self.bodies_left > 0)]
        )
        self.bodies_left -= kind in NESTED
        children = tuple(
            self.expr(
                depth - (1 if kind in NESTED and i > 0 else self.random.randint(1, depth)), banned
            )
            for i in range(ARITY[kind])
        )
        return Expr(kind, self.random.randrange(4), children)

    def twins(self, depth, banned=frozenset(), outermost=False):
        """Two expressions that must merge."""
        base = self.expr(depth, banned | EFFECTS)
        kinds = base.kinds()
        # tf.function chains table lookups as if they were writes. The chain can pass
        # through a branch or a loop, which is then a barrier between the twins.
        chained = kinds.count("lookup") > 1 or ("lookup" in kinds and NESTED & set(kinds))
        return Expr("pair" if chained else "twins", 0, (base, self.disguise(base, outermost)))

    def disguise(self, expr, may_tape):
        """The same value, with operands swapped and with more loop variables."""
        if expr.kind == "call" and expr.variant & 1:
            return expr  # It stays a call, whose arguments come in the order of their use.
        # Bodies and control edges wait for all of a loop's variables, further ones too.
        inside = may_tape and expr.kind not in NESTED | {"after", "twins"}
        children = tuple(self.disguise(child, inside) for child in expr.children)
        if expr.kind == "commutative" and not {"lookup", "after"} & set(expr.kinds()):
            children = children[::-1]
        if expr.kind == "loop" and may_tape and self.random.random() < 0.7:
            return Expr("taped_loop", expr.variant, children)
        return expr._replace(children=children)

    def near_twins(self, depth):
        base = self.expr(depth)
        how = self.random.choice(["one thing", "one thing", "write", "copy"])
        if how == "write":
            write = Expr(
                self.random.choice(["write", "write", "insert"]), self.random.randrange(4), (base,)
            )
            return Expr("pair", 0, (write, base))
        return Expr("pair", 0, (base, base if how == "copy" else self.mutate(base)))

    def mutate(self, expr):
        if expr.kind != "twins" and expr.children and self.random.random() < 0.6:
            children = list(expr.children)
            index = self.random.randrange(len(children))
            children[index] = self.mutate(children[index])
            return expr._replace(children=tuple(children))
        how = self.random.random()
        if how < 0.25:
            return Expr("after", 0, (self.expr(1), expr))
        if how < 0.35:
            return Expr("fed", 0, (expr,))
        return expr._replace(variant=expr.variant ^ 1)
