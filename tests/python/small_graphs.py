"""GraphDefs from a few words."""

import tensorflow as tf


def graph_of(*lines):
    """Each line is "name Op input ...". All values are floats."""
    graph = tf.compat.v1.GraphDef()
    for line in lines:
        name, op, *inputs = line.split()
        node = graph.node.add(name=name, op=op, input=inputs)
        node.attr["dtype" if op == "Placeholder" else "T"].type = tf.float32.as_datatype_enum
        if op in ("AddN", "Pack"):
            node.attr["N"].i = sum(not each.startswith("^") for each in inputs)
    return graph


def traced(body, *specs):
    specs = specs or [tf.TensorSpec([2])] * body.__code__.co_argcount
    return tf.function(body, autograph=False).get_concrete_function(*specs)
