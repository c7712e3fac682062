"""Random tabular models, twin losses and repeated solves.

Members differ in their sizes and constants, and now and then in an op. Some are read twice, wait
for a check or a write, or lie in a call. Each program gets no rows, unequal batches and bad ids.
"""

import random

import numpy as np
import tensorflow as tf

import tf_plugin
from random_programs.legs import check_legs, compare, compare_forms, compiled, converted, outcomes
from random_programs.stored import rewrite_twice

COLUMNS, WORDS, SIDE = 16, 6, 48


class Program:
    def __init__(self, seed):
        self.seed, self.variables, self.tables = seed, {}, {}
        chance = random.Random(seed)
        self.rows = chance.choice([None, None, None, 3])
        self.is_trained = chance.random() < 0.5
        self.specs = [
            tf.TensorSpec([self.rows, COLUMNS], tf.int64, "ids"),
            tf.TensorSpec([self.rows, 1], tf.int64, "more"),
            tf.TensorSpec([self.rows, COLUMNS], tf.float32, "items"),
        ]

    def weight(self, *shape):
        key = self.chance.getrandbits(32)
        if key not in self.variables:
            value = np.random.default_rng(key).normal(size=shape) / np.sqrt(shape[0])
            with tf.init_scope():
                self.variables[key] = tf.Variable(value.astype("float32"), self.is_trained)
        self.latest = self.variables[key]
        return self.latest

    def table(self, count):
        if count not in self.tables:
            with tf.init_scope():
                pairs = np.arange(count)[::-1].copy(), np.arange(count)
                filler = tf.lookup.KeyValueTensorInitializer(*pairs)
                self.tables[count] = tf.lookup.StaticHashTable(filler, -1)
        return self.tables[count]

    def __call__(self, ids, more, items):
        self.chance = random.Random(self.seed + 1)
        self.ids, self.more, self.items = ids, more, items
        kind = [self.siblings, self.siblings, self.siblings, self.losses, self.solves][
            self.seed % 5
        ]
        return {f"y{i}": tf.identity(each) for i, each in enumerate(kind())}

    # Members. Each takes a column of ids, and a size that all tables and depths have room for.

    def sparse_ids(self, column, size, way):
        if way == 0:
            column = tf.concat([column, self.more], 1)
        places = tf.where(tf.not_equal(column, 1))
        values = tf.gather_nd(column, places)
        if way == 1:
            values = tf.strings.to_hash_bucket_fast(tf.as_string(values), size)
        if way == 2:
            values = self.table(size - 2).lookup(values)
        if way == 3:
            values = values - self.chance.randrange(3)
        return tf.SparseTensor(places, values, tf.shape(column, tf.int64))

    def bag(self, column, size, way):
        combiner = ["sum", "mean", "sqrtn"][self.seed % 3]
        ids = self.sparse_ids(column, size, way)
        found = tf.nn.safe_embedding_lookup_sparse(self.weight(size, 4), ids, combiner=combiner)
        return tf.reshape(found, [-1, 4])

    def indicator(self, column, size, way):
        padded = tf.sparse.to_dense(self.sparse_ids(column, size, way), -1)
        return tf.reduce_sum(tf.one_hot(padded, size), -2)

    def embedding(self, column, size, way):
        column = [column, tf.where(column < 0, column + size, column), column // 2, column % size][
            way
        ]
        found = tf.gather(self.weight(size, 4), column) * self.chance.choice([1.5, 2.0])
        return tf.reshape(found, [tf.shape(found)[0], 4]) if way % 2 else tf.reduce_sum(found, 1)

    def counts(self, column, size, way):
        if way % 2:
            return tf.one_hot(tf.reshape(column - way, [tf.shape(column)[0]]), size)
        found = tf.math.bincount(
            column, None, size, size, tf.float32, axis=-1, binary_output=way > 0
        )
        found.set_shape([None, size])
        return found

    def tower(self, column, size, way):
        x = self.items if way % 2 else tf.cast(column, tf.float32) / size
        for width in (3, 4):
            x = tf.nn.bias_add(x @ self.weight(x.shape[1], width), self.weight(width))
            x = [tf.nn.relu, tf.tanh, tf.nn.softmax, tf.sin][way](x)
        return x

    def member(self, kind, way, column):
        size, seed = WORDS + self.chance.randrange(3), self.chance.getrandbits(32)
        way = self.chance.randrange(4) if self.chance.random() < 0.05 else way
        make = lambda column: kind(self, column, size, way)
        if self.has_calls and way != 0 and kind is not Program.tower:

            def called(column):
                self.chance = random.Random(seed)
                return make(column)

            return tf.function(called, autograph=False)(column)
        checks = []
        if self.chance.random() < self.odds:
            checks = [tf.raw_ops.Assert(condition=tf.reduce_all(column < 50), data=[column])]
        with tf.control_dependencies(checks):
            made = make(column)
        if self.chance.random() < self.odds and kind in (Program.bag, Program.embedding):
            # It is negated back at once, and the lookup must not come in between.
            for _ in range(2):
                self.latest.assign(-self.latest)
        return made

    def siblings(self):
        pick = self.chance.choice
        self.odds, self.has_calls = pick([0, 0, 0.15]), pick([0, 0, 1])
        kinds = [(pick(MEMBERS), self.chance.randrange(4)) for _ in range(pick([1, 2]))]
        columns = pick(
            [
                lambda: tf.split(self.ids, COLUMNS, 1),
                lambda: [self.ids[:, i : i + 1] for i in range(COLUMNS)],
                lambda: (
                    [tf.gather(self.ids, [i], axis=1) for i in range(COLUMNS - 1)] + [self.more]
                ),
            ]
        )()
        if self.chance.random() < 0.5:
            self.chance.shuffle(columns)
        parts = [self.member(*pick(kinds), column) for column in columns]
        alike = [each for each in parts if each.shape[1] == parts[0].shape[1]]
        joins = [
            lambda: tf.concat(parts, 1),
            lambda: tf.concat(parts, -1),
            lambda: tf.concat([tf.expand_dims(each, 1) for each in alike], pick([1, 2])),
            lambda: tf.stack(alike, self.chance.randrange(3)),
            lambda: tf.add_n(alike),
            lambda: sum(alike[1:], alike[0]),
            lambda: pick(parts),
        ]
        first = pick(joins[:-1])
        # Freezing drops a lookup that nothing reads, and its error with it.
        rest = [each for each in parts if each.shape[1] != parts[0].shape[1] and first in joins[2:]]
        return [first(), *rest, *(pick(joins)() for _ in range(pick([0, 0, 1])))]

    def losses(self):
        pick = self.chance.choice
        layers = [
            lambda x, w: tf.tanh(x @ w),
            lambda x, w: tf.nn.relu(tf.nn.bias_add(x @ w, w[0])),
            lambda x, w: x + tf.square(tf.einsum("bi,ij->bj", x, w)) / 4,
            lambda x, w: tf.nn.softmax(x @ w) * x,
            lambda x, w: (x - tf.reduce_mean(x, 1, True)) @ w @ w,
            lambda x, w: tf.concat(tf.split(tf.sigmoid(x @ w), 2, 1)[::-1], 1),
        ]
        stack = [(pick(layers), self.weight(SIDE, SIDE)) for _ in range(pick([1, 2, 3]))]
        first = self.weight(COLUMNS, SIDE)
        held = [first, *(kernel for _, kernel in stack)]

        def loss():
            x = (self.items if self.chance.random() < 0.85 else tf.sin(self.items)) @ first
            for layer, kernel in stack:
                x = layer(x, kernel)
            return tf.reduce_sum(pick([tf.sin, tf.square, lambda y: y[:, :5]])(x))

        with tf.GradientTape(persistent=True) as tape:
            tape.watch(held)
            each = [loss() for _ in range(pick([2, 2, 3]))]
            total = tf.add_n(each)
        if self.chance.random() < 0.6:
            return tape.gradient(total, held)
        parts = list(zip(*(tape.gradient(one, held) for one in each), strict=True))
        return [*map(tf.add_n, parts), *parts[pick([0, -1])][: pick([0, 1])]]

    def solves(self):
        pick = self.chance.choice
        scale = pick([1.0, tf.cast(tf.reduce_all(self.ids < WORDS), tf.float32)])
        matrix = scale * (self.weight(SIDE, SIDE) / 4 + tf.roll(tf.eye(SIDE), 1, 0))
        x = self.weight(SIDE, pick([1, 3])) + tf.reduce_sum(self.items)
        adjoints = [pick([False, False, True]) for _ in range(3)]
        step = lambda x, i: tf.linalg.solve(matrix, tf.sin(x), adjoints[i])
        if self.chance.random() < 0.5:
            return [step(step(step(x, 0), 1), 2)]
        trips = tf.shape(self.items)[0]
        return tf.while_loop(lambda i, _: i < trips, lambda i, x: (i + 1, step(x, 0)), (0, x))[1:]


