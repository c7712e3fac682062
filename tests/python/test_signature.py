import dataclasses
import itertools
import pickle
import random

import networkx as nx
import pytest
import tensorflow as tf
from processes import run_after_import
from random_programs.structure import shuffled
from small_graphs import graph_of, traced

from tf_plugin import graphs_equal, optimize_graph, signature

INPUTS = ["a Placeholder", "b Placeholder"]


def of_last(*lines, **options):
    """The signature of all but the placeholders."""
    return signature(graph_of(*INPUTS, *lines), [line.split()[0] for line in lines], **options)


def test_prints_ranks_ops_and_ports():
    graph = graph_of("x Placeholder", "u Unique x", "m Mul u u", "s Sub m u:1 ^x")
    assert str(signature(graph)) == (
        "0:Mul[i0:o0:3][i0:o0:3],1:Placeholder,2:Sub[i0:o0:0][i1:o1:3][i-1:o-1:1],3:Unique[i0:o0:1]"
    )
    assert signature(graph).ranks == {"m": 0, "x": 1, "s": 2, "u": 3}
    assert str(signature(graph, [graph.node[2]])) == "0:Mul[i0:o0:x0][i0:o0:x0]"


@pytest.mark.parametrize(
    ("first", "second", "equal"),
    [
        (["n Mul a b"], ["m Mul b a"], True),
        (["n Mul a a"], ["n Mul a b"], False),
        (["n Neg a", "m Neg a"], ["n Neg a", "m Neg b"], False),
        (["n Neg a", "m Mul n b"], ["n Neg a", "m Mul b n"], True),
        (["n Neg a", "m Sub n b"], ["n Neg a", "m Sub b n"], False),
        (["n Neg a", "m AddN n a b"], ["n Neg a", "m AddN b a n"], True),
        (["n Neg a", "m AddN n n b"], ["n Neg a", "m AddN n b b"], False),
        (["n Neg a", "m Pack n a b"], ["n Neg a", "m Pack b a n"], False),
        (["u Unique a", "n Neg u"], ["u Unique a", "n Neg u:1"], False),
        (["n Neg a", "m Abs n"], ["n Neg a", "m Abs a ^n"], False),
        (["n Neg a ^b"], ["n Neg a"], False),
        (["u Custom a", "n Neg u"], ["u Custom a", "n Neg u:1"], False),
    ],
)
@pytest.mark.parametrize("ops_only", [False, True])
def test_what_counts(first, second, equal, ops_only):
    assert (of_last(*first, ops_only=ops_only) == of_last(*second, ops_only=ops_only)) == equal


def test_attrs_count_unless_only_ops_do():
    f, g = traced(lambda x: x * 2), traced(lambda y: y * 3)
    assert signature(f) != signature(g)
    assert signature(f, ops_only=True) == signature(g, ops_only=True)
    assert signature(f) == signature(traced(lambda other: 2 * other)) == signature(f.function_def)


def test_callees_count_by_their_bodies():
    def calling(inner):
        return traced(lambda x: tf.function(lambda y: tf.function(inner)(y) + 1)(x))

    assert signature(calling(lambda z: -z)) == signature(calling(lambda w: -w))
    assert signature(calling(lambda z: -z)) != signature(calling(lambda z: abs(z)))


def test_equal_subgraphs_give_a_mapping():
    def body(x):
        for name in ("one", "two"):
            with tf.name_scope(name):
                x = tf.sin(x) - x
        return x

    function = traced(body)
    operations = function.graph.get_operations()
    one, two = (
        signature(function, [op for op in operations if op.name.startswith(scope)])
        for scope in ("one/", "two/")
    )
    assert one.mapping(two) == {"one/Sin": "two/Sin", "one/sub": "two/sub"}
    with pytest.raises(ValueError, match="only equal"):
        one.mapping(signature(function))


def test_equality_never_rests_on_the_hash():
    signatures = [of_last(line) for line in ("n Neg a", "m Neg b", "n Abs a", "n Mul a a")]
    colliding = {dataclasses.replace(each, hash=0) for each in signatures}
    assert len(colliding) == len(set(signatures)) == 3


