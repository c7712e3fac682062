#include "cc/saved_model/share_constants.h"

#include <map>

#include "cc/graph/function_utils.h"
#include "cc/saved_model/calls.h"
#include "cc/saved_model/stored_library.h"

namespace tf_plugin {
namespace {

// What a new function costs to load, in bytes of constants.
constexpr int64_t kLeastSavedBytes = 4096;

// The object graph's constants must stay Const nodes, so no value merge takes
// them. Here equal ones get one node, and the others are left for that merge.
void ShareCapturedConstants(Job& job) {
  if (!job.model.has_object_graph_def()) return;
  absl::flat_hash_map<std::string_view, int> tickets;
  for (const NodeDef& node : job.model.graph_def().node()) {
    if (node.input_size() == 0 && node.device().empty() && IsOrdinary(node) &&
        !job.options.Excludes(node.name())) {
      tickets[node.name()] = ConstantStore::TicketOf(node);
    }
  }
  absl::flat_hash_map<int, std::string_view> first_with_ticket;
  absl::flat_hash_map<std::string_view, std::string_view> replaced;
  for (auto& object : *job.model.mutable_object_graph_def()->mutable_nodes()) {
    const auto node = tickets.find(object.constant().operation());
    if (node == tickets.end() || node->second == ConstantStore::kNoTicket)
      continue;
    const std::string_view first =
        first_with_ticket.emplace(node->second, node->first).first->second;
    if (first == node->first) continue;
    replaced[node->first] = first;
    object.mutable_constant()->set_operation(std::string(first));
  }
  const Interface interface = job.MainInterface();
  absl::flat_hash_set<std::string_view> named;
  for (const auto* names : {&interface.feeds, &interface.outputs}) {
    for (const std::string_view name : *names)
      named.insert(name.substr(0, name.find(':')));
  }
  for (NodeDef& node : *job.model.mutable_graph_def()->mutable_node()) {
    const auto first = replaced.find(node.name());
    if (first == replaced.end() || named.contains(node.name())) continue;
    const DataType type = node.attr().at("value").tensor().dtype();
    node.set_op("Identity");
    node.add_input(std::string(first->second));
    node.mutable_attr()->erase("value");
    node.mutable_attr()->erase("dtype");
    (*node.mutable_attr())["T"].set_type(type);
    ++job.changes.shared_constants;
  }
}

bool IsRecognisedWhole(const FunctionDef& function) {
  return function.attr().contains("_implements") ||
         function.attr().contains(kApiImplements);
}

// Whether the function does nothing but return one constant.
bool IsHolder(const FunctionDef& function) {
  return function.node_def_size() == 1 &&
         function.signature().input_arg_size() == 0 &&
         function.signature().output_arg_size() == 1 &&
         function.attr().empty() && function.node_def(0).device().empty();
}

FunctionDef HolderOf(const NodeDef& constant) {
  const TensorProto& tensor = constant.attr().at("value").tensor();
  AttrValue type;
  type.set_type(tensor.dtype());
  FunctionDef function;
  function_utils::AddNode(
      "Const", "Const", {},
      {{"dtype", type}, {"value", constant.attr().at("value")}}, &function);
  function_utils::AddOutputWithUniqueName("value", "Const:output:0",
                                          tensor.dtype(), &function);
  return function;
}

struct Copies {
  std::vector<NodeDef*> nodes;
  const FunctionDef* holder = nullptr;
};

}  // namespace

absl::Status ShareConstants(Job& job) {
  ShareCapturedConstants(job);
  if (!job.MayAddCalls()) return absl::OkStatus();
  TFP_ASSIGN_OR_RETURN(const auto functions, StoredLibrary::Of(job));
  std::map<int, Copies> by_ticket;
  for (FunctionId id = 0; id < functions->library().size(); ++id) {
    FunctionDef& function = functions->mutable_function(id);
    if (functions->IsFrozen(id) || IsRecognisedWhole(function) ||
        functions->effects().Overwrites(id))
      continue;
    for (NodeDef& node : *function.mutable_node_def()) {
      const int ticket = ConstantStore::TicketOf(node);
      if (ticket == ConstantStore::kNoTicket || !IsOrdinary(node) ||
          job.options.Excludes(node.name()))
        continue;
      Copies& copies = by_ticket[ticket];
      if (IsHolder(function) && copies.holder == nullptr) {
        copies.holder = &function;
      } else {
        copies.nodes.push_back(&node);
      }
    }
  }
  absl::flat_hash_set<std::string> names = FunctionNames(job.model.graph_def());
  for (auto& [ticket, copies] : by_ticket) {
    const int saved = static_cast<int>(copies.nodes.size()) -
                      (copies.holder == nullptr ? 1 : 0);
    if (saved == 0 ||
        saved * job.constants.BytesOf(*copies.nodes[0]) < kLeastSavedBytes)
      continue;
    if (copies.holder == nullptr) {
      FunctionDef& holder =
          *job.model.mutable_graph_def()->mutable_library()->add_function() =
              HolderOf(*copies.nodes[0]);
      NameNewFunction(
          absl::StrCat("shared_constant_", job.constants.HashOf(ticket) >> 24),
          names, holder);
      copies.holder = &holder;
    }
    for (NodeDef* node : copies.nodes) {
      // Both ops call their output "output", so references stay as they are.
      NodeDef call = CallOf(*copies.holder, node->name());
      *call.mutable_input() = node->input();
      call.set_device(node->device());
      RecordShape(&node->attr().at("value").tensor().tensor_shape(), call);
      *node = std::move(call);
    }
    job.changes.shared_constants += saved;
  }
  return absl::OkStatus();
}

}  // namespace tf_plugin
