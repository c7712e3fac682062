#include "cc/graph/edits.h"

#include "cc/graph/topological_order.h"

namespace tf_plugin {

Edits::Change& Edits::ChangeOf(NodeId id) {
  if (changes_.empty()) changes_.resize(view_->size());
  return changes_[id];
}

void Edits::Remove(NodeId id) { ChangeOf(id).removed = true; }

void Edits::SetInputs(NodeId id, absl::Span<const Port> inputs) {
  Change& change = ChangeOf(id);
  change.first_input = static_cast<int>(inputs_.size());
  change.input_count = static_cast<int>(inputs.size());
  inputs_.insert(inputs_.end(), inputs.begin(), inputs.end());
}

void Edits::Redefine(NodeId id, NodeDef def) {
  ChangeOf(id).definition = static_cast<int>(definitions_.size());
  definitions_.push_back(std::move(def));
}

NodeId Edits::Add(NodeDef def, absl::Span<const Port> inputs,
                  NodeId neighbour) {
  if (!names_) {
    names_.emplace();
    for (NodeId id = 0; id < view_->size(); ++id)
      names_->Claim(view_->name(id));
  }
  def.set_name(names_->Claim(def.name()));
  def.set_device(view_->node(neighbour).def->device());
  const NodeId id = size();
  changes_.resize(id + 1);
  changes_[id].neighbour = neighbour;
  Redefine(id, std::move(def));
  SetInputs(id, inputs);
  return id;
}

absl::Span<const Port> Edits::inputs(NodeId id) const {
  if (empty()) return view_->inputs(id);
  if (removed(id)) return {};
  if (!rewired(id)) return view_->inputs(id);
  return absl::MakeConstSpan(inputs_).subspan(changes_[id].first_input,
                                              changes_[id].input_count);
}

const NodeDef& Edits::definition(NodeId id) const {
  return redefined(id) ? definitions_[changes_[id].definition]
                       : *view_->node(id).def;
}

absl::Status Edits::Check() const {
  if (empty()) return absl::OkStatus();
  const auto failure = [](const auto&... parts) {
    return absl::InternalError(absl::StrCat("bad rewrite: ", parts...));
  };
  for (NodeId id = 0; id < size(); ++id) {
    if (!added(id) && view_->node(id).pin != Pin::kNone &&
        (removed(id) || (redefined(id) && definition(id).name() != name(id)))) {
      return failure("pinned node '", name(id), "' would be lost");
    }
    for (const Port input : inputs(id)) {
      if (removed(input.node) ||
          (!input.is_control() && redefined(input.node) &&
           definition(input.node).op() == "NoOp")) {
        return failure("node '", name(id), "' would lose its input '",
                       name(input.node), "'");
      }
    }
  }
  const auto order = TopologicalOrder(*this);
  return order.ok() ? absl::OkStatus() : failure(order.status().message());
}

}  // namespace tf_plugin
