#include "cc/signature/equality.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_join.h"
#include "cc/signature/ancestry.h"
#include "cc/signature/signature.h"
#include "tensorflow/core/framework/attr_value_util.h"
#include "tsl/platform/hash.h"

namespace tf_plugin {
namespace {

absl::StatusOr<std::string> FormOf(const IndexedSelection& subject) {
  const auto append_label = [&](NodeId id, std::string& out) {
    subject.AppendLabel(id, /*free_names=*/true, out);
  };

  TFP_ASSIGN_OR_RETURN(CanonicalForm form,
                       Canonicalize(subject.view(), subject.nodes(),
                                    append_label, OperandsCommute));
  subject.AppendContext(form.bytes);
  return std::move(form.bytes);
}

std::string Versus(std::string_view what, std::string_view a,
                   std::string_view b) {
  return absl::StrCat(what, " is ", a, " in the first and ", b,
                      " in the second");
}

// One of the two things being compared.
struct Side {
  explicit Side(const IndexedSelection& of)
      : subject(of), view(of.view()), labels(view.size()) {
    for (NodeId id = 0; id < view.size(); ++id)
      subject.AppendLabel(id, true, labels[id]);
    ancestry =
        HashAncestry(view, [&](NodeId id) { return tsl::Hash64(labels[id]); });
  }

  // The nodes, in order, whose ancestry is rarer in `other`.
  std::vector<NodeId> Surplus(const Side& other) const {
    absl::flat_hash_map<uint64_t, int> left;
    for (const uint64_t hash : other.ancestry) ++left[hash];
    std::vector<NodeId> surplus;
    for (const NodeId id : view.order()) {
      if (--left[ancestry[id]] < 0) surplus.push_back(id);
    }
    return surplus;
  }

  std::multiset<uint64_t> Producers(NodeId id) const {
    std::multiset<uint64_t> producers;
    for (const Port input : view.inputs(id))
      producers.insert(ancestry[input.node]);
    return producers;
  }

  std::string Inputs(NodeId id) const {
    const auto print = [&](std::string* out, Port input) {
      absl::StrAppend(out, input.is_control() ? "^" : "",
                      view.node(input.node).name());
      if (input.slot > 0) absl::StrAppend(out, ":", input.slot);
    };
    return absl::StrCat("(", absl::StrJoin(view.inputs(id), ", ", print), ")");
  }

  std::string Name(NodeId id) const {
    return absl::StrCat("'", view.node(id).name(), "' (", OpName(view.node(id)),
                        ")");
  }

