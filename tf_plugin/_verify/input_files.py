"""Reads the user's inputs from an .npz file, a predict request or a TFRecord file."""

import base64
import io
import itertools
import json
import zipfile
import zlib
from dataclasses import dataclass, field
from typing import Any

from tf_plugin._models.files import as_one_line

MOST_RECORDS = 64
# The name of a request's value for a signature that has only one input.
ONLY_INPUT = ""


@dataclass(frozen=True)
class InputFile:
    values: dict[str, Any] = field(default_factory=dict)
    records: list[bytes] = field(default_factory=list)
    signature: str | None = None  # the one that a request is for; "" for the default


def read_inputs(path: str) -> InputFile:
    import tensorflow as tf

    with as_one_line("read", path), tf.io.gfile.GFile(path, "rb") as file:
        start = file.read(4)
        if start == b"PK\3\4" or path.lower().endswith(".npz"):
            return _read_arrays(path, start + file.read())
        if path.lower().endswith(".json"):
            return _read_request(path, start + file.read())
    return _read_records(path, "GZIP" if start.startswith(b"\x1f\x8b\x08") else "")


def _read_arrays(path: str, data: bytes) -> InputFile:
    import numpy as np

    try:
        return InputFile(dict(np.lib.npyio.NpzFile(io.BytesIO(data))))
    except (ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(
            f"{path} is not an .npz file of plain arrays ({error}): write it with numpy.savez"
        ) from None


def _read_request(path: str, data: bytes) -> InputFile:
    def decoded(fields: dict[str, Any]) -> Any:
        is_binary = fields.keys() == {"b64"} and isinstance(fields["b64"], str)
        return base64.b64decode(fields["b64"], b"-_") if is_binary else fields

    def refusal(cause: object) -> ValueError:
        return ValueError(f"{path} is not the JSON body of a predict request: {cause}")

    try:
        body = json.loads(data, object_hook=decoded)
    except (ValueError, RecursionError) as error:
        raise refusal(error) from None
    if not isinstance(body, dict) or ("instances" in body) == ("inputs" in body):
        raise refusal('it must have either "instances" or "inputs"')
    values = body.get("inputs")
    if "instances" in body:
        values = rows = body["instances"]
        if not isinstance(rows, list) or not rows:
            raise refusal('"instances" must be a list of at least one')
        if isinstance(rows[0], dict):
            if any(not isinstance(row, dict) or row.keys() != rows[0].keys() for row in rows):
                raise refusal("its instances do not all have the same names")
            values = {name: [row[name] for row in rows] for name in rows[0]}
    return InputFile(
        values if isinstance(values, dict) else {ONLY_INPUT: values},
        signature=str(body.get("signature_name") or ""),
    )


def _read_records(path: str, compression: str) -> InputFile:
    import tensorflow as tf
    from tensorflow.python.lib.io import _pywrap_record_io

    try:
        reader = _pywrap_record_io.RecordIterator(path, compression)
        records = list(itertools.islice(reader, MOST_RECORDS))
    except tf.errors.OpError:
        raise ValueError(
            f"{path} is not a whole TFRecord file, and is not named .npz or .json"
        ) from None
    if not records:
        raise ValueError(f"{path} is empty")
    return InputFile(records=records)
