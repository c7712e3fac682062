// Protos cross into Python as bytes, and statuses as exceptions.
#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <climits>
#include <stdexcept>

#include "cc/graph/base.h"

namespace tf_plugin::python {

namespace py = pybind11;

inline void Check(const absl::Status& status) {
  if (status.ok()) return;
  const std::string message(status.message());
  // These become ValueError and RuntimeError.
  if (absl::IsInternal(status)) throw std::runtime_error(message);
  throw std::invalid_argument(message);
}

template <typename T>
T Value(absl::StatusOr<T> result) {
  Check(result.status());
  return *std::move(result);
}

template <typename Proto>
Proto Parse(std::string_view bytes) {
  Proto proto;
  // Before TensorFlow 2.20, ParseFromString takes no string_view.
  if (bytes.size() > INT_MAX ||
      !proto.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
    throw std::invalid_argument(
        absl::StrCat("not a valid ", proto.GetTypeName(),
                     ", or over protobuf's 2 GB limit"));
  }
  return proto;
}

inline py::bytes Serialize(const google::protobuf::MessageLite& proto) {
  std::string bytes;
  if (!proto.SerializeToString(&bytes)) {
    throw std::invalid_argument("the graph is over protobuf's 2 GB limit");
  }
  return bytes;
}

}  // namespace tf_plugin::python
