"""Runs a MetaGraph as a server does: in a Session, through the main graph."""

import functools
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from tf_plugin._verify import gradients
from tf_plugin._verify.arrays import Results, as_array, without_folder
from tf_plugin._verify.code import Facts, facts_from
from tf_plugin._verify.models import Model
from tf_plugin._verify.state import export_table, is_mutable, makes_table, table_results


class Served:
    """The Session opens when it is first needed."""

    def __init__(self, model: Model) -> None:
        import tensorflow as tf
        from tensorflow.python.saved_model import loader_impl

        meta_graph, folder = model.meta_graph, model.folder
        self._assets = model.assets
        self.graph = tf.Graph()
        self._meta_graph = meta_graph
        self._program = model.program
        self._folder = folder
        self._session: Any = None
        self._is_as_saved = False
        self._gradients: dict[Any, dict[str, Any]] = {}
        with self.graph.as_default():
            saver = None
            if folder is None:
                tf.import_graph_def(meta_graph.graph_def, name="")
            else:
                saver = tf.compat.v1.train.import_meta_graph(meta_graph)
            self.saver_def: Any = saver and saver.saver_def
            self._init = None if folder is None else loader_impl.get_init_op(meta_graph)
            ops = self.graph.get_operations()
            own = [op for op in ops if op.name.startswith(model.prefix)]
            named = [(op.name.removeprefix(model.prefix), op) for op in own]
            self.variables = {f"variable {name}": op for name, op in named if _makes_variable(op)}
            self.tables = {f"table {name}": op for name, op in named if makes_table(op)}
            self.has_other_resources = any(
                "shared_name" in op.node_def.attr and not (_makes_variable(op) or makes_table(op))
                for op in ops
            )
            self._state = {name: _value_of(op) for name, op in self.variables.items()}
            self._state |= {
                name: export_table(op, op.outputs[0]) for name, op in self.tables.items()
            }

    def open(self) -> Any:
        """The Session, with its variables and tables as they were saved."""
        import tensorflow as tf
        from tensorflow.python.saved_model import loader_impl

        session, is_new = self._session, self._session is None
        if is_new:
            config = tf.compat.v1.ConfigProto(allow_soft_placement=True)
            session = self._session = tf.compat.v1.Session(graph=self.graph, config=config)
        if self._folder is not None and (is_new or not self._is_as_saved):
            prefix = os.path.join(self._folder, "variables", "variables")
            if self.saver_def and (self.variables or tf.io.gfile.exists(f"{prefix}.index")):
                self.restore(prefix)
            if is_new and self._init is not None:
                session.run(
                    self._init, loader_impl.get_asset_tensors(self._folder, self._meta_graph)
                )
        self._is_as_saved = True
        return session

    def close(self) -> None:
        """Also cancels what it runs."""
        session, self._session = self._session, None
        if session is not None:
            session.close()

    def mark_as_changed(self) -> None:
        self._is_as_saved = False

    def call(self, fetches: Mapping[str, Any], feeds: Mapping[str, Any]) -> Results:
        found = self._session.run({k: v for k, v in fetches.items() if v is not None}, feeds)
        ops = [name for name, value in found.items() if value is None]
        results = {name: as_array(found.get(name)) for name in fetches if name not in ops}
        return without_folder(results, self._assets)

    def element(self, name: str) -> Any:
        """A tensor, or an op if it has none. A node's name stands for its first."""
        found = self.graph.as_graph_element(name.removeprefix("^"))
        is_node = not name.startswith("^") and getattr(found, "outputs", None)
        return found.outputs[0] if is_node else found

    def changeable(self) -> set[str]:
        return {*self.variables, *(name for name, op in self.tables.items() if is_mutable(op))}

    def shared_names(self) -> set[bytes]:
        makers = (*self.variables.values(), *self.tables.values())
        return {op.node_def.attr["shared_name"].s for op in makers}

    def paths(self) -> set[str]:
        """The variables that may hold the path of an asset."""
        values = ((name, self._state[name]) for name in self.variables)
        return {name for name, value in values if value.dtype == "string" and not value.shape.rank}

    def read(self, names: Collection[str]) -> Results:
        """Of those that it has. What was never initialized is None."""
        import tensorflow as tf

        fetches = {name: self._state[name] for name in names if name in self._state}
        try:
            values = self._session.run(fetches) if fetches else {}
        except (tf.errors.FailedPreconditionError, tf.errors.NotFoundError):
            if len(fetches) == 1:
                return dict.fromkeys(fetches)
            halves = list(fetches)[::2], list(fetches)[1::2]
            return self.read(halves[0]) | self.read(halves[1])
        results: Results = {}
        for name, value in values.items():
            results |= (
                table_results(name, *value) if name in self.tables else {name: as_array(value)}
            )
        return without_folder(results, self._assets)

    def bytes_of(self, name: str) -> int:
        value = self._state[name]
        return 0 if name in self.tables else (value.shape.num_elements() or 0) * value.dtype.size

    def shifter(self, names: Sequence[str]) -> Callable[[], object]:
        """It moves each variable by an amount of its own, so that no two are equal."""
        import tensorflow as tf

        self.mark_as_changed()
        writes = []
        with self.graph.as_default():
            is_set = self._session.run([_is_set(self.variables[name]) for name in names])
            for index, name in enumerate(names, 1):
                op, value = self.variables[name], self._state[name]
                dtype = value.dtype.base_dtype
                if is_set[index - 1] and (dtype.is_floating or dtype in (tf.int32, tf.int64)):
                    moved = value + tf.constant(index if dtype.is_integer else index / 64, dtype)
                    writes.append(
                        tf.raw_ops.AssignVariableOp(resource=op.outputs[0], value=moved)
                        if op.type == "VarHandleOp"
                        else tf.raw_ops.Assign(ref=op.outputs[0], value=moved).op
                    )
        return functools.partial(self._session.run, writes)

    def facts_of_loading(self) -> Facts:
        init = [] if self._init is None else [self._init.name]
        return self._facts_of_saver([self.saver_def.restore_op_name, *init])

    def facts_of_saving(self) -> Facts:
        return self._facts_of_saver([self.saver_def.save_tensor_name])

    def _facts_of_saver(self, fetches: list[str]) -> Facts:
        feeds = [self.saver_def.filename_tensor_name]
        return facts_from(functools.partial(self._program.unfold_graph, fetches, feeds))

    def save(self, prefix: str) -> None:
        saver = self.saver_def
        self._session.run(saver.save_tensor_name, {saver.filename_tensor_name: prefix})

    def restore(self, prefix: str) -> None:
        saver = self.saver_def
        self._session.run(saver.restore_op_name, {saver.filename_tensor_name: prefix})

    def gradients(
        self, target: str, outputs: Sequence[str], inputs: Sequence[str]
    ) -> dict[str, Any]:
        """The tensors to fetch, for each input and each trainable variable."""
        import tensorflow as tf

        key = target, tuple(outputs), tuple(inputs)
        if key not in self._gradients:
            with self.graph.as_default():
                sources = {f"input {i}": self.element(name) for i, name in enumerate(inputs)}
                sources |= {f"variable {v.op.name}": v for v in tf.compat.v1.trainable_variables()}
                sources = {k: v for k, v in sources.items() if gradients.is_differentiable(v.dtype)}
                ys = [self.element(name) for name in outputs]
                found = tf.gradients(ys, list(sources.values()), gradients.weights_for(ys))
                self._gradients[key] = {
                    gradients.name_of_gradient(target, source): (
                        None if each is None else tf.convert_to_tensor(each)
                    )
                    for source, each in zip(sources, found, strict=True)
                }
            self.close()  # A Session does not see that an If or a While has got more outputs.
        return self._gradients[key]


def _makes_variable(op: Any) -> bool:
    return op.type in ("VarHandleOp", "VariableV2", "Variable")


def _value_of(op: Any) -> Any:
    import tensorflow as tf

    if op.type != "VarHandleOp":
        return op.outputs[0]
    return tf.raw_ops.ReadVariableOp(resource=op.outputs[0], dtype=op.get_attr("dtype"))


def _is_set(op: Any) -> Any:
    import tensorflow as tf

    if op.type != "VarHandleOp":
        return tf.raw_ops.IsVariableInitialized(ref=op.outputs[0])
    return tf.raw_ops.VarIsInitializedOp(resource=op.outputs[0])
