// Writes calls, and the functions that passes add.
#pragma once

#include "cc/graph/renaming.h"
#include "cc/graph/types.h"

namespace tf_plugin {

// The shape recorded for one output of a node, or null.
const tensorflow::TensorShapeProto* RecordedShape(const NodeDef& node,
                                                  int slot);
void RecordShape(const tensorflow::TensorShapeProto* shape, NodeDef& node);

// The shape that a function was traced for, or null.
const tensorflow::TensorShapeProto* ShapeOfArgument(const FunctionDef& function,
                                                    int index);

// A call of `callee`, with no inputs yet.
NodeDef CallOf(const FunctionDef& callee, std::string name);
std::string OutputOfCall(std::string_view call, int slot);

// Names a function after `stem` and its body, so that two models that are
// imported into one graph do not give one name to two bodies. Adds a digit
// while `taken` has the name.
void NameNewFunction(std::string_view stem,
                     absl::flat_hash_set<std::string>& taken,
                     FunctionDef& function);
absl::flat_hash_set<std::string> FunctionNames(const GraphDef& graph);

}  // namespace tf_plugin