MEMBERS = [Program.bag, Program.bag, Program.indicator, Program.embedding, Program.counts]
MEMBERS += [Program.tower]


def feeds_for(program):
    chance = np.random.default_rng(program.seed)
    for rows, more, bad in [(5, 5, 0), (0, 0, 0), (1, 1, 0), (4, 1, 0), (2, 2, WORDS), (2, 2, -1)]:
        rows, more = program.rows or rows, program.rows or more
        ids = chance.integers(0, WORDS, (rows, COLUMNS))
        if bad:
            ids[1, chance.integers(COLUMNS)] = bad
        yield {
            "ids": tf.constant(ids),
            "more": tf.constant(chance.integers(0, WORDS, (more, 1))),
            "items": tf.constant(chance.normal(size=(rows, COLUMNS)).astype("float32")),
        }


def check_siblings(seed):
    program = Program(seed)
    return check_legs(program, list(feeds_for(program)), check_files, first_feed_runs=True)


def served(path):
    """Python's loader does not run the main graph, which has copies of its own."""
    session = tf.compat.v1.Session(graph=tf.Graph())
    with session.graph.as_default():
        model = tf.compat.v1.saved_model.load(session, ["serve"], path)
    signature = model.signature_def["serving_default"]
    return lambda **feed: session.run(
        {name: info.name for name, info in signature.outputs.items()},
        {signature.inputs[name].name: each.numpy() for name, each in feed.items()},
    )


def check_files(program, function, feeds, want, saved, counts):
    module = tf.Module()
    module.run, module.weights = function, list(program.variables.values())
    module.tables = list(program.tables.values())
    tf.saved_model.save(module, saved, function)
    leg = ["frozen", "files", "XLA", "frozen", "files", "frozen", "TFLite"][program.seed // 2 % 7]
    if leg == "files":
        result = rewrite_twice(saved)
    else:
        result = tf_plugin.optimize_saved_model(saved, saved.with_name("out"), freeze=True)
    paths = str(saved), str(result.destination)
    compare("files", outcomes(served(paths[1]), feeds), want, counts)

    def with_xla(path):
        model = tf.saved_model.load(path)
        model.run = model.signatures["serving_default"]
        return compiled(model)

    if leg in ("XLA", "TFLite"):
        compare_forms(leg, converted if leg == "TFLite" else with_xla, paths, feeds[0], counts)
    return result.remarks
