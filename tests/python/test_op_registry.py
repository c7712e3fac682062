"""Asks TensorFlow's registry which ops could have effects without being marked stateful."""

import re

import pytest
import tensorflow as tf
from tensorflow.core.framework import op_def_pb2, types_pb2
from tensorflow.python.client import pywrap_tf_session

import tf_plugin

OPS = op_def_pb2.OpList.FromString(
    pywrap_tf_session.TF_GetBuffer(pywrap_tf_session.TF_GetAllOpList())
).op

# These are judged by their functions' bodies.
CALLS = {"PartitionedCall", "StatelessIf", "StatelessCase", "StatelessWhile"}

READS = {
    "DisableCopyOnRead",
    "ReadVariableOp",
    "_ReadVariablesOp",
    "ResourceGather",
    "ResourceGatherNd",
    "VariableShape",
    "LookupTableFindV2",
    "LookupTableSizeV2",
}

# Reviewed: they only format the name of a file.
HARMLESS = {"ShardedFilename", "ShardedFilespec"}

SUSPICIOUS_NAME = re.compile(
    r"file|path|(^|_)dir$|url|descriptor_source|handle|token|shared_name|container|group_|channel"
)


def suspicion(op):
    args = [*op.input_arg, *op.output_arg]
    if any(arg.is_ref for arg in args):
        return "ref"
    if any(arg.type == types_pb2.DT_RESOURCE for arg in args):
        return "resource"
    if any("func" in attr.type for attr in op.attr):
        return "function"
    if any(attr.name == "seed" for attr in op.attr):
        return "seed"
    texts = [arg.name for arg in args if arg.type == types_pb2.DT_STRING]
    texts += [attr.name for attr in op.attr if "string" in attr.type]
    if any(SUSPICIOUS_NAME.search(text) for text in texts):
        return "file or handle"
    return None


def merges(op):
    """Whether two equal nodes of this op merge."""
    graph = tf.compat.v1.GraphDef()
    graph.node.add(name="x", op="Placeholder").attr["dtype"].type = types_pb2.DT_FLOAT
    for name in ("a", "b"):
        node = graph.node.add(name=name, op=op.name, input=["x"] * len(op.input_arg))
        for attr in op.attr:
            if attr.type == "type":
                node.attr[attr.name].type = types_pb2.DT_FLOAT
            elif attr.type == "list(type)":
                node.attr[attr.name].list.type.append(types_pb2.DT_FLOAT)
            elif attr.type == "int":
                node.attr[attr.name].i = 1
            elif attr.type == "float":
                node.attr[attr.name].f = 0.5
    return bool(tf_plugin.optimize_graph(graph, ["a", "b"]).stats.merges)


def candidates(stateful):
    # These are malformed outside a loop, and tests/cc covers them inside one.
    in_loops = re.compile("(Ref)?(Enter|Exit|NextIteration)$")
    return [op for op in OPS if op.is_stateful == stateful and not in_loops.match(op.name)]


@pytest.mark.parametrize("kind", ["ref", "function", "seed", "file or handle"])
def test_suspicious_ops_that_are_not_marked_stateful_never_merge(kind):
    ops = [op for op in candidates(False) if suspicion(op) == kind and op.name not in CALLS]
    assert ops
    assert {op.name for op in ops if merges(op)} <= HARMLESS


def test_every_op_that_takes_a_resource_is_marked_stateful():
    assert [op.name for op in candidates(False) if suspicion(op) == "resource"] == []


def test_of_stateful_ops_only_reads_merge():
    assert {op.name for op in candidates(True) if merges(op)} == READS


def test_most_other_ops_merge():
    ops = [op for op in candidates(False) if suspicion(op) is None]
    assert sum(map(merges, ops)) > 0.75 * len(ops)