  const IndexedSelection& subject;
  const GraphView& view;
  std::vector<std::string> labels;
  std::vector<uint64_t> ancestry;
};

// Where the description goes on, if it lies in the functions that nodes call.
using Callees = std::optional<std::pair<std::string, std::string>>;

std::string DescribeAttrs(const Side& a, const Node& x, const Side& b,
                          const Node& y, Callees& callees) {
  std::set<std::string> names;
  for (const Node* node : {&x, &y}) {
    for (const auto& attr : node->def->attr()) names.insert(attr.first);
  }
  for (const std::string& name : names) {
    const auto find = [&](const Node& node) {
      const AttrValue* value =
          node.op->def == nullptr
              ? FindAttr(node.def->attr(), name)
              : FindAttrOrDefault(*node.def, *node.op->def, name);
      return value == nullptr ? &AttrValue::default_instance() : value;
    };
    const AttrValue& first = *find(x);
    const AttrValue& second = *find(y);
    std::string first_bytes;
    std::string second_bytes;
    a.subject.writer().AppendValue(first, first_bytes);
    b.subject.writer().AppendValue(second, second_bytes);
    if (first_bytes == second_bytes || a.subject.writer().IgnoresOnNode(name) ||
        name == "frame_name") {
      continue;
    }
    if (first.has_func() && second.has_func())
      callees = {first.func().name(), second.func().name()};
    const auto print = [](const AttrValue& value) {
      return value.value_case() == AttrValue::VALUE_NOT_SET
                 ? "absent"
                 : SummarizeAttrValue(value);
    };
    return Versus(absl::StrCat("attr '", name, "'"), print(first),
                  print(second));
  }
  return "";
}

std::string DescribeNodes(const Side& a, NodeId i, const Side& b, NodeId j,
                          Callees& callees) {
  const Node& x = a.view.node(i);
  const Node& y = b.view.node(j);
  if (OpName(x) != OpName(y)) return Versus("the op", OpName(x), OpName(y));
  if (a.labels[i] == b.labels[j])
    return Versus("the input list", a.Inputs(i), b.Inputs(j));
  if (x.device != y.device) {
    return Versus("the device", absl::StrCat("'", x.device, "'"),
                  absl::StrCat("'", y.device, "'"));
  }
  std::string attrs = DescribeAttrs(a, x, b, y, callees);
  if (!attrs.empty()) return attrs;
  if (x.pin != y.pin) return "only one is a control output";
  if (x.op->is_function) {
    callees = {x.def->op(), y.def->op()};
    return "the functions that they call differ";
  }
  if (x.def->experimental_type().SerializeAsString() !=
      y.def->experimental_type().SerializeAsString()) {
    return "their full types differ";
  }
  return "their names differ, and they are known outside by name";
}

std::string Describe(const IndexedSelection& first,
                     const IndexedSelection& second, Callees& callees) {
  const Side a(first);
  const Side b(second);
  const std::vector<NodeId> only_a = a.Surplus(b);
  const std::vector<NodeId> only_b = b.Surplus(a);
  if (only_a.empty() && only_b.empty()) {
    std::string header_a;
    std::string header_b;
    if (first.function() != nullptr) {
      first.writer().AppendFunctionHeader(*first.function(), header_a);
      second.writer().AppendFunctionHeader(*second.function(), header_b);
    }
    return header_a != header_b ? "the functions differ in their attrs or in "
                                  "those of their arguments"
                                : "they have the same nodes, but share, "
                                  "colocate or loop over them differently";
  }
  if (only_b.empty())
    return absl::StrCat("only the first has node ", a.Name(only_a[0]));
  if (only_a.empty())
    return absl::StrCat("only the second has node ", b.Name(only_b[0]));
  // Its counterpart is most likely the node with the same inputs, op or name.
  const NodeId i = only_a[0];
  const std::multiset<uint64_t> producers = a.Producers(i);
  const auto likeness = [&](NodeId j) {
    return 4 * (b.Producers(j) == producers) +
           2 * (OpName(b.view.node(j)) == OpName(a.view.node(i))) +
           (b.view.node(j).name() == a.view.node(i).name());
  };
  const NodeId j = *std::max_element(
      only_b.begin(), only_b.end(),
      [&](NodeId x, NodeId y) { return likeness(x) < likeness(y); });
  return absl::StrCat("at nodes ", a.Name(i), " and ", b.Name(j), ", ",
                      DescribeNodes(a, i, b, j, callees));
}

}  // namespace

absl::StatusOr<std::optional<std::string>> FirstDifference(const Selection& a,
                                                           const Selection& b) {
  if (a.function.empty() != b.function.empty())
    return "one is a graph and the other a function";
  TFP_ASSIGN_OR_RETURN(std::unique_ptr<IndexedSelection> first,
                       IndexedSelection::Of(a));
  TFP_ASSIGN_OR_RETURN(std::unique_ptr<IndexedSelection> second,
                       IndexedSelection::Of(b));
  TFP_ASSIGN_OR_RETURN(const std::string first_form, FormOf(*first));
  TFP_ASSIGN_OR_RETURN(const std::string second_form, FormOf(*second));
  if (first_form == second_form) return std::nullopt;

  constexpr int kDeepest = 16;  // Each level indexes its callees anew.
  std::string description;
  for (int depth = 0; depth < kDeepest; ++depth) {
    Callees callees;
    description += Describe(*first, *second, callees);
    if (!callees) break;
    auto inner_first =
        IndexedSelection::Of({a.graph, callees->first, std::nullopt});
    auto inner_second =
        IndexedSelection::Of({b.graph, callees->second, std::nullopt});
    // A function with no body has only its name to differ in.
    if (!inner_first.ok() || !inner_second.ok() || callees->first.empty() ||
        callees->second.empty() || depth + 1 == kDeepest) {
      break;
    }
    first = *std::move(inner_first);
    second = *std::move(inner_second);
    description += "; inside those functions, ";
  }
  return description;
}

bool SameValue(const AttrValue& a, const AttrValue& b) {
  TensorPool pool;
  const LabelWriter writer({true, nullptr, &pool});
  std::string first;
  std::string second;
  writer.AppendValue(a, first);
  writer.AppendValue(b, second);
  return first == second;
}

}  // namespace tf_plugin
