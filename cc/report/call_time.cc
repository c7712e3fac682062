// It lays the call out as one list of steps, with each callee in its caller's
// place, and adds up those that the outputs need.
#include "cc/report/call_time.h"

#include <algorithm>

#include "cc/analysis/views.h"
#include "cc/ir/call_site.h"
#include "cc/ir/function_source.h"
#include "cc/ir/reachability.h"
#include "cc/ir/types.h"
#include "cc/ir/walks.h"
#include "cc/model/references.h"
#include "cc/signature/labels.h"

namespace tf_plugin {
namespace {

constexpr double kSecondsInAUnit = 0.4e-9;  // See Work::time.
constexpr double kSecondsToStartACall = 150e-6;
constexpr int64_t kUsualTrips = 32;

// malloc maps a large buffer anew each time, and each of its pages faults.
double TimeToAllocate(const Work& copy) {
  constexpr double kMostRecycledBytes = 32 << 20;
  constexpr double kTimeOfAFreshByte = 1.75;
  return copy.bytes < kMostRecycledBytes ? 0 : kTimeOfAFreshByte * copy.bytes;
}

double TimeToRun(NodeId id, const Shapes& shapes, int64_t batch) {
  const Node& node = shapes.view().node(id);
  if (node.role() != Role::kPlain || node.is(Is::kConstant)) return 0;
  if (node.is(Is::kFree) || node.is(Is::kVariable) ||
      node.is(Is::kRefVariable) || IsView(id, shapes))
    return Work{0, 0, 1}.time();
  // Grappler fuses it into the product.
  if (node.op->axes == Axes::kBiasAdd && node.data_count > 0 &&
      shapes.view().node(shapes.view().inputs(id)[0].node).is(Is::kHeavy))
    return 0;
  // An elementwise op takes over its input's buffer.
  const bool allocates = node.op->axes != Axes::kBroadcast;
  Work work = WorkOf(id, shapes, batch);
  // A product packs its operands first, and so touches them twice.
  if (node.is(Is::kHeavy)) work.bytes *= 2;
  return work.time() +
         (allocates ? TimeToAllocate(WorkToCopy({id, 0}, shapes, batch)) : 0);
}

double TimeToCopy(Port port, const Shapes& shapes, int64_t batch) {
  const Work copy = WorkToCopy(port, shapes, batch);
  return (2 * copy.time()) + TimeToAllocate(copy);
}

class CallLayout {
 public:
  CallLayout(Library& library, bool is_optimized)
      : library_(library), is_optimized_(is_optimized) {}

  // It borrows `shapes`.
  absl::Status LayOutMain(const Shapes& shapes,
                          absl::Span<const NodeId> outputs) {
    TFP_ASSIGN_OR_RETURN(main_,
                         LayOut(shapes, {}, /*region=*/0, /*is_main=*/true));
    std::vector<int> roots;
    for (const NodeId id : outputs) {
      roots.push_back(main_[id].whole.step);
      for (const Value& value : main_[id].outputs) roots.push_back(value.step);
    }
    needed_ = Walk<int>(std::move(roots), [&](int step, auto go_on) {
      for (const int input : steps_[step].inputs) go_on(input);
    });
    return absl::OkStatus();
  }

  // Whether XLA runs a part, for which these costs do not hold.
  bool is_compiled() const { return is_compiled_; }

  CallTime Time() const {
    absl::flat_hash_set<int> gathered;
    bool has_batch = false;
    for (const int id : needed_) {
      has_batch |= steps_[id].is_batch;
      if (steps_[id].access == Access::kReadsRows)
        gathered.insert(steps_[id].variable);
    }
    CallTime time{{kSecondsToStartACall, has_batch ? kSecondsToStartACall : 0}};
    time.nodes.resize(main_.size());
    absl::flat_hash_set<int> counted;
    for (int id = 0; id < static_cast<int>(steps_.size()); ++id) {
      const Step& step = steps_[id];
      if (!needed_.contains(id) || !counted.insert(step.number).second)
        continue;
      const bool copies = step.access == Access::kReadsWhole &&
                          gathered.contains(step.variable);
      const Seconds seconds{SecondsOf(step, copies, kUsualBatch),
                            has_batch ? SecondsOf(step, copies, 1) : 0};
      time.seconds.Add(seconds);
      time.nodes[step.main_node].seconds.Add(seconds);
      if (step.shapes != nullptr &&
          step.shapes->view().node(step.node).is(Is::kHeavy))
        ++time.heavy_ops;
    }
    for (size_t id = 0; id < main_.size(); ++id)
      time.nodes[id].runs = RunsOf(steps_[main_[id].whole.step].region);
    return time;
  }

