"""The protos that are run, with a seed for every random op."""

import os
from typing import Any, NamedTuple

from tf_plugin._loader import native
from tf_plugin._models.files import folder_of, is_saved_model

_SEED = 20_011
_ASSETS = "saved_model_assets"


class Model(NamedTuple):
    """One MetaGraph. A GraphDef is wrapped in one."""

    meta_graph: Any
    folder: str | None  # None for a GraphDef
    program: Any  # in native form, as it was before the seeds
    saved_model: Any
    prefix: str = ""  # of the names in a combined model that are the source's

    @property
    def is_frozen(self) -> bool:
        return is_frozen(self.meta_graph)

    @property
    def assets(self) -> str | None:
        """Their folder, if it has any."""
        has_any = self.meta_graph.asset_file_def or _ASSETS in self.meta_graph.collection_def
        return os.path.join(str(self.folder), "assets") if has_any else None


def is_frozen(meta_graph: Any) -> bool:
    return native().FROZEN_COLLECTION in meta_graph.collection_def


def models_in(proto: Any, file: str, numbering: Any, prefix: str = "") -> dict[str, Model]:
    """By their tags."""
    import tensorflow as tf

    if not is_saved_model(file):
        return {"": _seeded(tf.compat.v1.MetaGraphDef(graph_def=proto), None, numbering, None)}
    return {
        ",".join(sorted(each.meta_info_def.tags)): _seeded(
            each, folder_of(file), numbering, proto
        )._replace(prefix=prefix)
        for each in proto.meta_graphs
    }


def _seeded(meta_graph: Any, folder: str | None, numbering: Any, saved_model: Any) -> Model:
    graph = meta_graph.graph_def
    program = native().Program(graph.SerializeToString(), numbering)
    # One seed for all, since a rewrite changes the names and the order that could pair them.
    for function, index in program.unseeded_nodes():
        nodes = graph.node if function < 0 else graph.library.function[function].node_def
        nodes[index].attr["seed"].i = _SEED
    return Model(meta_graph, folder, program, saved_model)