def test_the_hash_is_the_same_in_every_process():
    code = """
        import tensorflow as tf, tf_plugin
        from small_graphs import traced
        f = traced(lambda x: tf.while_loop(lambda y: y[0] < 9, lambda y: [tf.nn.elu(y) * 2], [x]))
        print(tf_plugin.signature(f).hash)
    """
    f = traced(lambda x: tf.while_loop(lambda y: y[0] < 9, lambda y: [tf.nn.elu(y) * 2], [x]))
    here = pickle.loads(pickle.dumps(signature(f)))
    assert int(run_after_import(code).stdout) == here.hash


def random_graph(rng, size):
    lines = ["n0 Placeholder", "n1 Placeholder"]
    for i in range(2, size):
        op, arity = rng.choice([("Neg", 1), ("Sub", 2), ("Mul", 2), ("AddN", 3)])
        inputs = [f"n{rng.randrange(i)}" for _ in range(arity)]
        inputs += [f"^n{rng.randrange(i)}"] * (rng.random() < 0.1)
        lines.append(f"n{i} {op} {' '.join(inputs)}")
    return graph_of(*lines)


def as_networkx(graph_def):
    graph = nx.DiGraph()
    for node in graph_def.node:
        graph.add_node(node.name, op=node.op)
        for index, source in enumerate(node.input):
            port = -1 if source[0] == "^" else index if node.op == "Sub" else 0
            known = graph.get_edge_data(source.lstrip("^"), node.name, {"ports": []})["ports"]
            graph.add_edge(source.lstrip("^"), node.name, ports=sorted([*known, port]))
    return graph


def test_agrees_with_networkx_on_random_graphs():
    rng = random.Random(0)
    graphs = [random_graph(rng, size) for size in [4] * 150 + [5] * 150 + [12] * 20]
    graphs += [shuffled(graph, rng)[0] for graph in graphs[::4]]
    same = lambda x, y: x == y
    both = [(signature(graph), as_networkx(graph)) for graph in graphs]
    equal_pairs = 0
    for (s, g), (t, h) in itertools.combinations(both, 2):
        assert (s == t) == nx.is_isomorphic(g, h, node_match=same, edge_match=same)
        if s == t:
            equal_pairs += 1
            assert nx.utils.graphs_equal(nx.relabel_nodes(g, s.mapping(t)), h)
    assert equal_pairs > 150


def test_many_identical_towers():
    towers = [line for i in range(1000) for line in (f"n{i} Neg a", f"m{i} Mul n{i} a")]
    graph = graph_of("a Placeholder", *towers, "sum AddN " + " ".join(f"m{i}" for i in range(1000)))
    assert signature(graph) == signature(shuffled(graph, random.Random(0))[0])


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (["text"], TypeError, "argument 'graph' must be a GraphDef.*not str"),
        ([graph_of(*INPUTS), ["typo"]], ValueError, "no node is named 'typo'"),
        ([graph_of(*INPUTS), [1]], TypeError, "argument 'nodes'"),
        ([graph_of("n Neg nowhere")], ValueError, "node 'n' has input 'nowhere'"),
    ],
)
def test_bad_input_names_the_cause(arguments, error, message):
    with pytest.raises(error, match=message):
        signature(*arguments)


def test_a_plain_cycle_has_a_signature():
    def ring(*ops):
        graph = tf.compat.v1.GraphDef()
        for index, op in enumerate(ops):
            graph.node.add(name=f"n{index}", op=op, input=[f"n{(index + 1) % len(ops)}"])
        return graph

    one, turned = ring("Sin", "Cos", "Abs"), ring("Cos", "Abs", "Sin")
    assert signature(one).mapping(signature(turned))["n0"] == "n2"
    assert signature(one) != signature(ring("Sin", "Abs", "Cos"))
    assert str(signature(ring("Neg"), ops_only=True)) == "0:Neg[i0:o0:0]"
    assert graphs_equal(one, turned)
    assert not graphs_equal(one, ring("Sin", "Abs", "Cos"))
    with pytest.raises(ValueError, match="cycle"):
        optimize_graph(one, "n0")