 private:
  static constexpr int kNoVariable = -1;

  // A loop's body, or a branch.
  struct Region {
    int parent;
    double runs;  // For each of its parent's.
  };
  struct Step {
    std::vector<int> inputs;
    int number;  // Stock Grappler keeps one of the steps with one number.
    int region;
    NodeId main_node;
    const Shapes* shapes = nullptr;  // Null unless it runs an op.
    NodeId node = kNoNode;
    bool is_loop_variable = false;
    bool is_batch = false;  // An input with a size that is unknown.
    Access access = Access::kUnknown;
    int variable = kNoVariable;
  };
  struct Value {
    int step = 0;
    int number = 0;
    int slot = 0;
    int origin = 0;  // The step that made it, before any plumbing.
    bool is_constant = false;
    // On the first trip. Of a loop's condition: for how many trips it holds.
    std::optional<int64_t> integer;
  };
  // One node. `whole` stands for any output that is not listed.
  struct Laid {
    Value whole;
    std::vector<Value> outputs;

    Value At(int slot) const {
      if (slot >= 0 && slot < static_cast<int>(outputs.size()))
        return outputs[slot];
      Value value = whole;
      value.slot += slot;
      return value;
    }
  };
  struct Callee {
    GraphView view;
    std::optional<Shapes> shapes;
  };

  double RunsOf(int region) const {
    double runs = 1;
    for (; region != 0; region = regions_[region].parent)
      runs *= regions_[region].runs;
    return runs;
  }
  double SecondsOf(const Step& step, bool copies, int64_t batch) const {
    double units = step.is_loop_variable ? Work{0, 0, 1}.time() : 0;
    if (step.shapes != nullptr)
      units = TimeToRun(step.node, *step.shapes, batch);
    if (copies) units += TimeToCopy({step.node, 0}, *step.shapes, batch);
    return kSecondsInAUnit * units * RunsOf(step.region);
  }
  int NewRegion(int parent, double runs) {
    regions_.push_back({parent, runs});
    return static_cast<int>(regions_.size()) - 1;
  }
  static double TripsWhile(const Value& condition) {
    return static_cast<double>(
        std::max<int64_t>(1, condition.integer.value_or(kUsualTrips)));
  }

  Value NewStep(absl::Span<const Value> inputs, int region) {
    const auto id = static_cast<int>(steps_.size());
    steps_.push_back({{}, id, region, main_node_});
    for (const Value& input : inputs) steps_[id].inputs.push_back(input.step);
    return {id, id, 0, id};
  }
  // The same value, but that it also waits for `awaited`.
  Value After(Value value, const Value& awaited, int region) {
    value.step = NewStep({value, awaited}, region).step;
    return value;
  }

  absl::StatusOr<std::vector<Laid>> LayOut(const Shapes& shapes,
                                           absl::Span<const Value> arguments,
                                           int region, bool is_main) {
    const GraphView& view = shapes.view();
    const Frames& frames = view.frames();
    std::vector<int> regions = {region};
    for (FrameId id = 1; id < frames.size(); ++id)
      regions.push_back(NewRegion(regions[frames.frame(id).parent], 1));
    std::vector<Laid> laid(view.size());
    for (const NodeId id : view.order()) {
      if (is_main) main_node_ = id;
      const Node& node = view.node(id);
      const int inner = regions[frames.frame_of(id)];
      if (id < static_cast<NodeId>(arguments.size())) {
        laid[id].whole = arguments[id];
        continue;
      }
      if (node.pin == Pin::kFed || node.role() == Role::kArgument ||
          (node.role() == Role::kPlaceholder && node.data_count == 0)) {
        laid[id].whole = NewStep({}, inner);
        steps_.back().is_batch = !shapes.IsKnown({id, 0}) &&
                                 TypeAttr(*node.def) != tensorflow::DT_RESOURCE;
        continue;
      }
      std::vector<Value> inputs;
      for (const Port input : view.inputs(id)) {
        if (!view.IsBackEdge(input, id))
          inputs.push_back(laid[input.node].At(input.slot));
      }
      laid[id].whole = NewStep(inputs, inner);
      inputs.resize(inputs.size() - node.control_count);
      const CallSite site = CallSite::Of(node, library_);
      if (!site.callees.empty() && site.IsRegular(node.data_count, library_)) {
        TFP_RETURN_IF_ERROR(
            LayOutCall(node, site, std::move(inputs), laid[id]));
      } else {
        LayOutOp(id, shapes, std::move(inputs), laid[id]);
      }
    }
    for (const LoopHead head : frames.heads())
      steps_[laid[head.merge].whole.step].inputs.push_back(
          laid[head.next].whole.step);
    for (FrameId id = 1; id < frames.size(); ++id) {
      const NodeId predicate = frames.frame(id).predicate;
      regions_[regions[id]].runs =
          TripsWhile(predicate == kNoNode ? Value() : laid[predicate].whole);
    }
    return laid;
  }

