#pragma once

#include <memory>
#include <optional>

#include "cc/signature/canonical_callees.h"
#include "cc/signature/canonical_form.h"

namespace tf_plugin {

// Something to describe or compare: a graph, a function, or some of their
// nodes.
struct Selection {
  const GraphDef* graph;
  std::string
      function;  // One of the graph's library; empty for the graph itself.
  std::optional<std::vector<std::string>> nodes;  // By default, all.
};

// A selection, indexed. Borrows the graph.
class IndexedSelection {
 public:
  // Functions that the library lacks are free names, not errors.
  static absl::StatusOr<std::unique_ptr<IndexedSelection>> Of(
      const Selection& selection);

  const GraphView& view() const { return view_; }
  const std::vector<NodeId>& nodes() const { return nodes_; }
  // Null unless the selection is a whole function.
  const FunctionDef* function() const { return function_; }
  const Library& library() const { return library_; }
  const LabelWriter& writer() const { return writer_; }

  // With `free_names`, placeholders and resources that go by their node's name
  // include that name.
  void AppendLabel(NodeId id, bool free_names, std::string& out) const;
  // What the labels leave out: the function's header, and the callees.
  void AppendContext(std::string& out) const;

 private:
  explicit IndexedSelection(Library library)
      : library_(std::move(library)),
        callees_(library_),
        writer_(callees_.Rules()) {}

  absl::Status Select(const Selection& selection);

  Library library_;
  CanonicalCallees callees_;
  LabelWriter writer_;
  GraphView view_;
  std::vector<NodeId> nodes_;
  const FunctionDef* function_ = nullptr;
};

}  // namespace tf_plugin
