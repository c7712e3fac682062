import collections
from collections.abc import Mapping, Sequence

import numpy as np
import pytest
import tensorflow as tf

from tf_plugin.testing import assert_results_equal, contains_only_types

c = tf.constant
ragged = tf.ragged.constant
NAN, INF = float("nan"), float("inf")
Point = collections.namedtuple("Point", "x y")
Size = collections.namedtuple("Size", "w h")


def sparse(index=0, value=1.0, size=3):
    return tf.SparseTensor([[index]], [value], [size])


def on_second_cpu(value):
    with tf.device("CPU:1"):
        return tf.identity(value)


def test_equal_results_of_every_allowed_kind():
    def result():
        floats = [c([NAN, INF, -INF]), c(1.0, tf.bfloat16), c(1j), tf.zeros([0, 2])]
        return {"a": floats, "b": Point(ragged([["x"], []]), sparse()), "c": (None, c(True))}

    assert_results_equal(result(), dict(reversed(result().items())), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (c([1.0, 2.0]), c([1.0, 2.5]), r"1 of 2 elements differ .* 2.0 and 2.5 at \[1\]"),
        (c(NAN), c(1.0), "nan and 1.0"),
        (c(INF), c(-INF), "inf and -inf"),
        (c(INF), c(3e38), "inf and 3"),
        (c(complex(NAN, 1)), c(complex(NAN, 2)), "differ"),
        (c(1.0, tf.bfloat16), c(1.01, tf.bfloat16), "differ"),
        (c(2**60), c(2**60 + 1), f"{2**60} and {2**60 + 1}"),
        (c(b"a"), c(b"a\0"), "differ"),
        (c([True]), c([False]), "True and False"),
        (c(1), c(1.0), "dtypes are int32 and float32"),
        (c(1.0), c([1.0]), r"shapes are \(\) and \(1,\)"),
        (tf.zeros([0, 2]), tf.zeros([0, 3]), "shapes"),
        (ragged([[1], [2, 3]]), ragged([[1, 2], [3]]), "row splits of axis 1"),
        (ragged([[1], []]), ragged([[2], []]), "in the values"),
        (ragged([[[1]]]), ragged([[[1]]], ragged_rank=1), "ragged ranks are 2 and 1"),
        (sparse(), sparse(index=1), "indices"),
        (sparse(), sparse(value=2.0), "values"),
        (sparse(), sparse(size=4), "dense shape"),
        ({"a": [Point(c(1), c(2))]}, {"a": [Point(c(1), c(3))]}, r"at \['a'\]\[0\].y: .*2 and 3"),
        ([c(1)], (c(1),), "structure at the top level: the first is a list, the second is a tuple"),
        ([c(1)], [c(1), c(1)], "structure at the top level: the first has length 1"),
        (None, c(1), "structure at the top level: the first is None"),
        (ragged([[1]]), c([[1]]), "structure at the top level: the first is a RaggedTensor"),
        ([[c(1)]], [c(1)], r"structure at \[0\]"),
        ({"a": c(1)}, {"b": c(1)}, r"field names at the top level: the first has \['a'\]"),
        (Point(c(1), c(1)), Size(c(1), c(1)), "field names at the top level"),
        (c([1.0]), on_second_cpu([1.0]), "device at the top level: .*CPU:0.*CPU:1"),
    ],
)
def test_a_difference_is_named_in_either_order(first, second, message):
    with pytest.raises(AssertionError, match=message):
        assert_results_equal(first, second)
    with pytest.raises(AssertionError):
        assert_results_equal(second, first)


def test_the_tolerance_is_for_floats_only_and_can_be_zero():
    one, next_to_one = c(1.0), c(np.nextafter(np.float32(1), np.float32(2)))
    assert_results_equal(one, next_to_one)
    with pytest.raises(AssertionError, match="rtol=0, atol=0"):
        assert_results_equal(one, next_to_one, rtol=0, atol=0)
    assert_results_equal(one, c(2.0), atol=1)
    with pytest.raises(AssertionError):
        assert_results_equal(c(1), c(2), atol=1)


@pytest.mark.parametrize("rtol", [-1, NAN, INF, "0"])
def test_a_bad_tolerance(rtol):
    with pytest.raises((TypeError, ValueError), match="rtol must be"):
        assert_results_equal(None, None, rtol=rtol)


def test_a_scalar_stands_for_a_structure_of_its_dtype():
    zeros = {"a": tf.zeros([2, 3]), "b": [ragged([[0.0], []]), sparse(value=0.0)]}
    assert_results_equal(c(0.0), zeros)
    assert_results_equal(zeros, c(0.0))


@pytest.mark.parametrize(
    ("structure", "message"),
    [
        ([c([1.0, 2.0])], r"at \[0\]: .*1.0 and 2.0"),
        ([c(1.0), c(1)], "dtypes are float32 and int32"),
        ([sparse()], "2 of 3 elements"),
        ([c(1.0), None], "not for None"),
        ([[]], "not for an empty container"),
        ([], "structure at the top level"),
    ],
)
def test_what_a_scalar_does_not_stand_for(structure, message):
    with pytest.raises(AssertionError, match=message):
        assert_results_equal(c(1.0), structure)


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (1.0, c(1.0), "the first result has .* the first is float. .* float and Tensor"),
        ([c(1)], {"k": ["a"]}, r"the second result has .* str at \['k'\]\[0\].* list and dict"),
        (np.ones(1), {1}, "both results have .* first is ndarray; the second is set"),
        (tf.TensorSpec([]), None, "the first is TensorSpec"),
        (None, tf.IndexedSlices(c([1.0]), c([0])), "the second is IndexedSlices"),
    ],
)
def test_a_type_error_says_who_is_at_fault(first, second, message):
    with pytest.raises(TypeError, match=message):
        assert_results_equal(first, second)


def test_opaque_tensors_are_refused():
    variant = tf.raw_ops.OptionalNone()
    with pytest.raises(TypeError, match="dtype variant"):
        assert_results_equal(variant, variant)


@pytest.mark.parametrize(
    ("value", "types", "expected"),
    [
        (c(1), tf.Tensor, True),
        ({"a": [c(1), None]}, (Mapping, Sequence, tf.Tensor, None), True),
        ({"a": [c(1), None]}, (Mapping, Sequence, tf.Tensor), False),
        ([c(1)], [tf.Tensor], False),
        ([""], [Sequence], False),
        (["a"], {Sequence, str}, True),
        ([tf.TensorSpec([])], (list, tf.Tensor), True),
        ([tf.TensorSpec([])], (list, tf.TensorSpec), True),
        (tf.RaggedTensorSpec([1, None]), tf.RaggedTensor, True),
        (tf.SparseTensorSpec([1]), tf.Tensor, False),
        (None, (), False),
    ],
)
def test_contains_only_types(value, types, expected):
    assert contains_only_types(value, types) is expected


def test_types_must_be_classes():
    with pytest.raises(TypeError, match="not 'Tensor'"):
        contains_only_types(c(1), "Tensor")
