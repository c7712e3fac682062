#include "cc/signature/canonical_form.h"

#include <algorithm>
#include <numeric>
#include <tuple>

#include "cc/signature/bytes.h"
#include "cc/signature/canonical_order.h"

namespace tf_plugin {
namespace {

// The first byte of a label. Nodes sort first, and so take the first ranks.
constexpr char kNodeTag = 'A';
constexpr std::string_view kOutsideTag = "B";
constexpr std::string_view kFrameTag = "C";
constexpr std::string_view kOutputTag = "D";
constexpr std::string_view kDanglingTag = "E";

// Turns nodes into vertices, with further vertices for what they refer to.
class GraphBuilder {
 public:
  GraphBuilder(const GraphView& view, absl::Span<const NodeId> nodes,
               AppendLabel append_label)
      : view_(view) {
    // A table for the whole view would make many small sets quadratic.
    if (nodes.size() * 16 >= static_cast<size_t>(view.size())) {
      dense_.assign(view.size(), -1);
    }
    std::string label;
    for (const NodeId id : nodes) {
      label.assign(1, kNodeTag);
      append_label(id, label);
      (dense_.empty() ? sparse_[id] : dense_[id]) = AddVertex(label);
    }
  }

  void AddInputs(NodeId id, bool commute) {
    const int vertex = VertexOf(id);
    int port = 0;
    for (const Port input : view_.inputs(id)) {
      AddInput(vertex, input.is_control() ? kControlSlot : port, input);
      if (!commute) ++port;
    }
    if (view_.node(id).role() == Role::kEnter) {
      const auto [frame, is_new] =
          frames_.emplace(view_.frames().frame_of(id), 0);
      if (is_new) frame->second = AddVertex(kFrameTag);
      AddArc(frame->second, 0, vertex, CanonicalForm::kFramePort);
    }
  }

  void AddColocations(NodeId id) {
    for (const Colocation& colocation : view_.colocations(id)) {
      if (colocation.target == kNoNode) {
        AddArc(AddVertex(absl::StrCat(kDanglingTag, colocation.text)), 0,
               VertexOf(id), CanonicalForm::kColocationPort);
      } else {
        AddInput(VertexOf(id), CanonicalForm::kColocationPort,
                 {colocation.target, kControlSlot});
      }
    }
  }

  // Renumbers the colours in the order of their labels, and writes the labels.
  ColoredGraph Finish(std::string& bytes) && {
    std::vector<std::pair<std::string_view, int>> sorted(labels_.begin(),
                                                         labels_.end());
    std::sort(sorted.begin(), sorted.end());
    std::vector<int> rank(sorted.size());
    AppendNumber(static_cast<int64_t>(sorted.size()), bytes);
    for (size_t i = 0; i < sorted.size(); ++i) {
      rank[sorted[i].second] = static_cast<int>(i);
      AppendText(sorted[i].first, bytes);
    }
    for (int& color : graph_.colors) color = rank[color];
    return std::move(graph_);
  }

 private:
  int VertexOf(NodeId id) const {
    if (!dense_.empty()) return dense_[id];
    const auto found = sparse_.find(id);
    return found == sparse_.end() ? -1 : found->second;
  }

  int AddVertex(std::string_view label) {
    graph_.colors.push_back(
        labels_.try_emplace(label, static_cast<int>(labels_.size()))
            .first->second);
    return static_cast<int>(graph_.colors.size()) - 1;
  }

  void AddArc(int from, int slot, int to, int port) {
    graph_.arcs.push_back({from, to,
                           uint64_t{static_cast<uint32_t>(port)} << 32 |
                               static_cast<uint32_t>(slot)});
  }

  void AddInput(int vertex, int port, Port input) {
    const int producer = VertexOf(input.node);
    const std::string_view output = view_.UnnumberedOutput(input);
    if (producer >= 0 && output.empty()) {
      AddArc(producer, input.slot, vertex, port);
      return;
    }
    const auto [tensor, is_new] = tensors_.emplace(input, 0);
    if (is_new && producer < 0) {
      tensor->second = AddVertex(kOutsideTag);
    } else if (is_new) {
      tensor->second = AddVertex(absl::StrCat(kOutputTag, output));
      AddArc(producer, 0, tensor->second, 0);
    }
    AddArc(tensor->second, input.is_control() ? kControlSlot : 0, vertex, port);
  }

  const GraphView& view_;
  ColoredGraph graph_;
  std::vector<int> dense_;
  absl::flat_hash_map<NodeId, int> sparse_;
  absl::flat_hash_map<std::string, int> labels_;
  absl::flat_hash_map<Port, int> tensors_;
  absl::flat_hash_map<FrameId, int> frames_;
};

void ListLinksByRank(const ColoredGraph& graph, const std::vector<int>& order,
                     CanonicalForm& form) {
  std::vector<int> rank(order.size());
  for (size_t i = 0; i < order.size(); ++i)
    rank[order[i]] = static_cast<int>(i);
  form.link_ends.assign(order.size() + 1, 0);
  for (const auto& arc : graph.arcs) ++form.link_ends[rank[arc.to] + 1];
  std::partial_sum(form.link_ends.begin(), form.link_ends.end(),
                   form.link_ends.begin());
  std::vector<size_t> next = form.link_ends;
  form.links.resize(graph.arcs.size());
  for (const auto& arc : graph.arcs) {
    form.links[next[rank[arc.to]]++] = {
        static_cast<int>(static_cast<uint32_t>(arc.color >> 32)),
        static_cast<int>(static_cast<uint32_t>(arc.color)), rank[arc.from]};
  }
  // As unsigned numbers, data ports come before all other kinds.
  const auto key = [](const CanonicalForm::Link& link) {
    return std::tuple(static_cast<unsigned>(link.port), link.slot, link.rank);
  };
  for (size_t i = 0; i < order.size(); ++i) {
    std::sort(form.links.data() + form.link_ends[i],
              form.links.data() + form.link_ends[i + 1],
              [&](const auto& a, const auto& b) { return key(a) < key(b); });
  }
}

}  // namespace

absl::StatusOr<CanonicalForm> Canonicalize(const GraphView& view,
                                           absl::Span<const NodeId> nodes,
                                           AppendLabel append_label,
                                           InputsCommute inputs_commute,
                                           bool with_colocation) {
  GraphBuilder builder(view, nodes, append_label);
  for (const NodeId id : nodes) {
    const Node& node = view.node(id);
    builder.AddInputs(id, node.data_count > 1 && inputs_commute(node));
    if (with_colocation) builder.AddColocations(id);
  }
  CanonicalForm form;
  const ColoredGraph graph = std::move(builder).Finish(form.bytes);
  TFP_ASSIGN_OR_RETURN(const std::vector<int> order,
                       CanonicalOrder(graph, DefaultSearchBudget(graph)));
  ListLinksByRank(graph, order, form);
  AppendNumber(static_cast<int64_t>(order.size()), form.bytes);
  for (int rank = 0; rank < static_cast<int>(order.size()); ++rank) {
    const size_t vertex = order[rank];
    if (vertex < nodes.size()) form.nodes.push_back(nodes[vertex]);
    AppendNumber(graph.colors[vertex], form.bytes);
    AppendNumber(static_cast<int64_t>(form.links_of(rank).size()), form.bytes);
    for (const auto& link : form.links_of(rank)) {
      AppendNumber(link.port, form.bytes);
      AppendNumber(link.slot, form.bytes);
      AppendNumber(link.rank, form.bytes);
    }
  }
  return form;
}

}  // namespace tf_plugin