  void LayOutOp(NodeId id, const Shapes& shapes, std::vector<Value> inputs,
                Laid& laid) {
    const Node& node = shapes.view().node(id);
    Value& value = laid.whole;
    const Role role = node.role();
    if (IsControlFlow(role) && !inputs.empty()) {
      value.origin = inputs[0].origin;
      value.integer = inputs[0].integer;
      return;
    }
    if (role == Role::kIdentity || role == Role::kIdentityN ||
        role == Role::kResult) {
      for (Value& input : inputs) input.step = value.step;
      laid.outputs = std::move(inputs);
      return;
    }
    value.integer = IntegerOf(id, shapes, inputs);
    Step& step = steps_[value.step];
    if (role == Role::kPlain && node.op->def != nullptr &&
        !node.op->def->is_stateful() && !node.op->has_ref_input &&
        !is_optimized_) {
      value.number = step.number = NumberOf(node, inputs, step);
      value.is_constant =
          std::all_of(inputs.begin(), inputs.end(),
                      [](const Value& input) { return input.is_constant; }) ||
          (node.is(Is::kIgnoringValues) &&
           shapes.IsKnown(shapes.view().inputs(id)[0]));
    }
    if (value.is_constant) return;
    step.shapes = &shapes;
    step.node = id;
    step.access = node.op->access;
    if (step.access != Access::kUnknown && !inputs.empty())
      step.variable = inputs[0].origin;
  }

  int NumberOf(const Node& node, absl::Span<const Value> inputs,
               const Step& step) {
    std::vector<std::pair<int, int>> operands;
    for (const Value& input : inputs)
      operands.emplace_back(input.number, input.slot);
    if (IsCommutative(*node.def, *node.op))
      std::sort(operands.begin(), operands.end());
    std::string label = absl::StrCat(step.region, ":");
    LabelWriter({false, nullptr, &pool_}).AppendNode(node, label);
    return numbers_
        .try_emplace({std::move(label), std::move(operands)}, step.number)
        .first->second;
  }

  // Enough to count the trips of a loop over a range.
  static std::optional<int64_t> IntegerOf(NodeId id, const Shapes& shapes,
                                          absl::Span<const Value> inputs) {
    const std::string& op = shapes.view().node(id).def->op();
    if (op == "LogicalAnd" && inputs.size() == 2)
      return std::min(inputs[0].integer.value_or(kUsualTrips),
                      inputs[1].integer.value_or(kUsualTrips));
    if (op == "Less" && inputs.size() == 2) {
      int64_t trips = 0;
      const std::optional<int64_t> from = inputs[0].integer;
      const std::optional<int64_t> to = inputs[1].integer;
      if (!from || !to || __builtin_sub_overflow(*to, *from, &trips))
        return std::nullopt;
      return trips;
    }
    const std::optional<Dims> known =
        shapes.RankOf({id, 0}) == 0 ? shapes.IntegersIn({id, 0}) : std::nullopt;
    if (!known || known->size() != 1) return std::nullopt;
    return known->front();
  }

