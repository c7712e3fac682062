// Streams protos through Python's files, so that no model is in memory twice.
#pragma once

#include <exception>

#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"
#include "python/convert.h"

namespace tf_plugin::python {

// Protobuf's code cannot pass an exception on, so one waits here until it
// returns.
class PythonFile : public google::protobuf::io::CopyingInputStream,
                   public google::protobuf::io::CopyingOutputStream {
 public:
  explicit PythonFile(py::object file) : file_(std::move(file)) {}

  bool ReadInto(google::protobuf::MessageLite& message) {
    google::protobuf::io::CopyingInputStreamAdaptor stream(this, kBlockBytes);
    const bool parsed = message.ParseFromZeroCopyStream(&stream);
    if (error_) std::rethrow_exception(error_);
    return parsed;
  }

  // The same bytes for equal messages.
  void WriteFrom(const google::protobuf::MessageLite& message) {
    {
      google::protobuf::io::CopyingOutputStreamAdaptor stream(this,
                                                              kBlockBytes);
      google::protobuf::io::CodedOutputStream coded(&stream);
      coded.SetSerializationDeterministic(true);
      message.ByteSizeLong();
      message.SerializeWithCachedSizes(&coded);
    }
    if (error_) std::rethrow_exception(error_);
  }

 private:
  static constexpr int kBlockBytes = 1 << 18;

  int Read(void* buffer, int size) override {
    try {
      const py::bytes block = file_.attr("read")(size);
      return static_cast<int>(
          std::string_view(block).copy(static_cast<char*>(buffer), size));
    } catch (...) {
      error_ = std::current_exception();
      return -1;
    }
  }

  bool Write(const void* buffer, int size) override {
    try {
      file_.attr("write")(py::bytes(static_cast<const char*>(buffer), size));
      return true;
    } catch (...) {
      error_ = std::current_exception();
      return false;
    }
  }

  py::object file_;
  std::exception_ptr error_;
};

}  // namespace tf_plugin::python
