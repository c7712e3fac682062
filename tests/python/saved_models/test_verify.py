"""`tf-plugin verify` finds each kind of difference, and passes nothing that it could not check."""

import json
import os

import numpy as np
import pytest
import tensorflow as tf

import tf_plugin
from saved_models.tools import SPEC, fn, module, weights
from tf_plugin._cli import main
from tf_plugin._models.files import open_model
from tf_plugin._rewrite import rewrite as _rewrite


def save(path, body, spec=SPEC, signature=False):
    m = module(w=weights(1)[0], unused=tf.Variable(1.0))
    m.layer = module(f=fn(lambda x: body(m, x), spec))
    m.serve = m.layer.f if signature else fn(lambda x: x @ m.w)
    tf.saved_model.save(m, path, m.serve)
    return str(path)


def verify(capsys, *arguments):
    try:
        main(["verify", *map(str, arguments), "--json"])
        problem = None
    except SystemExit as exit:
        problem = exit.code
    result = json.loads(capsys.readouterr().out or "{}")
    checks = {
        each["subject"]: f"{each['status']} {each['reason']}".strip()
        for each in result.get("checks", [])
    }
    return problem, checks, result


def flipped(y):
    return tf.custom_gradient(lambda y: (y, lambda dy: -dy))(y)


def writing(m, x, amount):
    m.unused.assign_add(amount)
    return x


@pytest.mark.parametrize(
    ("before", "after", "subject", "reason"),
    [
        (lambda m, x: x @ m.w, lambda m, x: x @ m.w * 1.001, "function", "output 0 differs by"),
        (lambda m, x: x * 1e-5, lambda m, x: x * 2e-5, "function", "differs by"),
        (
            lambda m, x: tf.add(x, [1e9, 0, 0, 0]),
            lambda m, x: tf.add(x, [1e9, 0, 0, 1]),
            "function",
            "differs by 1",
        ),
        (lambda m, x: tf.argmax(x), lambda m, x: tf.argmin(x), "function", "other values"),
        (lambda m, x: tf.abs(x), lambda m, x: tf.sqrt(x) ** 2, "function", "NaN"),
        (lambda m, x: {"a": x}, lambda m, x: {"b": x}, "function", "declared differently"),
        (lambda m, x: writing(m, x, 1), lambda m, x: writing(m, x, 2), "function", "variable 0"),
        (
            lambda m, x: x,
            lambda m, x: tf.ensure_shape(tf.reshape(x, [7, -1, 4])[0], [None, 4]),
            "function",
            "it fails",
        ),
        (
            lambda m, x: tf.nn.softmax(x),
            lambda m, x: flipped(tf.nn.softmax(x)),
            "gradients of function",
            "input 0 differs",
        ),
        (
            lambda m, x: x + 0 * m.unused,
            lambda m, x: x + 0 * tf.stop_gradient(m.unused),
            "gradients of function",
            "is None",
        ),
        (
            lambda m, x: [tf.random.normal([9]), x],
            lambda m, x: [tf.random.normal([9]), -x],
            "function",
            "output 1 differs",
        ),
    ],
)
def test_each_kind_of_difference_fails(tmp_path, capsys, before, after, subject, reason):
    problem, checks, _ = verify(capsys, save(tmp_path / "a", before), save(tmp_path / "b", after))
    assert "failed" in problem and checks["signature serving_default"] == "passed"
    assert (
        checks[f"{subject} layer.f"].startswith("failed") and reason in checks[f"{subject} layer.f"]
    )


def test_rounding_passes_and_is_reported_with_the_plugin_off(tmp_path, capsys, tf_plugin_enabled):
    a = save(tmp_path / "a", lambda m, x: x @ m.w, signature=True)
    b = save(tmp_path / "b", lambda m, x: x @ m.w * 1.000001, signature=True)
    runs = len(tf_plugin_enabled)
    problem, checks, result = verify(capsys, a, b)
    assert (
        problem is None
        and set(checks.values()) == {"passed"}
        and 0 < result["largest_difference"] < 1e-4
    )
    assert verify(capsys, a, b, "--tolerance", "0")[1]["signature serving_default"].startswith(
        "failed"
    )
    assert len(tf_plugin_enabled) == runs


