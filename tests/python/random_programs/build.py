"""Turns a generated program into TensorFlow ops."""

import contextlib

import tensorflow as tf

from random_programs.generate import EFFECTS, NESTED, READS

raw = tf.raw_ops
KEYS = [0, 1, 2, 3]


def product(a, b, transposed):
    a, b = (tf.reshape(each, [2, 2]) for each in (a, b))
    return tf.reshape(raw.MatMul(a=a, b=b, transpose_b=bool(transposed)), [4])


class State:
    """Two variables and a table."""

    def __init__(self):
        self.variables = [tf.Variable(KEYS) for _ in range(2)]
        make = raw.AnonymousMutableHashTable if tf.executing_eagerly() else raw.MutableHashTableV2
        self.table = make(key_dtype=tf.int32, value_dtype=tf.int32)

    def reset(self):
        fill = raw.LookupTableImportV2(table_handle=self.table, keys=[0, 1], values=[7, 9])
        ops = [v.assign([i + 1, 5, 2, i], read_value=False) for i, v in enumerate(self.variables)]
        return [fill, *ops]

    def disturb(self):
        """Writes into each variable's buffer, if nothing else holds it."""
        return [v.assign_add([1, 0, 3, 1], read_value=False) for v in self.variables]

    def find(self, keys):
        return raw.LookupTableFindV2(table_handle=self.table, keys=keys, default_value=-1)

    def read(self):
        return [self.find(KEYS), *(v.read_value() for v in self.variables)]


