// The plugin's one op. It runs a block of pure nodes, or gives their last
// results if it has the same inputs as then.
#pragma once

#include "cc/graph/calls.h"

namespace tf_plugin {

inline constexpr const char* kCachedOp = "_TfPluginCached";

// `shapes` has one for each result. With `copies`, consumers get buffers of
// their own, which works on a CPU only. Registers the op, the first time.
NodeDef CachedNode(std::string_view name, const FunctionDef& block,
                   const std::vector<TensorShapeProto>& shapes, bool copies);

}  // namespace tf_plugin
