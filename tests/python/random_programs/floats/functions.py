"""Runs a program as a tf.function."""

import contextlib

import tensorflow as tf
from tensorflow.python.eager import context

from random_programs.floats.build import build, feeds, seeds_of_gradient, specs
from random_programs.floats.outcomes import Failure, attempt, observe


def trace(program, state):
    function = tf.function(
        lambda x0, x1, gate: build(program, state, x0, x1, gate), specs(program), autograph=False
    )
    function.get_concrete_function()
    return function


def taped(program, function, weights):
    def gradients(x0, x1, gate):
        with tf.GradientTape() as tape:
            tape.watch([x0, x1])
            results = function(x0, x1, gate)
        chosen, flowing = seeds_of_gradient(program, results)
        found = tape.gradient(chosen, [x0, x1, *weights], flowing)
        return [None if each is None else tf.convert_to_tensor(each) for each in found]

    return gradients


def trace_gradients(program, state):
    """A training step, in which the forward and the backward ops share a graph."""
    gradients = taped(program, lambda *xs: build(program, state, *xs), state.weights)
    function = tf.function(gradients, specs(program), autograph=False)
    traced = attempt(function.get_concrete_function)
    return (lambda *_: traced) if isinstance(traced, Failure) else function


@contextlib.contextmanager
def optimizing(grappler):
    before = tf.config.optimizer.get_experimental_options()["disable_meta_optimizer"]
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": not grappler})
    context.context().clear_kernel_cache()  # A function that has run keeps its graph.
    try:
        yield
    finally:
        tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": before})


def run_function(program, function, gradients, tally, grappler=True):
    def values(feed):
        if tally is None:
            return function(*feed)
        tally.assign(0)
        return [*function(*feed), tally.numpy()]

    tensors = [list(map(tf.constant, feed)) for feed in feeds(program)]
    with optimizing(grappler):
        return observe(values, lambda feed: gradients(*feed), tensors)
