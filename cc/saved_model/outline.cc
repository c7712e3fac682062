#include "cc/saved_model/outline.h"

#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "cc/graph/function_source.h"
#include "cc/graph/function_utils.h"
#include "cc/saved_model/calls.h"
#include "cc/saved_model/cones.h"
#include "cc/signature/repeats.h"

namespace tf_plugin {
namespace {

constexpr size_t kMostBlocks = 256;
// What Python's loader spends on a function and on a call, in plain nodes.
constexpr int kCostOfFunction = 12;
constexpr int kCostOfCall = 3;

struct Outlined {
  FunctionDef function;
  std::vector<NodeDef> calls;  // One for each copy.
};

// The length of the scope that the operations of the first copy share.
size_t SharedScopeLength(const Block& block, const OutlineGraph& graph) {
  std::string_view scope =
      graph.view().node(block.at(block.size() - 1)[0]).name();
  for (const NodeId id : block.Copy(0)) {
    if (graph.IsPrivateConstant(id)) continue;
    const std::string_view name = graph.view().node(id).name();
    scope = scope.substr(
        0, std::mismatch(scope.begin(), scope.end(), name.begin(), name.end())
                   .first -
               scope.begin());
  }
  return scope.rfind('/') + 1;
}

// Builds the function from the first copy, and proves each other copy the same:
// their labels are equal, and here every edge is compared.
class Builder {
 public:
  Builder(const Cone& cone, const OutlineGraph& graph)
      : cone_(cone),
        block_(cone.block),
        graph_(graph),
        view_(graph.view()),
        scope_length_(SharedScopeLength(block_, graph)),
        inputs_(block_.copies) {
    for (int place = 0; place < static_cast<int>(block_.nodes.size()); ++place)
      places_[block_.nodes[place]] = place;
  }

  absl::StatusOr<std::optional<Outlined>> Build(
      absl::flat_hash_set<std::string>& function_names) && {
    for (int position = 0; position < block_.size(); ++position) {
      if (!AddPosition(position)) return std::nullopt;
    }
    const absl::Span<const NodeId> roots = block_.at(block_.size() - 1);
    const OutlineGraph::Tensor output =
        graph_.TensorAt({roots[0], cone_.output_slot});
    TFP_ASSIGN_OR_RETURN(
        const std::string result,
        ReferenceToOutput(*function_.node_def().rbegin(),
                          *view_.node(roots[0]).op->def, cone_.output_slot));
    function_utils::AddOutputWithUniqueName("block_output", result, output.type,
                                            &function_);
    NameNewFunction("shared_block", function_names, function_);

    Outlined outlined;
    for (int copy = 0; copy < block_.copies; ++copy) {
      NodeDef& call = outlined.calls.emplace_back(
          CallOf(function_, view_.node(roots[copy]).def->name()));
      for (std::string& input : inputs_[copy]) call.add_input(std::move(input));
      RecordShape(output.shape, call);
    }
    outlined.function = std::move(function_);
    return outlined;
  }

 private:
  static constexpr int kOutside = -1;

  bool AddPosition(int position) {
    const NodeId lead = block_.at(position)[0];
    const NodeDef& original = *view_.node(lead).def;
    const auto [name, is_new] = name_of_.try_emplace(&original);
    if (!is_new) return true;  // A constant that another consumer brought.
    const bool is_constant = graph_.IsPrivateConstant(lead);
    const std::string_view local = std::string_view(original.name())
                                       .substr(is_constant ? 0 : scope_length_);
    name->second = names_.Claim(is_constant || local.empty() ||
                                        !absl::ascii_isalnum(local[0])
                                    ? std::string_view(original.op())
                                    : local);
    NodeDef node = original;
    node.set_name(name->second);
    node.clear_experimental_debug_info();  // It would hold for one copy only.
    for (int port = 0; port < node.input_size(); ++port) {
      std::vector<Port> sources;
      for (const NodeId id : block_.at(position))
        sources.push_back(view_.inputs(id)[port]);
      const int from = PositionOf(sources[0].node, 0);
      for (int copy = 1; copy < block_.copies; ++copy) {
        if (PositionOf(sources[copy].node, copy) != from ||
            (from != kOutside && sources[copy].slot != sources[0].slot))
          return false;
      }
      if (from == kOutside) {
        node.set_input(port, Argument(position, port, sources[0]));
      } else {
        const std::string& input = original.input(port);
        node.set_input(port, name_of_.at(view_.node(sources[0].node).def) +
                                 input.substr(input.find(':')));
      }
    }
    *function_.add_node_def() = std::move(node);
    return true;
  }

  int PositionOf(NodeId id, int copy) const {
    const auto place = places_.find(id);
    return place != places_.end() && place->second % block_.copies == copy
               ? place->second / block_.copies
               : kOutside;
  }

  // Two inputs are one argument if they are one tensor in every copy.
  std::string Argument(int position, int port, Port first_source) {
    std::vector<std::string_view> tensors;
    for (const NodeId id : block_.at(position))
      tensors.push_back(view_.node(id).def->input(port));
    const auto [name, is_new] = arguments_.try_emplace(tensors);
    if (!is_new) return name->second;
    name->second = names_.Claim(absl::StrCat("input_", arguments_.size() - 1));
    const OutlineGraph::Tensor tensor = graph_.TensorAt(first_source);
    OpDef::ArgDef& arg = *function_.mutable_signature()->add_input_arg();
    arg.set_name(name->second);
    arg.set_type(tensor.type);
    *(*function_.mutable_attr())["_input_shapes"].mutable_list()->add_shape() =
        *tensor.shape;
    for (int copy = 0; copy < block_.copies; ++copy)
      inputs_[copy].emplace_back(tensors[copy]);
    return name->second;
  }