def test_a_change_that_could_be_rounding_neither_passes_nor_fails(tmp_path, capsys):
    a, b = save(tmp_path / "a", lambda m, x: x - x), save(tmp_path / "b", lambda m, x: x * 1e-8)
    assert verify(capsys, a, b)[1]["function layer.f"].startswith(
        "unchecked a result is too near zero"
    )


def needs_large_values(m, x):
    tf.debugging.assert_greater(x, 100.0, "too small")
    return x @ m.w


@pytest.mark.parametrize(
    ("body", "spec", "reason"),
    [
        (lambda m, x: tf.nn.dropout(x, 0.5), SPEC, "random results"),
        (
            lambda m, x: tf.cast(tf.size(x), tf.float32),
            tf.TensorSpec([], tf.variant),
            "no variant can be invented",
        ),
        (needs_large_values, SPEC, "the original fails.*too small"),
        (lambda m, x: tf.sqrt(-1 - tf.abs(x)), SPEC, "only NaN"),
    ],
)
def test_what_cannot_be_checked_never_passes(tmp_path, capsys, body, spec, reason):
    path = save(tmp_path / "a", body, spec, signature=True)
    with pytest.raises(SystemExit, match=f"nothing could be checked.*{reason}"):
        main(["verify", path, path, "--signatures-only"])
    assert "Checks: 0 passed" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("body", "spec"),
    [
        (lambda m, x: tf.random.normal([3], seed=1), SPEC),
        (
            lambda m, x: tf.io.parse_example(x, {"k": tf.io.FixedLenFeature([], tf.int64, 3)}),
            tf.TensorSpec([None], tf.string),
        ),
        (lambda m, x: tf.reduce_sum(x, 1), tf.RaggedTensorSpec([None, None])),
        (lambda m, x: tf.sparse.sparse_dense_matmul(x, m.w), tf.SparseTensorSpec([None, 4])),
        (lambda m, x: -x, tf.TensorSpec(None)),
        (lambda m, x: tf.strings.upper(x), tf.TensorSpec([], tf.string)),
        (lambda m, x: tf.sin(x), tf.TensorSpec([2], tf.bfloat16)),
    ],
)
def test_inputs_of_many_kinds_are_invented(tmp_path, capsys, body, spec):
    path = save(tmp_path / "a", body, spec, signature=isinstance(spec, tf.TensorSpec))
    problem, checks, _ = verify(capsys, path, path)
    assert problem is None and set(checks.values()) == {"passed"}


def test_the_users_inputs(tmp_path, capsys):
    path, arrays = save(tmp_path / "a", needs_large_values, signature=True), tmp_path / "in.npz"

    def given(**values):
        np.savez(arrays, **values)
        return verify(capsys, path, path, "--inputs", arrays)

    large = np.full((2, 4), 200.0)
    assert set(given(x=large)[1].values()) == {"passed"}
    assert given(**{"serving_default/x": large})[1]["signature serving_default"] == "passed"
    assert "takes float32 (None, 4)" in given(x=large.T)[0]
    assert "no input of the model: y" in given(x=large, y=large)[0]
    assert "not an .npz file of plain arrays" in given(x=np.array([{}]))[0]
    arrays.write_text("1,2,3")
    assert "not an .npz file" in verify(capsys, path, path, "--inputs", arrays)[0]


def test_a_missing_function_fails_unless_it_was_given_up(tmp_path, capsys):
    path = save(tmp_path / "a", lambda m, x: -x)
    tf_plugin.optimize_saved_model(path, tmp_path / "b", signatures_only=True)
    assert "missing" in verify(capsys, path, tmp_path / "b")[1]["function layer.f"]
    assert verify(capsys, path, tmp_path / "b", "--signatures-only")[0] is None


def test_optimize_publishes_nothing_that_fails(tmp_path, monkeypatch):
    right = save(tmp_path / "right", lambda m, x: tf.sin(x))
    wrong = save(tmp_path / "wrong", lambda m, x: tf.cos(x))
    other = open_model(f"{wrong}/saved_model.pb")
    monkeypatch.setattr(_rewrite, "open_whole_model", lambda *_: other)
    with pytest.raises(SystemExit, match=r"nothing was written.*function layer.f"):
        main(["optimize", right, str(tmp_path / "out"), "--verify"])
    assert sorted(os.listdir(tmp_path)) == ["right", "wrong"]
