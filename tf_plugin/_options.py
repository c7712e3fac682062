"""Carries keyword options to C++, which defines and checks them."""

from collections.abc import Mapping
from typing import Any


def to_proto(options: Mapping[str, object]) -> Any:
    """The options as the attrs of a NameAttrList."""
    from tensorflow.core.framework.attr_value_pb2 import NameAttrList

    proto = NameAttrList()
    for name, value in options.items():
        # A value of any other type stays unset, which C++ reports as a wrong type.
        attr = proto.attr[name]
        if isinstance(value, bool):
            attr.b = value
        elif isinstance(value, list | tuple | set | frozenset) and all(
            isinstance(item, str) for item in value
        ):
            attr.list.SetInParent()
            attr.list.s.extend(sorted(item.encode() for item in value))
    return proto


def to_bytes(options: Mapping[str, object]) -> bytes:
    return bytes(to_proto(options).SerializeToString())
