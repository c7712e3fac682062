// Every place in which a MetaGraph names a function or a node.
#pragma once

#include "absl/functional/function_ref.h"
#include "cc/graph/graph_def_source.h"
#include "tensorflow/core/protobuf/meta_graph.pb.h"

namespace tf_plugin {

using ::tensorflow::MetaGraphDef;
using Renames = absl::flat_hash_map<std::string, std::string>;

// The nodes of the main graph, then those of each function.
void ForEachNode(GraphDef& graph, absl::FunctionRef<void(NodeDef&)> visit);
void ForEachNode(const GraphDef& graph,
                 absl::FunctionRef<void(const NodeDef&)> visit);

// The nodes that loaders feed or fetch. Those that must keep their op too, such
// as the object graph's constants, count as fed.
Interface InterfaceOf(const MetaGraphDef& model);

// Lets `rename` change each function name in `attrs`, nested ones too.
void RenameFunctionsIn(AttrMap& attrs,
                       absl::FunctionRef<void(std::string&)> rename);

// Points all that calls or names a key at its value. A value is never a key.
void RenameFunctions(const Renames& renames, MetaGraphDef& model);

// By function: whether running the main graph can come to it.
std::vector<bool> ReachedByMainGraph(const GraphDef& graph, Library& library);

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
