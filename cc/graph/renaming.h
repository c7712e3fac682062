// Changes the names of a graph's functions, wherever they stand.
#pragma once

#include "cc/graph/library.h"

namespace tf_plugin {

using Renames = absl::flat_hash_map<std::string, std::string>;

// The nodes of the main graph, then those of each function.
void ForEachNode(GraphDef& graph, absl::FunctionRef<void(NodeDef&)> visit);
void ForEachNode(const GraphDef& graph,
                 absl::FunctionRef<void(const NodeDef&)> visit);

// The same bytes for equal messages.
std::string Serialized(const google::protobuf::MessageLite& message);

// Lets `rename` change each function name in `attrs`, nested ones too.
void RenameFunctionsIn(AttrMap& attrs,
                       absl::FunctionRef<void(std::string&)> rename);

// Points all that calls or names a key at its value, which has the same
// arguments and results but for their names. A value is never a key.
void RedirectCalls(const Renames& renames, GraphDef& graph);

// TensorFlow refuses to import two bodies under one name, so a graph and its
// rewrite could not be in one process. This gives a new name to each function
// that `is_changed`, and to those that name one. A function that a node names
// in a string keeps its name.
absl::StatusOr<Renames> RenameChangedFunctions(
    absl::FunctionRef<bool(const FunctionDef&)> is_changed, GraphDef& graph);

}  // namespace tf_plugin
