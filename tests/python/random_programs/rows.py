"""Random rankers: rows that are repeated, that arrive equal, and that nobody reads.

The ops act on random axes, so many mix the rows that a pass would like to follow. Each program
gets 0, 1 and several rows, equal and unequal ones, and a bad id.
"""

import random

import numpy as np
import tensorflow as tf

import tf_plugin
from random_programs.legs import check_legs, compare, compare_forms, compiled, converted, outcomes
from random_programs.stored import rewrite_twice

LENGTH, WIDTH, WORDS = 6, 96, 50


class Program:
    def __init__(self, seed):
        self.seed, self.variables = seed, {}
        chance = random.Random(seed)
        self.rows = chance.choice([None, None, None, 12])
        self.length = chance.choice([LENGTH, LENGTH, None])
        self.users = chance.choice([1, None])
        self.is_trained = chance.random() < 0.5
        self.specs = [
            tf.TensorSpec([self.users, self.length], tf.int32, "user"),
            tf.TensorSpec([self.rows, self.length], tf.int32, "sent"),
            tf.TensorSpec([self.rows, WIDTH], tf.float32, "items"),
        ]

    def weight(self, *shape):
        key = self.chance.getrandbits(32)
        if key not in self.variables:
            value = np.random.default_rng(key).normal(size=shape) / np.sqrt(shape[0])
            with tf.init_scope():
                self.variables[key] = tf.Variable(value.astype("float32"), self.is_trained)
        return self.variables[key]

    def __call__(self, user, sent, items):
        self.chance = random.Random(self.seed + 1)
        self.items, self.count = items, self.rows or tf.shape(items)[0]
        pick, results = self.chance.choice, []
        for _ in range(pick([1, 1, 2])):
            start = pick(["ids", "ids", "floats", "sent", "sent"])
            x = self.embed(
                sent if start == "sent" else self.repeat(user) if start == "ids" else user
            )
            x = self.repeat(x) if start == "floats" else x
            seen = [x]
            for _ in range(self.chance.randint(3, 9)):
                seen.append(x := pick(STEPS)(self, x, seen))
            results.append(pick(ENDS)(self, x))
            if self.chance.random() < 0.15:
                results.append(pick(seen))
        return {f"y{i}": tf.identity(each) for i, each in enumerate(results)}

    def embed(self, ids):
        return tf.gather(self.weight(WORDS, WIDTH), ids)

    def repeat(self, x):
        count, rest, users = self.count, [1] * (x.shape.rank - 1), tf.shape(x)[0]
        ways = [
            lambda: tf.tile(x, [count, *rest]),
            lambda: tf.repeat(x, count, 0),
            lambda: tf.tile(x[:1], [count, *rest]),
            lambda: tf.broadcast_to(x[:1], [count, *tf.unstack(tf.shape(x))[1:]]),
            lambda: tf.gather(x, tf.zeros([count], tf.int32)),
            lambda: tf.gather(x, tf.range(count) * users // tf.maximum(count, 1)),
            lambda: tf.repeat(x, tf.range(users) * count, 0),
        ]
        return tf.ensure_shape(self.chance.choice(ways)(), [None, *x.shape[1:]])

    def axis(self):
        return self.chance.choice([0, 1, 1, 2, 2, 2])

    # Each step takes and gives [rows, length, WIDTH].

    def dense(self, x, _):
        w, how = self.weight(WIDTH, WIDTH), self.chance.randrange(4)
        if how == 0:
            return tf.tanh(tf.tensordot(x, w, 1) + self.weight(WIDTH))
        if how == 1:
            return tf.nn.silu(tf.einsum("blw,wv->blv", x, w))
        if how == 2:
            return tf.sin(tf.matmul(x, w, transpose_b=True))
        return tf.reshape(
            tf.nn.relu(tf.reshape(x, [-1, WIDTH]) @ w), [*tf.unstack(tf.shape(x))[:2], WIDTH]
        )

    def attend(self, x, _):
        scores = tf.matmul(x @ self.weight(WIDTH, WIDTH), x, transpose_b=True) / WIDTH
        return tf.nn.softmax(scores + tf.ones(tf.shape(scores))) @ x

    def convolve(self, x, _):
        return tf.nn.conv1d(x, self.weight(3, WIDTH, WIDTH) / 8, 1, "SAME")

    def mix(self, x, _):
        axis = self.axis()
        return self.chance.choice(
            [
                lambda: x - tf.reduce_sum(x, axis, keepdims=True) / 16,
                lambda: tf.cumsum(x, axis) / 16,
                lambda: tf.reverse(x, [axis]),
                lambda: tf.roll(x, 1, axis),
                lambda: tf.concat([x, x], axis % 2),
                lambda: tf.pad(x, [[0, int(i == axis % 2)] for i in range(3)]),
                lambda: tf.transpose(tf.sin(tf.transpose(x, [1, 2, 0])), [2, 0, 1]),
                lambda: tf.concat(tf.split(x, 2, 2)[::-1], 2),
            ]
        )()

    def use_sizes(self, x, _):
        sizes = tf.shape(x)
        places = tf.cast(tf.range(sizes[0]), tf.float32)[:, None, None]
        return self.chance.choice(
            [
                lambda: x * tf.sin(tf.cast(sizes[self.axis()], tf.float32)),
                lambda: x + tf.cos(tf.cast(tf.size(x), tf.float32)),
                lambda: x + tf.sin(places),
                lambda: tf.sin(tf.reshape(tf.reshape(x, [-1]) * 2, [sizes[0], sizes[1], WIDTH])),
            ]
        )()

    def add_earlier(self, x, seen):
        return x + self.chance.choice(seen)

    def call(self, x, seen):
        seed = self.chance.getrandbits(32)

        def body(x):
            self.chance = random.Random(seed)
            return self.dense(x, seen)

        return tf.function(body, autograph=False)(x)

    def branch(self, x, _):
        w = self.weight(WIDTH, WIDTH)
        return tf.cond(tf.reduce_sum(self.items) > 0, lambda: tf.sin(x @ w), lambda: x)

    def score(self, x):
        parts = [tf.reduce_sum(x, 1), self.items]
        self.chance.shuffle(parts)
        return tf.concat(parts, 1) @ self.weight(2 * WIDTH, 128) + self.weight(128)

    def match(self, x):
        if self.chance.random() < 0.5:
            return tf.einsum("blw,bw->bl", x, self.items)
        return x @ self.items[:, :, None]

    def pick(self, x):
        x = self.dense(x, [])
        picks = [np.s_[:, -1], np.s_[:, 0], np.s_[:, 1:3], np.s_[0], np.s_[-2:], np.s_[:, 7]]
        chosen = self.chance.choice(picks[: 5 if x.shape[1] else 6])
        return x[chosen]


STEPS = [Program.dense] * 6 + [Program.attend, Program.convolve, Program.mix, Program.mix]
STEPS += [Program.use_sizes, Program.add_earlier, Program.call, Program.branch]
ENDS = [Program.score, Program.score, Program.match, Program.pick, Program.pick, lambda _, x: x]


def feeds_for(program):
    chance = np.random.default_rng(program.seed)
    for rows, users, distinct, bad in [
        (0, 1, 1, True),
        (1, 1, 1, False),
        (5, 1, 1, False),
        (5, 2, 2, False),
        (6, 1, 6, False),
        (5, 1, 2, True),
    ]:
        rows, users = program.rows or rows, program.users or users
        user = chance.integers(0, WORDS, (users, LENGTH), "int32")
        sent = chance.integers(0, WORDS, (distinct, LENGTH), "int32")
        if bad:
            user[0, 1] = sent[0, 1] = WORDS
        items = chance.normal(size=(rows, WIDTH)).astype("float32")
        sent = sent[np.arange(rows) * distinct // max(rows, 1)]
        yield {"user": tf.constant(user), "sent": tf.constant(sent), "items": tf.constant(items)}


def with_gradients(loaded):
    """Clipped as Keras does it, which sees the rows of a lookup's gradient."""

    def run(**feed):
        with tf.GradientTape() as tape:
            tape.watch(feed["items"])
            loss = sum(tf.reduce_sum(tf.sin(each)) for each in loaded.run(**feed).values())
        found = tape.gradient(loss, [feed["items"], *loaded.weights])
        clipped = (0 if each is None else tf.clip_by_norm(each, 0.5) for each in found)
        return {f"{i:02}": tf.convert_to_tensor(each) for i, each in enumerate(clipped)}

    return run


def check_rows(seed):
    program = Program(seed)
    return check_legs(program, list(feeds_for(program)), check_files)


def check_files(program, function, feeds, want, saved, counts):
    module = tf.Module()
    module.run, module.weights = function, list(program.variables.values())
    tf.saved_model.save(module, saved, function)
    leg = ["gradients", "distinct", "frozen", "XLA", "gradients", "distinct", "TFLite"][
        program.seed // 2 % 7
    ]
    options = {"distinct": {"distinct_rows": True}, "frozen": {"freeze": True}}.get(leg)
    if options:
        result = tf_plugin.optimize_saved_model(saved, saved.with_name("out"), **options)
    else:
        result = rewrite_twice(saved)
    paths = str(saved), result.destination
    after = tf.saved_model.load(result.destination)
    compare("files", outcomes(after.signatures["serving_default"], feeds), want, counts)
    if not options:
        forms = {"gradients": with_gradients, "XLA": compiled}
        make = converted if leg == "TFLite" else lambda path: forms[leg](tf.saved_model.load(path))
        compare_forms(leg, make, paths, feeds[2], counts)
    return result.remarks
