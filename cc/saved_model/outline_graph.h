// The bodies of a model side by side in one graph, so that the search for
// repeats reaches across functions. It labels only the nodes that may move into
// a new function: pure ones that take and give plain tensors.
#pragma once

#include "cc/graph/types.h"
#include "cc/saved_model/stored_library.h"
#include "cc/signature/block_graph.h"

namespace tf_plugin {

class OutlineGraph {
 public:
  struct Tensor {
    DataType type = tensorflow::DT_INVALID;
    const tensorflow::TensorShapeProto* shape = nullptr;
  };

  static absl::StatusOr<std::unique_ptr<OutlineGraph>> Of(
      const Job& job, StoredLibrary& functions);

  const BlockGraph& blocks() const { return *blocks_; }
  const GraphView& view() const { return view_; }
  FunctionId host_of(NodeId id) const { return places_[id].host; }
  // Of an input or output of a node that may move.
  Tensor TensorAt(Port port) const;

  // A value merge leaves one small constant for many consumers. Here each of
  // them has its own again, which a block can take along.
  bool IsPrivateConstant(NodeId id) const {
    return places_[id].is_private_constant;
  }

 private:
  struct Place {
    FunctionId host = kNoFunction;
    bool may_move = false;
    bool is_private_constant = false;
    const tensorflow::TensorShapeProto* argument_shape = nullptr;
  };

  OutlineGraph() = default;

  absl::Status AddHost(FunctionId host, const Job& job,
                       StoredLibrary& functions, ViewBuilder& builder);
  bool AppendLabel(NodeId id, const LabelWriter& writer,
                   std::string& label) const;

  std::deque<GraphView> hosts_;  // They own the nodes of arguments and results.
  std::vector<Place> places_;
  GraphView view_;
  std::unique_ptr<BlockGraph> blocks_;
};

}  // namespace tf_plugin
