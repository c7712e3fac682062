#include "cc/signature/signature.h"

#include "tsl/platform/hash.h"

namespace tf_plugin {
namespace {

std::string Print(const GraphView& view, const CanonicalForm& form) {
  const int size = static_cast<int>(form.nodes.size());
  std::string text;
  for (int rank = 0; rank < size; ++rank) {
    absl::StrAppend(&text, rank == 0 ? "" : ",", rank, ":",
                    OpName(view.node(form.nodes[rank])));
    for (const auto& link : form.links_of(rank)) {
      if (link.port < kControlSlot) continue;
      const bool outside = link.rank >= size;
      absl::StrAppend(&text, "[i", link.port, ":o", link.slot,
                      outside ? ":x" : ":",
                      outside ? link.rank - size : link.rank, "]");
    }
  }
  return text;
}

}  // namespace

std::string_view OpName(const Node& node) {
  return node.op->is_function ? std::string_view("Call") : node.def->op();
}

bool InputOrderIsMeaningless(const Node& node) {
  return IsCommutative(*node.def, *node.op) || node.def->op() == "AddN" ||
         node.def->op() == "AccumulateNV2";
}

absl::StatusOr<Signature> SignatureOf(const Selection& selection,
                                      const SignatureOptions& options) {
  TFP_ASSIGN_OR_RETURN(const std::unique_ptr<IndexedSelection> subject,
                       IndexedSelection::Of(selection));
  const GraphView& view = subject->view();
  const auto append_label = [&](NodeId id, std::string& out) {
    // The op comes first, so that ranks follow the alphabet.
    out += OpName(view.node(id));
    out += '\0';
    if (!options.ops_only) subject->AppendLabel(id, /*free_names=*/false, out);
  };
  TFP_ASSIGN_OR_RETURN(
      CanonicalForm form,
      Canonicalize(view, subject->nodes(), append_label,
                   InputOrderIsMeaningless, !options.ops_only));
  Signature signature;
  signature.text = Print(view, form);
  signature.form = std::move(form.bytes);
  if (!options.ops_only) subject->AppendContext(signature.form);
  signature.hash = options.hash != nullptr ? options.hash(signature.form)
                                           : tsl::Hash64(signature.form);
  signature.nodes.reserve(form.nodes.size());
  for (const NodeId id : form.nodes) {
    const Node& node = view.node(id);
    const bool is_result =
        node.role() == Role::kResult && !selection.function.empty();
    signature.nodes.push_back(
        absl::StrCat(node.name(), is_result ? ":return" : ""));
  }
  return signature;
}

}  // namespace tf_plugin