class Builder:
    """With `ordered`, adds the control edges that tf.function would add itself.

    A write then waits for results computed from earlier reads, not for the reads
    themselves, so merging must carry that order along.
    """

    def __init__(self, state, ordered):
        self.state, self.ordered = state, ordered
        self.last_write, self.since_write = [], []
        self.twin_count, self.depth = 0, 0
        self.feeds, self.fetches = {}, []

    def program(self, statements, inputs):
        values = list(inputs)
        for statement in statements:
            values.append(self.build(statement, values))
        return values[len(inputs) :] + self.fetches

    def build(self, expr, values):
        earlier = list(self.since_write)
        last_write = self.last_write
        if expr.kind == "after":
            with tf.control_dependencies([self.build(expr.children[0], values)]):
                result = tf.identity(self.build(expr.children[1], values))
        elif expr.kind in NESTED or expr.kind == "taped_loop":
            result = self.nested(expr, self.build(expr.children[0], values), values)
        else:
            operands = [self.build(child, values) for child in expr.children]
            with self.in_order(expr.kind in EFFECTS - {"random"}, expr.kind in READS):
                result = self.simple(expr.kind, expr.variant, values, *operands)
            self.note(result, expr.kind in EFFECTS - {"random"}, expr.kind in READS)
        grew = len(self.since_write) > len(earlier)
        if grew and self.last_write is last_write and not self.feeds:
            self.since_write = [*earlier, result]
        return result

    def in_order(self, writes, reads):
        if not self.ordered or not (writes or reads):
            return contextlib.nullcontext()
        return tf.control_dependencies(self.last_write + (self.since_write if writes else []))

    def note(self, result, writes, reads):
        if writes:
            self.last_write, self.since_write = [result], []
        elif reads:
            self.since_write = [*self.since_write, result]

    def simple(self, kind, variant, values, a=None, b=None):
        low, variable = variant & 1, self.state.variables[variant & 1]
        match kind:
            case "value":
                return values[-1 - variant % len(values)]
            case "const":
                return tf.constant([3, 1, 4, variant])
            case "random":
                return raw.RandomUniformInt(shape=[4], minval=0, maxval=99, seed=1, seed2=low)
            case "read":
                return raw.ReadVariableOp(resource=variable.handle, dtype=tf.int32)
            case "weights":  # Costly work on a variable alone, to hoist or to cache.
                read = raw.ReadVariableOp(resource=variable.handle, dtype=tf.int32)
                return product(read, tf.constant([2, 7, 1, variant]), transposed=0)
            case "product":
                return product(a, b, transposed=low)
            case "gather":
                return raw.ResourceGather(resource=variable.handle, indices=a % 4, dtype=tf.int32)
            case "lookup":
                return tf.reshape(self.state.find(a % 4), [4])
            case "write" | "insert":
                if kind == "write":
                    op = raw.AssignAddVariableOp(resource=variable.handle, value=a + 1)
                else:
                    op = raw.LookupTableInsertV2(table_handle=self.state.table, keys=KEYS, values=a)
                with tf.control_dependencies([op]):
                    return tf.identity(a)
            case "attr":
                return tf.cumsum(a, reverse=bool(low))
            case "dtype":
                return tf.cast(tf.cast(a, [tf.int8, tf.uint8][low]), tf.int32)
            case "port":
                return tf.concat([tf.split(a, 2)[low]] * 2, 0)
            case "device":
                with tf.device(f"/CPU:{low}"):
                    return tf.bitwise.invert(a)
            case "commutative":
                return [raw.AddV2, raw.BitwiseXor, raw.Mul, raw.BitwiseOr][variant](x=a, y=b)
            case "subtract":
                return a - b if low else b - a
            case "list":
                items = raw.TensorListReserve(
                    element_shape=[4], num_elements=2, element_dtype=tf.int32
                )
                for index, item in ((low, a), (1, b)):
                    items = raw.TensorListSetItem(input_handle=items, index=index, item=item)
                stacked = raw.TensorListStack(
                    input_handle=items, element_shape=[4], element_dtype=tf.int32
                )
                return tf.reshape(tf.reduce_sum(stacked, 0), [4])
            case "fed":
                result = tf.reverse(a, [0])
                if self.ordered and self.depth == 0 and not self.last_write + self.since_write:
                    self.feeds[result] = [8, 6, 7, 5]
                    return result + tf.reverse(a, [0])
                return result
            case "twins":
                self.twin_count += 1
                a, b = (
                    raw.Roll(input=x, shift=1, axis=0, name=f"twin{self.twin_count}of2")
                    for x in (a, b)
                )
        if self.depth == 0:
            self.fetches += [a, b] if kind == "pair" else [b]
        return tf.reverse(a, [0]) + b

    def nested(self, expr, x, values):
        kinds = set(expr.kinds())
        writes, reads = bool(kinds & EFFECTS), bool(kinds & READS)
        if self.ordered and (writes or reads):
            with self.in_order(writes, reads):
                x = tf.identity(x)

        def body(index, x):
            outer = self.last_write, self.since_write
            x = tf.identity(x)
            self.last_write, self.since_write = [x], []
            self.depth += 1
            result = self.build(expr.children[index], [*values[:2], x])
            self.depth -= 1
            with self.in_order(writes or reads, False):
                result = tf.bitwise.bitwise_xor(result, tf.reverse(x, [0]))
            self.last_write, self.since_write = outer
            return result

        if expr.kind == "call":
            attributes = {"_noinline": True} if expr.variant & 1 else None
            function = tf.function(
                lambda x: body(1, x), autograph=False, experimental_attributes=attributes
            )
            result = function(x)
        elif expr.kind == "branch":
            # With a constant predicate, Grappler itself breaks a loop in the dead branch.
            predicate = tf.reduce_sum(x + values[0]) % 4 > expr.variant % 3
            result = tf.cond(predicate, lambda: body(1, x), lambda: body(2, x))
        else:
            # Only a run shows that the first two make no trip, and one.
            trips = expr.variant + (values[0][0] - 1 if expr.variant < 2 else 0)
            result = self.loop(expr, trips, x, lambda x: body(1, x), 1 if writes else 10)
        if self.ordered:  # An edge from a call itself waits for its effects, not its inputs.
            result = tf.identity(result)
        self.note(result, writes, reads)
        return result

    def loop(self, expr, trips, x, body, parallel_iterations):
        def step(i, h, *tape):
            return i + 1, body(h), *(total + h for total in tape)

        start = [0, x] + [x] * (expr.kind == "taped_loop")
        _, result, *tape = tf.while_loop(
            lambda i, *_: i < trips, step, start, parallel_iterations=parallel_iterations
        )
        if self.depth == 0:
            self.fetches += tape
        return result
