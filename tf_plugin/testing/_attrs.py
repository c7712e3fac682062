"""Makes, compares and prints the attr values that the matchers look at."""

from typing import Any

_ELEMENTS_SHOWN = 16


def to_attr(value: Any) -> Any:
    from tensorflow.core.framework.attr_value_pb2 import AttrValue

    if isinstance(value, AttrValue):
        return value
    if not isinstance(value, list | tuple):
        return AttrValue(**dict([_field(value)]))
    result = AttrValue(list=AttrValue.ListValue())
    for kind, item in map(_field, value):
        getattr(result.list, kind).append(item)
    return result


def tensor_attr(value: Any) -> Any:
    """Python numbers get the dtypes that `tf.constant` gives them."""
    import tensorflow as tf

    return tf.compat.v1.AttrValue(tensor=tf.make_tensor_proto(value))


def same_attr(a: Any, b: Any) -> bool:
    return bool(_bits(a) == _bits(b))


def summarize(attr: Any) -> str:
    kind = attr.WhichOneof("value")
    if kind == "list":
        fields = attr.list.ListFields()
        return f"[{', '.join(_text(f.name, item) for f, items in fields for item in items)}]"
    return "no value" if kind is None else _text(kind, getattr(attr, kind))


def _field(value: Any) -> tuple[str, Any]:
    import numpy as np
    import tensorflow as tf

    if isinstance(value, bool | np.bool_):
        return "b", bool(value)
    if isinstance(value, int | np.integer):
        return "i", int(value)
    if isinstance(value, float | np.floating):
        return "f", float(value)
    if isinstance(value, str | bytes):
        return "s", tf.compat.as_bytes(value)
    if isinstance(value, tf.DType):
        return "type", value.as_datatype_enum
    if isinstance(value, tf.TensorShape):
        return "shape", value.as_proto()
    if isinstance(value, tf.Tensor | np.ndarray):
        return "tensor", tf.make_tensor_proto(value)
    raise TypeError(
        "an attr is a bool, a number, a string, a DType, a TensorShape, a tensor, a list of those "
        f"or an AttrValue, not {type(value).__name__}"
    )


def _bits(attr: Any) -> object:
    import tensorflow as tf

    if not attr.HasField("tensor"):
        return attr.SerializeToString(deterministic=True)
    array = tf.make_ndarray(attr.tensor)  # One tensor has several encodings.
    content = array.tolist() if array.dtype == object else array.tobytes()
    return attr.tensor.dtype, array.shape, content


def _text(kind: str, value: Any) -> str:
    import numpy as np
    import tensorflow as tf

    match kind:
        case "s":
            return f'"{value.decode(errors="backslashreplace")}"'
        case "f":
            return str(np.float32(value))
        case "type":
            return str(tf.as_dtype(value).name)
        case "shape":
            return str(tf.TensorShape(value))
        case "func":
            return str(value.name)
        case "tensor":
            array = tf.make_ndarray(value)
            shown = " ".join(map(str, array.ravel()[:_ELEMENTS_SHOWN]))
            more = "..." if array.size > _ELEMENTS_SHOWN else ""
            dtype = _text("type", value.dtype)
            return f"Tensor<type: {dtype} shape: {list(array.shape)} values: {shown}{more}>"
    return str(value)
