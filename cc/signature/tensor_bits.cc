#include "cc/signature/tensor_bits.h"

#include <algorithm>
#include <limits>

#include "cc/signature/bytes.h"
#include "tsl/platform/hash.h"

namespace tf_plugin {
namespace {

template <typename Field>
std::string_view BytesOf(const Field& field) {
  if (field.empty()) return {};
  return {reinterpret_cast<const char*>(field.data()),
          field.size() * sizeof(field[0])};
}

struct TypedField {
  std::string_view bytes;
  size_t element_size;  // 0 unless the layout is that of tensor_content.
};

TypedField FieldOf(const TensorProto& tensor) {
  switch (tensor.dtype()) {
    case tensorflow::DT_BOOL:
      return {BytesOf(tensor.bool_val()), 1};
    case tensorflow::DT_FLOAT:
      return {BytesOf(tensor.float_val()), 4};
    case tensorflow::DT_DOUBLE:
      return {BytesOf(tensor.double_val()), 8};
    case tensorflow::DT_INT32:
      return {BytesOf(tensor.int_val()), 4};
    case tensorflow::DT_UINT32:
      return {BytesOf(tensor.uint32_val()), 4};
    case tensorflow::DT_INT64:
      return {BytesOf(tensor.int64_val()), 8};
    case tensorflow::DT_UINT64:
      return {BytesOf(tensor.uint64_val()), 8};
    case tensorflow::DT_COMPLEX64:
      return {BytesOf(tensor.scomplex_val()), 8};
    case tensorflow::DT_COMPLEX128:
      return {BytesOf(tensor.dcomplex_val()), 16};
    default:
      return {};
  }
}

// TensorFlow pads a short list with its last element, and an empty one with 0.
std::string_view WithoutPadding(std::string_view bytes, size_t element_size) {
  if (bytes.size() % element_size != 0) return bytes;
  size_t end = bytes.size();
  while (end > element_size &&
         bytes[end - 1] == bytes[end - 1 - element_size]) {
    --end;
  }
  bytes =
      bytes.substr(0, (end + element_size - 1) / element_size * element_size);
  const bool zero = bytes.size() == element_size &&
                    bytes.find_first_not_of('\0') == std::string_view::npos;
  return zero ? std::string_view() : bytes;
}

}  // namespace

TensorBits::TensorBits(const TensorProto& tensor) {
  const std::string_view content = tensor.tensor_content();
  const TypedField field = FieldOf(tensor);
  if (field.element_size > 0) {
    pieces_ = {WithoutPadding(content.empty() ? field.bytes : content,
                              field.element_size)};
  } else if (!content.empty()) {
    pieces_ = {content};
  } else {
    widened_ = true;
    if (tensor.dtype() == tensorflow::DT_STRING) {
      pieces_.assign(tensor.string_val().begin(), tensor.string_val().end());
    } else if (tensor.dtype() == tensorflow::DT_VARIANT ||
               tensor.dtype() == tensorflow::DT_RESOURCE) {
      serialized_ = tensor.SerializeAsString();
    } else {
      pieces_ = {BytesOf(tensor.int_val()), BytesOf(tensor.half_val()),
                 tensor.float8_val()};
    }
  }
  for (const std::string_view piece : pieces_) size_ += piece.size();
  size_ += serialized_.size();
}

void TensorBits::AppendTo(std::string& out) const {
  AppendNumber(widened_, out);
  AppendText(serialized_, out);
  AppendNumber(static_cast<int64_t>(pieces_.size()), out);
  for (const std::string_view piece : pieces_) AppendText(piece, out);
}

uint64_t TensorBits::Hash(size_t most_bytes) const {
  uint64_t hash = tsl::Hash64(serialized_.data(), serialized_.size(), size_);
  for (const std::string_view piece : pieces_) {
    const std::string_view part = piece.substr(0, most_bytes);
    hash = tsl::Hash64(part.data(), part.size(), hash);
    most_bytes -= part.size();
    if (most_bytes == 0) break;
  }
  return hash;
}

bool TensorBits::operator==(const TensorBits& other) const {
  return widened_ == other.widened_ && pieces_ == other.pieces_ &&
         serialized_ == other.serialized_;
}

int TensorPool::Intern(TensorBits bits) {
  constexpr size_t kStartBytes = 256;
  const int id = static_cast<int>(tensors_.size());
  const auto [first, is_new] =
      first_with_start_.emplace(bits.Hash(kStartBytes), id);
  if (!is_new) {
    if (tensors_[first->second] == bits) return first->second;
    std::vector<int>& others =
        others_by_hash_[bits.Hash(std::numeric_limits<size_t>::max())];
    for (const int other : others) {
      if (tensors_[other] == bits) return other;
    }
    others.push_back(id);
  }
  tensors_.push_back(std::move(bits));
  return id;
}

}  // namespace tf_plugin