  // `whole` waits for the callee's control outputs.
  absl::StatusOr<Laid> LayOutCallee(FunctionId id,
                                    absl::Span<const Value> arguments,
                                    int region) {
    const FunctionDef& function = library_.function(id);
    const AttrValue* compiles = FindAttr(function.attr(), "_XlaMustCompile");
    is_compiled_ |= compiles != nullptr && compiles->b();
    Callee& callee = callees_[id];
    if (!callee.shapes) {
      TFP_ASSIGN_OR_RETURN(callee.view, ViewOfFunction(function, library_));
      callee.shapes.emplace(callee.view, &function, Shapes::Trips::kFirst);
    }
    TFP_ASSIGN_OR_RETURN(
        const std::vector<Laid> laid,
        LayOut(*callee.shapes, arguments, region, /*is_main=*/false));
    std::vector<Value> effects;
    for (const auto& entry : function.control_ret()) {
      if (const NodeId each = callee.view.Find(entry.second); each != kNoNode)
        effects.push_back(laid[each].whole);
    }
    Laid results{NewStep(effects, region)};
    for (NodeId each = 0; each < callee.view.size(); ++each) {
      if (callee.view.node(each).role() == Role::kResult)
        results.outputs.push_back(laid[each].At(0));
    }
    return results;
  }

  absl::Status LayOutCall(const Node& node, const CallSite& site,
                          std::vector<Value> inputs, Laid& laid) {
    const int region = steps_[laid.whole.step].region;
    if (site.loop_body != kNoFunction) return LayOutLoop(site, inputs, laid);
    // An argument is needed only if the callee needs it.
    std::vector<int>& awaited = steps_[laid.whole.step].inputs;
    awaited.erase(awaited.begin() + site.first_argument,
                  awaited.begin() + node.data_count);
    inputs.erase(inputs.begin(), inputs.begin() + site.first_argument);
    const Value start = laid.whole;
    laid.whole = NewStep({start}, region);
    const bool branches = node.is(Is::kBranching);
    for (const FunctionId callee : site.callees) {
      const double share = 1 / static_cast<double>(site.callees.size());
      TFP_ASSIGN_OR_RETURN(
          const Laid results,
          LayOutCallee(callee, inputs,
                       branches ? NewRegion(region, share) : region));
      steps_[laid.whole.step].inputs.push_back(results.whole.step);
      for (size_t i = 0; i < results.outputs.size(); ++i) {
        const Value& result = results.outputs[i];
        if (i < laid.outputs.size()) {
          laid.outputs[i] = NewStep({laid.outputs[i], result}, region);
        } else {
          laid.outputs.push_back(After(result, start, region));
        }
      }
    }
    return absl::OkStatus();
  }

  absl::Status LayOutLoop(const CallSite& site, absl::Span<const Value> inputs,
                          Laid& laid) {
    const int region = NewRegion(steps_[laid.whole.step].region, 1);
    for (const Value& input : inputs) {
      Value& variable =
          laid.outputs.emplace_back(NewStep({laid.whole}, region));
      variable.origin = input.origin;
      variable.integer = input.integer;
      steps_[variable.step].is_loop_variable = true;
    }
    TFP_ASSIGN_OR_RETURN(const Laid test, LayOutCallee(site.loop_condition,
                                                       laid.outputs, region));
    TFP_ASSIGN_OR_RETURN(const Laid next,
                         LayOutCallee(site.loop_body, laid.outputs, region));
    regions_[region].runs = TripsWhile(test.At(0));
    for (const Value& each : {test.At(0), test.whole, next.whole})
      steps_[laid.whole.step].inputs.push_back(each.step);
    for (int i = 0; i < static_cast<int>(inputs.size()); ++i) {
      steps_[laid.outputs[i].step].inputs.push_back(next.At(i).step);
      laid.outputs[i].integer.reset();
    }
    return absl::OkStatus();
  }

