"""A MetaGraph's signatures, as C++ reads them."""

from typing import Any

from tf_plugin._loader import native


def public_signatures(meta_graph: Any) -> dict[str, Any]:
    items = sorted(meta_graph.signature_def.items())
    return {name: definition for name, definition in items if native().is_public_signature(name)}


def tensors_of(info: Any) -> list[str]:
    """In the order of a composite tensor's components."""
    return list(native().tensors_of(info.SerializeToString()))
