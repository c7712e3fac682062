#include "cc/saved_model/twin_sketch.h"

#include <numeric>

#include "cc/graph/function_source.h"
#include "cc/signature/bytes.h"

namespace tf_plugin {
namespace {

using Hashes = std::vector<uint64_t>;

// Bounds the recursion. Deeper calls count as possible twins.
constexpr int kMostDepth = 64;

class Sketch {
 public:
  Sketch(Library& library, const SketchRules& rules)
      : library_(library), rules_(rules) {}

  bool may_have_twins() const { return may_have_twins_; }

  // The hashes of a call's results, which are void once there may be twins.
  absl::StatusOr<Hashes> Call(FunctionId id, const Hashes& arguments,
                              int depth) {
    const FunctionDef& function = library_.function(id);
    may_have_twins_ |=
        depth > kMostDepth || static_cast<int>(arguments.size()) !=
                                  function.signature().input_arg_size();
    TFP_ASSIGN_OR_RETURN(const GraphView view,
                         ViewOfFunction(function, library_));
    Hashes hashes(view.size());
    absl::flat_hash_map<Port, uint64_t> call_results;
    for (const NodeId each : view.order()) {
      if (may_have_twins_) return Hashes();
      const Node& node = view.node(each);
      Hashes inputs;
      for (const Port input : view.data_inputs(each)) {
        const auto result = call_results.find(input);
        inputs.push_back(result != call_results.end()
                             ? result->second
                             : hashes[input.node] + input.slot);
      }
      const FunctionId callee = rules_.inlined_callee(*node.def);
      if (callee == kNoFunction) {
        hashes[each] = node.role() == Role::kArgument ? arguments[each]
                                                      : Hash(node, inputs);
        continue;
      }
      TFP_ASSIGN_OR_RETURN(const Hashes results,
                           Call(callee, inputs, depth + 1));
      int slot = 0;
      for (const uint64_t result : results)
        call_results[{each, slot++}] = result;
    }
    return Hashes(hashes.end() - function.signature().output_arg_size(),
                  hashes.end());
  }

 private:
  uint64_t Hash(const Node& node, const Hashes& inputs) {
    const bool forwards =
        node.role() == Role::kIdentity || node.role() == Role::kResult;
    if (forwards && inputs.size() == 1) return inputs[0];
    // Equal functions have different names, and operands may commute.
    uint64_t hash = node.op->may_name_functions ? 0 : node.op->hash;
    for (const uint64_t input : inputs) hash += Scramble(input);
    if (rules_.is_heavy(*node.def))
      may_have_twins_ |= !heavy_.insert(hash).second;
    return Scramble(hash);
  }

  Library& library_;
  const SketchRules& rules_;
  absl::flat_hash_set<uint64_t> heavy_;
  bool may_have_twins_ = false;
};

}  // namespace

absl::StatusOr<bool> MayHaveHeavyTwins(FunctionId id, Library& library,
                                       const SketchRules& rules) {
  Hashes arguments(library.function(id).signature().input_arg_size());
  std::iota(arguments.begin(), arguments.end(), 0);
  Sketch sketch(library, rules);
  TFP_RETURN_IF_ERROR(sketch.Call(id, arguments, 0).status());
  return sketch.may_have_twins();
}

}  // namespace tf_plugin
