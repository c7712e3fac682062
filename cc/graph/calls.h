// The nodes that passes add, and the shapes that a stored graph has on record.
#pragma once

#include "cc/graph/base.h"

namespace tf_plugin {

using ::tensorflow::TensorShapeProto;

// A node whose one attr is `T`, such as an Identity.
NodeDef TypedNode(std::string_view op, std::string_view name, DataType type);

NodeDef NoOp(std::string_view name);
NodeDef Zero(std::string_view name, DataType type);  // A scalar Const.
NodeDef CallOf(const FunctionDef& callee, std::string name);

// The shape recorded for one output of a node, or null.
const TensorShapeProto* RecordedShape(const NodeDef& node, int slot);
// For the node's next output. Ignores null.
void RecordShape(const TensorShapeProto* shape, NodeDef& node);

// The shape that a function was traced for, or null.
const TensorShapeProto* ShapeOfArgument(const FunctionDef& function, int index);

}  // namespace tf_plugin
