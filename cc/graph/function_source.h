#pragma once

#include "cc/graph/edits.h"
#include "cc/graph/library.h"

namespace tf_plugin {

// A function's body, as an _Arg for each argument, its nodes in order, and a
// _Retval for each result.
absl::StatusOr<GraphView> ViewOfFunction(const FunctionDef& function,
                                         Library& library);

// How a body names one output of a node whose op is known.
absl::StatusOr<std::string> ReferenceToOutput(const NodeDef& def,
                                              const OpDef& op, int slot);

// One function of a library. Edits replace its definition there.
class FunctionSource : public GraphSource {
 public:
  FunctionSource(Library& library, FunctionId id)
      : library_(library), id_(id) {}

  absl::StatusOr<GraphView> View() override {
    return ViewOfFunction(library_.function(id_), library_);
  }
  absl::Status Apply(const GraphView& view, const Edits& edits) override;

 private:
  Library& library_;
  FunctionId id_;
};

}  // namespace tf_plugin
