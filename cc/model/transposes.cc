#include "cc/model/transposes.h"

#include <algorithm>

#include "absl/hash/hash.h"
#include "tensorflow/core/framework/types.h"

namespace tf_plugin {
namespace {

class Matrix {
 public:
  // Nothing unless it is a matrix whose elements lie side by side.
  static std::optional<Matrix> Of(const TensorProto& tensor) {
    const auto& shape = tensor.tensor_shape();
    const int width = tensorflow::DataTypeSize(tensor.dtype());
    if (shape.dim_size() != 2 || width == 0 ||
        tensorflow::DataTypeIsQuantized(tensor.dtype()))
      return std::nullopt;
    const Matrix matrix(tensor, width);
    const auto bytes = static_cast<int64_t>(matrix.bits_.size());
    if (matrix.rows_ <= 0 || matrix.columns_ <= 0 || matrix.rows_ > bytes ||
        matrix.columns_ > bytes ||
        matrix.rows_ * matrix.columns_ * width != bytes)
      return std::nullopt;
    return matrix;
  }

  // The same as its transpose's.
  std::tuple<DataType, int64_t, int64_t, size_t> Key() const {
    constexpr int64_t kMostSamples = 64;
    const int64_t side = std::min(rows_, columns_);
    size_t hash = 0;
    for (int64_t i = 0; i < side; i += side / kMostSamples + 1)
      hash = absl::HashOf(hash, At(i, i));
    return {type_, side, std::max(rows_, columns_), hash};
  }

  bool IsTransposeOf(const Matrix& other) const {
    if (rows_ != other.columns_) return false;
    for (int64_t row = 0; row < rows_; ++row) {
      for (int64_t column = 0; column < columns_; ++column) {
        if (At(row, column) != other.At(column, row)) return false;
      }
    }
    return true;
  }

 private:
  Matrix(const TensorProto& tensor, int width)
      : type_(tensor.dtype()),
        rows_(tensor.tensor_shape().dim(0).size()),
        columns_(tensor.tensor_shape().dim(1).size()),
        width_(width),
        bits_(tensor.tensor_content()) {}

  std::string_view At(int64_t row, int64_t column) const {
    return bits_.substr(((row * columns_) + column) * width_, width_);
  }

  DataType type_;
  int64_t rows_;
  int64_t columns_;
  int width_;
  std::string_view bits_;
};

}  // namespace

std::map<int, int> FindTransposes(const std::vector<int>& references,
                                  const ConstantStore& constants) {
  // Matrices with one diagonal could otherwise be compared pair by pair.
  constexpr size_t kMostAlike = 64;
  std::map<std::tuple<DataType, int64_t, int64_t, size_t>,
           std::vector<std::pair<int, Matrix>>>
      alike;
  std::map<int, int> originals;
  for (const int reference : references) {
    const auto matrix = Matrix::Of(constants.tensor(reference));
    if (!matrix) continue;
    auto& earlier = alike[matrix->Key()];
    const auto found = std::find_if(
        earlier.begin(), earlier.end(),
        [&](const auto& each) { return matrix->IsTransposeOf(each.second); });
    if (found != earlier.end()) {
      originals[reference] = found->first;
    } else if (earlier.size() < kMostAlike) {
      earlier.emplace_back(reference, *matrix);
    }
  }
  return originals;
}

}  // namespace tf_plugin