  const Cone& cone_;
  const Block& block_;
  const OutlineGraph& graph_;
  const GraphView& view_;
  const size_t scope_length_;
  absl::flat_hash_map<NodeId, int> places_;
  absl::flat_hash_map<const NodeDef*, std::string> name_of_;
  absl::flat_hash_map<std::vector<std::string_view>, std::string> arguments_;
  std::vector<std::vector<std::string>> inputs_;  // By copy.
  function_utils::UniqueNames names_;
  FunctionDef function_;
};

// Collects the edits to the hosts, which the graph reads until all are known.
class Outliner {
 public:
  Outliner(Job& job, const OutlineGraph& graph)
      : job_(job),
        graph_(graph),
        function_names_(FunctionNames(job.model.graph_def())) {
    for (NodeId id = 0; id < graph.view().size(); ++id) {
      uses_left_[graph.view().node(id).def] +=
          static_cast<int>(graph.blocks().uses(id).size());
    }
  }

  absl::Status TakeIfItPays(const Cone& cone) {
    const std::vector<const NodeDef*> removed = NodesRemovedBy(cone.block);
    TFP_ASSIGN_OR_RETURN(std::optional<Outlined> outlined,
                         Builder(cone, graph_).Build(function_names_));
    if (!outlined || !Pays(removed, *outlined)) return absl::OkStatus();

    for (const NodeId id : cone.block.nodes)
      --uses_left_[graph_.view().node(id).def];
    removed_.insert(removed.begin(), removed.end());
    for (int copy = 0; copy < cone.block.copies; ++copy) {
      const NodeId id = cone.block.at(cone.block.size() - 1)[copy];
      const Node& root = graph_.view().node(id);
      TFP_ASSIGN_OR_RETURN(
          const std::string output,
          ReferenceToOutput(*root.def, *root.op->def, cone.output_slot));
      outputs_[graph_.host_of(id)][output] = OutputOfCall(root.name(), 0);
      removed_.erase(root.def);
      calls_[root.def] = std::move(outlined->calls[copy]);
    }
    new_functions_.push_back(std::move(outlined->function));
    job_.changes.outlined_blocks += cone.block.copies;
    return absl::OkStatus();
  }

  void Apply(StoredLibrary& functions) && {
    for (const auto& [host, outputs] : outputs_) {
      FunctionDef& function = functions.mutable_function(host);
      for (NodeDef& node : *function.mutable_node_def()) {
        const auto call = calls_.find(&node);
        if (call != calls_.end()) node = std::move(call->second);
      }
      EraseIf(*function.mutable_node_def(),
              [&](const NodeDef& node) { return removed_.contains(&node); });
      function_utils::ReplaceReferences(outputs, &function);
    }
    for (FunctionDef& function : new_functions_) {
      *job_.model.mutable_graph_def()->mutable_library()->add_function() =
          std::move(function);
    }
  }

 private:
  // A constant goes only with its last consumer.
  std::vector<const NodeDef*> NodesRemovedBy(const Block& block) const {
    std::vector<const NodeDef*> removed;
    absl::flat_hash_map<const NodeDef*, int> uses;
    for (const NodeId id : block.nodes) {
      const NodeDef* def = graph_.view().node(id).def;
      if (!graph_.IsPrivateConstant(id) || ++uses[def] == uses_left_.at(def))
        removed.push_back(def);
    }
    return removed;
  }

  static bool Pays(const std::vector<const NodeDef*>& removed,
                   const Outlined& outlined) {
    const FunctionDef& function = outlined.function;
    size_t bytes_before = 0;
    for (const NodeDef* node : removed) bytes_before += node->ByteSizeLong();
    size_t bytes_after = function.ByteSizeLong();
    for (const NodeDef& call : outlined.calls)
      bytes_after += call.ByteSizeLong();
    const size_t nodes_after =
        function.node_def_size() + function.signature().input_arg_size() +
        kCostOfFunction + kCostOfCall * outlined.calls.size();
    return bytes_after < bytes_before && nodes_after < removed.size();
  }

  Job& job_;
  const OutlineGraph& graph_;
  absl::flat_hash_set<std::string> function_names_;
  absl::flat_hash_map<const NodeDef*, int>
      uses_left_;  // Matters for constants.
  absl::flat_hash_set<const NodeDef*> removed_;
  absl::flat_hash_map<const NodeDef*, NodeDef>
      calls_;  // By the root that each replaces.
  std::map<FunctionId, Renames> outputs_;
  std::vector<FunctionDef> new_functions_;
};

}  // namespace

absl::Status Outline(Job& job) {
  TFP_ASSIGN_OR_RETURN(const auto functions, StoredLibrary::Of(job));
  TFP_ASSIGN_OR_RETURN(const auto graph, OutlineGraph::Of(job, *functions));
  const absl::StatusOr<Repeats> repeats =
      FindRepeatedBlocks(graph->blocks(), kMostBlocks);
  if (absl::IsResourceExhausted(repeats.status()))
    return absl::OkStatus();  // Not proved equal.
  TFP_RETURN_IF_ERROR(repeats.status());
  Outliner outliner(job, *graph);
  for (const Block& block : repeats->blocks) {
    for (const Cone& cone : CutIntoCones(block, *graph))
      TFP_RETURN_IF_ERROR(outliner.TakeIfItPays(cone));
  }
  std::move(outliner).Apply(*functions);
  return absl::OkStatus();
}

}  // namespace tf_plugin
