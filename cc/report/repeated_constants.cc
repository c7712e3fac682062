#include "cc/report/repeated_constants.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "cc/analysis/cost.h"
#include "cc/signature/labels.h"

namespace tf_plugin {

void AddRepeatedConstants(const GraphDef& graph, Report& report) {
  // A smaller constant takes no more room than a reference to it would.
  constexpr int64_t kLeastBytes = 256;
  TensorPool pool;
  const LabelWriter writer({true, nullptr, &pool});
  absl::flat_hash_map<std::string, size_t> index_of_label;
  std::vector<RepeatedConstant>& found = report.constants;
  const auto add = [&](const std::string& function, const NodeDef& node) {
    const AttrValue* value =
        node.op() == "Const" ? FindAttr(node.attr(), "value") : nullptr;
    const auto bytes =
        static_cast<int64_t>(value == nullptr ? 0 : value->ByteSizeLong());
    if (bytes < kLeastBytes) return;
    std::string label;
    writer.AppendValue(*value, label);
    const auto [entry, is_new] =
        index_of_label.emplace(std::move(label), found.size());
    if (is_new) {
      RepeatedConstant& constant = found.emplace_back();
      const std::string_view dtype = DataType_Name(value->tensor().dtype());
      constant.dtype = absl::AsciiStrToLower(absl::StripPrefix(dtype, "DT_"));
      for (const auto& dim : value->tensor().tensor_shape().dim())
        constant.shape.push_back(dim.size());
      constant.bytes = bytes;
    } else {
      found[entry->second].saved_bytes += bytes;
    }
    found[entry->second].places.emplace_back(function, node.name());
  };
  for (const NodeDef& node : graph.node()) add("", node);
  for (const FunctionDef& function : graph.library().function()) {
    if (IsCheckpointCode(function)) continue;
    for (const NodeDef& node : function.node_def())
      add(function.signature().name(), node);
  }
  found.erase(std::remove_if(found.begin(), found.end(),
                             [](const auto& constant) {
                               return constant.saved_bytes == 0;
                             }),
              found.end());
  std::stable_sort(found.begin(), found.end(),
                   [](const auto& a, const auto& b) {
                     return a.saved_bytes > b.saved_bytes;
                   });
}

}  // namespace tf_plugin
