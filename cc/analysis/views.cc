#include "cc/analysis/views.h"

#include <algorithm>

#include "cc/ir/types.h"
#include "tensorflow/core/framework/types.h"

namespace tf_plugin {

bool IsView(NodeId id, const Shapes& shapes) {
  constexpr int kAlignment = 64;
  const Node& node = shapes.view().node(id);
  if (node.is(Is::kJoining)) return node.data_count == 1;
  if (!node.is(Is::kSelecting) || node.is(Is::kLookup) || node.data_count == 0)
    return false;
  const Port part{id, 0};
  const Port whole = shapes.view().inputs(id)[0];
  if (!shapes.IsKnown(part) || !shapes.IsKnown(whole)) return false;
  if (shapes.ElementsOf(part) == shapes.ElementsOf(whole)) return true;
  const Dims& taken = shapes.DimsOf(part);
  const Dims& given = shapes.DimsOf(whole);
  if (taken.size() != given.size() ||
      !std::equal(taken.begin() + 1, taken.end(), given.begin() + 1))
    return false;
  const int64_t rows =
      std::max<int64_t>(1, shapes.ShapeOf(whole)->dim(0).size());
  const int size = tensorflow::DataTypeSize(TypeAttr(*node.def));
  return shapes.ElementsOf(whole) / rows * size % kAlignment == 0;
}

}  // namespace tf_plugin
