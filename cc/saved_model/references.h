// Every place in which a MetaGraph names a function or a node.
#pragma once

#include "absl/functional/function_ref.h"
#include "cc/graph/graph_def_source.h"
#include "cc/graph/renaming.h"
#include "tensorflow/core/protobuf/meta_graph.pb.h"

namespace tf_plugin {

using ::tensorflow::MetaGraphDef;

// The nodes that loaders feed or fetch. Those that must keep their op too, such
// as the object graph's constants, count as fed.
Interface InterfaceOf(const MetaGraphDef& model);

// Drops the functions that nothing can reach.
absl::Status DropUnreachableFunctions(MetaGraphDef& model);

// Erases the items that `unwanted` picks, and keeps the order of the rest.
template <typename Items, typename Predicate>
void EraseIf(Items& items, Predicate unwanted) {
  int kept = 0;
  for (int i = 0; i < items.size(); ++i) {
    if (!unwanted(items.Get(i))) items.SwapElements(kept++, i);
  }
  items.DeleteSubrange(kept, items.size() - kept);
}

}  // namespace tf_plugin
