"""Runs a row or sibling program in stock TensorFlow, live and from files, and compares them."""

import collections
import functools
import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf

import tf_plugin
from random_programs.floats.outcomes import Failure, attempt, close
from tf_plugin._runtime.hooks import switched


def outcomes(function, feeds):
    def values(feed):
        results = function(**feed)
        return [np.asarray(results[name]) for name in sorted(results)]

    return [attempt(values, feed) for feed in feeds]


def compare(leg, got, want, counts):
    for feed, (ours, stock) in enumerate(zip(got, want, strict=True)):
        if isinstance(ours, Failure) or isinstance(stock, Failure):
            assert isinstance(ours, Failure) == isinstance(stock, Failure), (leg, feed, ours, stock)
            counts["both failed"] += 1
        else:
            assert all(map(close, ours, stock)), f"{leg}: feed {feed} differs"
            counts[f"compared {leg}"] += 1


def compiled(loaded):
    return tf.function(lambda **feed: loaded.run(**feed), jit_compile=True, autograph=False)


def converted(path):
    make = functools.cache(lambda: tf.lite.TFLiteConverter.from_saved_model(path).convert())

    def run(**feed):
        runner = tf.lite.Interpreter(model_content=make()).get_signature_runner()
        return runner(**{name: each.numpy() for name, each in feed.items()})

    return run


def compare_forms(leg, make, paths, feed, counts):
    """`make` turns the source and its rewrite into another form, which stock may not support."""
    stock = outcomes(make(paths[0]), [feed])
    if not isinstance(stock[0], Failure):
        compare(leg, outcomes(make(paths[1]), [feed]), stock, counts)


def check_legs(program, feeds, check_files, first_feed_runs=False):
    """Returns how often each pass fired, and how many results each leg compared."""
    counts = collections.Counter()
    trace = lambda: tf.function(program.__call__, program.specs, autograph=False)

    def count(remarks):
        counts.update({f"fired {each.pass_name}" for each in remarks if not each.reason})

    with switched(on=False):
        function = trace()
        want = outcomes(function, feeds)
        assert not (first_feed_runs and isinstance(want[0], Failure)), want[0]
        with switched(on=True), tf_plugin.record() as runs:
            compare("live", outcomes(trace(), feeds), want, counts)
        assert [run.error for run in runs if run.error] == []
        count(each for run in runs for each in run.stats.remarks)
        if program.seed % 2 and not all(isinstance(each, Failure) for each in want):
            with tempfile.TemporaryDirectory() as folder:
                count(check_files(program, function, feeds, want, Path(folder, "saved"), counts))
    return counts
