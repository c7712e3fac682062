#include "cc/saved_model/branches.h"

#include <algorithm>
#include <map>

#include "cc/saved_model/calls.h"
#include "cc/saved_model/stored_library.h"

namespace tf_plugin {

absl::Status GiveEachOpItsOwnBranches(MetaGraphDef& model) {
  TFP_ASSIGN_OR_RETURN(Library library,
                       Library::Of(model.graph_def().library()));
  auto& functions =
      *model.mutable_graph_def()->mutable_library()->mutable_function();
  absl::flat_hash_set<std::string> names = FunctionNames(model.graph_def());
  absl::flat_hash_map<std::string, const FunctionDef*> by_name;
  for (const FunctionDef& function : functions)
    by_name[function.signature().name()] = &function;
  absl::flat_hash_set<std::string> owned;
  // Copies come last, so this reaches the ops inside them.
  for (int index = 0; index < functions.size(); ++index) {
    for (NodeDef& node : *functions[index].mutable_node_def()) {
      if (!library.Op(node.op()).has_branches) continue;
      std::map<std::string, std::string>
          own_names;  // In order, which attrs are not.
      ForEachFunctionName(node.attr(), [&](std::string_view name) {
        own_names.emplace(name, name);
      });
      for (auto& [name, own_name] : own_names) {
        const FunctionDef* branch = by_name[name];
        if (branch == nullptr || !TakesDifferentiable(*branch) ||
            owned.insert(name).second)
          continue;
        FunctionDef& copy = *functions.Add() = *branch;
        NameNewFunction(absl::StrCat("branch_", functions.size()), names, copy);
        own_name = copy.signature().name();
        by_name[own_name] = &copy;
        owned.insert(own_name);
      }
      RenameFunctionsIn(*node.mutable_attr(), [&](std::string& name) {
        if (own_names.count(name) > 0) name = own_names[name];
      });
    }
  }
  return absl::OkStatus();
}

}  // namespace tf_plugin