  Library& library_;
  const bool is_optimized_;
  std::map<FunctionId, Callee> callees_;
  std::vector<Region> regions_ = {{0, 1}};
  std::vector<Step> steps_;
  std::vector<Laid> main_;
  absl::flat_hash_set<int> needed_;
  TensorPool pool_;
  absl::flat_hash_map<std::pair<std::string, std::vector<std::pair<int, int>>>,
                      int>
      numbers_;
  NodeId main_node_ = kNoNode;
  bool is_compiled_ = false;
};

absl::StatusOr<CallTime> TimeOfStored(const GraphDef& graph,
                                      const Interface& call) {
  TFP_ASSIGN_OR_RETURN(Library library, Library::Of(graph.library()));
  TFP_ASSIGN_OR_RETURN(const GraphView view,
                       GraphDefSource(graph, call, library).View());
  std::vector<NodeId> outputs;
  for (const std::string& output : call.outputs) {
    if (const NodeId id = view.Find(ParseReference(output).first);
        id != kNoNode)
      outputs.push_back(id);
  }
  const Shapes shapes(view, nullptr, Shapes::Trips::kFirst);
  CallLayout layout(library, /*is_optimized=*/false);
  TFP_RETURN_IF_ERROR(layout.LayOutMain(shapes, outputs));
  if (layout.is_compiled() || outputs.empty())
    return Invalid("the costs do not hold for it");
  return layout.Time();
}

std::map<std::string, Interface> CallsOf(const MetaGraphDef& model) {
  std::map<std::string, Interface> calls;
  for (const auto& [name, signature] : model.signature_def()) {
    if (!IsPublicSignature(name)) continue;
    Interface& call = calls[name];
    for (const auto& [infos, names] :
         {std::pair(&signature.inputs(), &call.feeds),
          std::pair(&signature.outputs(), &call.outputs)}) {
      for (const auto& info : *infos) {
        const std::vector<std::string> tensors = TensorsOf(info.second);
        names->insert(names->end(), tensors.begin(), tensors.end());
      }
    }
  }
  return calls;
}

}  // namespace

std::map<std::string, CallTime> TimesOfSignatures(
    const tensorflow::SavedModel& model, const Interface& named) {
  const auto& graphs = model.meta_graphs();
  auto chosen =
      std::find_if(graphs.begin(), graphs.end(), [](const MetaGraphDef& each) {
        const auto& tags = each.meta_info_def().tags();
        return std::find(tags.begin(), tags.end(), "serve") != tags.end();
      });
  if (chosen == graphs.end()) chosen = graphs.begin();
  if (graphs.empty() || !CheckInlining(chosen->graph_def()).ok()) return {};
  std::map<std::string, Interface> calls = CallsOf(*chosen);
  if (calls.empty()) calls[""] = named;
  std::map<std::string, CallTime> times;
  for (const auto& [name, call] : calls) {
    absl::StatusOr<CallTime> time = TimeOfStored(chosen->graph_def(), call);
    if (time.ok()) times[name] = *std::move(time);
  }
  return times;
}

absl::StatusOr<CallTime> TimeOfOptimized(const GraphView& view,
                                         Library& library) {
  const Shapes shapes(view, nullptr, Shapes::Trips::kFirst);
  CallLayout layout(library, /*is_optimized=*/true);
  TFP_RETURN_IF_ERROR(layout.LayOutMain(shapes, view.order()));
  return layout.Time();
}

absl::Status CheckInlining(const GraphDef& graph) {
  constexpr int kMostDepth = 64;
  constexpr double kMostNodes = 20'000;
  constexpr double kMostNodesPerNode = 20;
  TFP_ASSIGN_OR_RETURN(Library library, Library::Of(graph.library()));
  TFP_ASSIGN_OR_RETURN(const auto groups, library.AllCalleesFirst());
  struct Flat {
    double nodes = 0;
    int depth = 0;
  };
  std::vector<Flat> flat(library.size());
  double most = kMostNodes;
  const auto flatten = [&](const auto& nodes) {
    Flat sum{static_cast<double>(nodes.size())};
    most += kMostNodesPerNode * nodes.size();
    for (const NodeDef& node : nodes)
      ForEachCallee(node, library, [&](FunctionId id) {
        sum = {sum.nodes + flat[id].nodes,
               std::max(sum.depth, flat[id].depth + 1)};
      });
    return sum;
  };
  for (const FunctionId id : groups)
    flat[id] = flatten(library.function(id).node_def());
  const Flat main = flatten(graph.node());
  if (main.depth > kMostDepth)
    return Invalid("its calls nest past the limit of ", kMostDepth, " deep");
  return main.nodes > most
             ? Invalid("with calls inlined, it passes the limit of ", most,
                       " nodes")
             : absl::OkStatus();
}

}  // namespace tf_plugin
