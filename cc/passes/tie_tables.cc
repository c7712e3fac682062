// One ResourceGather makes every later read of its variable copy all of it.
// Where a graph both gathers from a variable and reads it whole, this gathers
// from a read instead, and then no read copies.
//
// An eager gather starts the copies again. A graph that runs here stops them
// with an op of our own. Any other has no way to, so there the gathers must
// share a read that there was already: then it never copies more than its
// source.
#include <algorithm>

#include "cc/analysis/forwarding.h"
#include "cc/analysis/invariance.h"
#include "cc/analysis/node_facts.h"
#include "cc/analysis/resources.h"
#include "cc/core/module.h"
#include "cc/ir/builder.h"
#include "cc/ir/call_site.h"
#include "cc/ir/inlining.h"
#include "cc/ir/types.h"
#include "cc/runtime/stop_copies_op.h"
#include "tensorflow/core/framework/types.h"

namespace tf_plugin {
namespace {

// A function that is inlined, to bring a gather to a read, has no more nodes.
constexpr int kLargestInlined = 128;

bool HasGather(Module& module, const GraphView& main) {
  Library& library = module.library();
  for (NodeId id = 0; id < main.size(); ++id) {
    if (main.node(id).op->access == Access::kReadsRows) return true;
  }
  for (const FunctionId group : module.groups()) {
    for (const NodeDef& node : library.function(group).node_def()) {
      if (library.Op(node.op()).access == Access::kReadsRows) return true;
    }
  }
  return false;
}

// By node: whether an op computes with its buffer, or it leaves the graph.
std::vector<bool> FindUsed(const GraphView& view) {
  const Forwarding forwarding(view);
  std::vector<bool> used(view.size());
  for (auto id = view.order().rbegin(); id != view.order().rend(); ++id) {
    const Node& node = view.node(*id);
    if (node.pin == Pin::kOutputs && node.op->access != Access::kReadsWhole)
      used[*id] = true;
    const bool uses = used[*id] || node.role() == Role::kResult ||
                      node.role() == Role::kCall ||
                      node.role() == Role::kNextIteration ||
                      node.op->verdict.effect == Effect::kBarrier ||
                      !forwarding.MayHandOnBuffer(*id) || IsReduction(node);
    if (!uses || IgnoresValues(node) || node.is(Is::kCheckpointing)) continue;
    for (const Port input : view.data_inputs(*id)) used[input.node] = true;
  }
  return used;
}

Port HandleOf(NodeId use, const GraphView& view) {
  return ThroughIdentities(view, view.inputs(use)[0]);
}

class TableTier {
 public:
  TableTier(Module& module, HandleUses uses)
      : module_(module),
        stops_copies_(module.terms().may_use_own_ops),
        // Only its signatures reach a frozen model's tables.
        shares_reads_(!stops_copies_ && !module.terms().is_frozen()),
        uses_(std::move(uses)) {}

  absl::Status Run() {
    std::map<int, std::vector<Table>> by_object;
    for (size_t set = 0; set < uses_.sets.size(); ++set)
      by_object[uses_.objects[set]].push_back(TableOf(uses_.sets[set]));
    for (const auto& entry : by_object) TieObject(entry.second);
    // The next round ties these, and the rest.
    if (!inlined_.empty()) return InlineLookups();
    for (const HandleUse gather : tied_) {
      module_.remarks().Did(
          module_.About(Kind::kNode, gather.body, *NodeOf(gather).def));
    }
    for (const auto& [id, body] : bodies_)
      TFP_RETURN_IF_ERROR(module_.Apply(id, body.edits));
    return absl::OkStatus();
  }

 private:
  // The uses of one set of handles.
  struct Table {
    std::vector<HandleUse> gathers;
    std::vector<HandleUse> reads;
    bool has_unknown_use = false;
  };

  struct Edited {
    Edits edits;
    std::vector<bool> used;
    std::vector<bool> ordered;
    bool has_control_flow;
    // It is a function in which each read of a variable gives the same.
    bool is_quiet;
    // By handle: the read that its gathers share, and what stands for that.
    absl::flat_hash_map<Port, NodeId> reads;
    absl::flat_hash_map<NodeId, NodeId> tables;
  };

  const Node& NodeOf(HandleUse use) const {
    return uses_.views.at(use.body)->node(use.node);
  }

  Edited& EditsTo(BodyId id) {
    const auto found = bodies_.find(id);
    if (found != bodies_.end()) return found->second;
    const GraphView& view = *uses_.views.at(id);
    Edited body{Edits(view), FindUsed(view),
                FindOrdered(view, GatherFacts(view, module_.effects())),
                HasControlFlow(view)};
    Writes writes;
    for (NodeId each = 0; each < view.size(); ++each)
      writes.Include(module_.effects().WritesOf(*view.node(each).def,
                                                *view.node(each).op));
    body.is_quiet = id != kMainBody && !body.has_control_flow &&
                    !writes.anything && writes.types.empty();
    return bodies_.emplace(id, std::move(body)).first->second;
  }

  static Table TableOf(const std::vector<HandleUse>& uses) {
    Table table;
    for (const HandleUse use : uses) {
      if (use.access == Access::kReadsRows) table.gathers.push_back(use);
      if (use.access == Access::kReadsWhole) table.reads.push_back(use);
      table.has_unknown_use |= use.access == Access::kUnknown;
    }
    return table;
  }

  // A saver's read, or one that is only there to be fetched, does not count.
  bool IsTied(const Table& table) {
    return !table.gathers.empty() &&
           (IsForTheCache(table) ||
            std::any_of(table.reads.begin(), table.reads.end(),
                        [&](HandleUse read) {
                          return EditsTo(read.body).used[read.node];
                        }));
  }

  // A lookup of constant ids is work on weights alone, but only a read gives
  // the cache a buffer to hold.
  bool IsForTheCache(const Table& table) {
    if (!stops_copies_ || module_.terms().cache_mb == 0) return false;
    const GraphView& main = *uses_.views.at(kMainBody);
    if (varies_.empty()) varies_ = FindInvariance(main);
    return std::all_of(
        table.gathers.begin(), table.gathers.end(), [&](HandleUse gather) {
          return gather.body == kMainBody && NodeOf(gather).data_count == 2 &&
                 varies_[main.inputs(gather.node)[1].node] == Varies::kNever;
        });
  }

  // `tables` are one variable, as the functions of a file each see it.
  void TieObject(const std::vector<Table>& tables) {
    bool has_tied = false;
    bool has_unknown_use = false;
    bool has_other_gathers = false;
    for (const Table& table : tables) {
      const bool is_tied = IsTied(table);
      has_tied |= is_tied;
      has_unknown_use |= table.has_unknown_use;
      has_other_gathers |= !is_tied && !table.gathers.empty();
    }
    if (!has_tied) return;
    // A function that only gathers has no read to share. So it stays, and can
    // still start the copies.
    const bool leaves_gathers = has_other_gathers && shares_reads_;
    Table all;
    for (const Table& table : tables) {
      if (leaves_gathers && !IsTied(table)) continue;
      all.gathers.insert(all.gathers.end(), table.gathers.begin(),
                         table.gathers.end());
      all.reads.insert(all.reads.end(), table.reads.begin(), table.reads.end());
    }
    Reason why = has_unknown_use ? Reason::kSparseAccess : WhyNotTie(all);
    if (why == Reason::kNone && shares_reads_ && !FindSharedReads(all)) {
      why = Reason::kMoreReads;
      if (module_.file() != nullptr) ChooseCallsToInline(all);
    }
    for (const HandleUse use : all.gathers) {
      if (why == Reason::kNone) {
        tied_.push_back(use);
        GatherFromRead(use);
      } else {
        module_.remarks().Skipped(
            module_.About(Kind::kNode, use.body, *NodeOf(use).def), why);
      }
    }
    if (why != Reason::kNone || !stops_copies_) return;
    for (const HandleUse use : all.reads)
      StopCopies(use.node, EditsTo(use.body).edits);
  }

  // Whether it may take the value that its variable has when the body starts.
  bool MayReadFirst(HandleUse use) {
    const Edited& body = EditsTo(use.body);
    return body.is_quiet || !body.ordered[use.node];
  }

  // Gives whether each gather has one.
  bool FindSharedReads(const Table& table) {
    for (const HandleUse read : table.reads) {
      Edited& body = EditsTo(read.body);
      if (body.used[read.node] && MayReadFirst(read) &&
          WhyNotEdit(read) == Reason::kNone)
        body.reads.emplace(HandleOf(read.node, body.edits.view()), read.node);
    }
    return std::all_of(
        table.gathers.begin(), table.gathers.end(), [&](HandleUse gather) {
          const Edited& body = EditsTo(gather.body);
          return MayReadFirst(gather) &&
                 body.reads.contains(HandleOf(gather.node, body.edits.view()));
        });
  }

  // A small function with no branch or loop, if the node is a call of one.
  FunctionId InlinableCallee(const NodeDef& node) const {
    Library& library = module_.library();
    const FunctionId id = InlinableCalleeOf(node, library);
    if (id == kNoFunction) return id;
    const auto& nodes = library.function(id).node_def();
    const bool may =
        nodes.size() <= kLargestInlined &&
        module_.contract().WhyNotMove(node) == Reason::kNone &&
        module_.contract().WhyNotInline(id) == Reason::kNone &&
        std::none_of(nodes.begin(), nodes.end(), [&](const NodeDef& each) {
          return library.Op(each.op()).has_branches;
        });
    return may ? id : kNoFunction;
  }

  // Layers often gather in one function and read in another.
  void ChooseCallsToInline(const Table& table) {
    absl::flat_hash_set<FunctionId> reading;
    absl::flat_hash_set<FunctionId> lacking;  // A read for its gathers.
    for (const HandleUse read : table.reads) reading.insert(read.body);
    for (const HandleUse gather : table.gathers) {
      if (!reading.contains(gather.body)) lacking.insert(gather.body);
    }
    for (const FunctionId id : module_.groups()) {
      for (const NodeDef& node : module_.function(id)->node_def()) {
        const FunctionId callee = InlinableCallee(node);
        if (callee == kNoFunction) continue;
        if (reading.contains(callee)) reading.insert(id);
        if (lacking.contains(callee)) lacking.insert(id);
      }
      if (!reading.contains(id) || !lacking.contains(id) ||
          module_.contract().WhyNotInline(id) == Reason::kControlFlow ||
          !IsPlainFunction(*module_.function(id)) ||
          module_.contract().WhyNotEdit(id) != Reason::kNone)
        continue;
      lacking.erase(id);
      inlined_[id].insert(reading.begin(), reading.end());
      inlined_[id].insert(lacking.begin(), lacking.end());
    }
  }

  absl::Status InlineLookups() {
    for (const auto& [id, callees] : inlined_) {
      const auto& wanted = callees;
      TFP_ASSIGN_OR_RETURN(const auto view, module_.View(id));
      TFP_ASSIGN_OR_RETURN(
          const Inlined inlined,
          Inline(*module_.function(id), *view, module_.library(),
                 [&](const NodeDef& node, const std::string&) {
                   const FunctionId callee = InlinableCallee(node);
                   return wanted.contains(callee) ? callee : kNoFunction;
                 }));
      for (const Inlined::Call& call : inlined.calls)
        module_.remarks().Did(module_.About(Kind::kCall, id, call.node));
      TFP_RETURN_IF_ERROR(module_.Apply(id, inlined.edits));
    }
    return absl::OkStatus();
  }

  Reason WhyNotEdit(HandleUse use) const {
    const Node& node = NodeOf(use);
    // XLA may yet compile a body that has no devices, and lacks the op that
    // stops the copies.
    if (!module_.terms().is_stored() && !node.is_placed())
      return Reason::kOptimizedLater;
    if (stops_copies_ && !node.is_on_host() &&
        DeviceTypeOf(node.device) != "GPU")
      return Reason::kSpecialAttr;
    const Reason why = module_.contract().WhyNotEdit(use.body);
    return why != Reason::kNone ? why : module_.contract().WhyNotReplace(node);
  }

  // In those, GatherV2 would let a bad id pass.
  bool HasEmptyRows(HandleUse gather) {
    const Shapes& shapes =
        shapes_
            .try_emplace(gather.body, *uses_.views.at(gather.body),
                         module_.function(gather.body))
            .first->second;
    const Dims& dims = shapes.DimsOf(shapes.view().inputs(gather.node)[0]);
    return std::find(dims.begin(), dims.end(), 0) != dims.end();
  }

  Reason WhyNotTie(const Table& table) {
    for (const HandleUse use : table.gathers) {
      if (const Reason why = WhyNotEdit(use); why != Reason::kNone) return why;
      const Node& node = NodeOf(use);
      // With batches, an index out of range finds another batch's row.
      const AttrValue* batches = FindAttr(node.def->attr(), "batch_dims");
      if (batches != nullptr && batches->i() != 0) return Reason::kSparseAccess;
      if (HasEmptyRows(use)) return Reason::kSparseAccess;
      const AttrValue* type = FindAttr(node.def->attr(), "dtype");
      if (type == nullptr || !node.def->attr().contains("Tindices") ||
          node.data_count != 2 || !IsShareable(type->type()) ||
          !(tensorflow::DataTypeIsFloating(type->type()) || node.is_on_host()))
        return Reason::kType;
    }
    if (!stops_copies_) return Reason::kNone;
    for (const HandleUse use : table.reads) {
      if (const Reason why = WhyNotEdit(use); why != Reason::kNone) return why;
    }
    return Reason::kNone;
  }

  // A read that waits for nothing, and from which the one that was there takes
  // its value.
  static NodeId SharedRead(NodeId gather, Edited& body) {
    Edits& edits = body.edits;
    const GraphView& view = edits.view();
    const Port handle = HandleOf(gather, view);
    const NodeId read = body.reads.at(handle);
    if (view.inputs(read) == absl::Span<const Port>{handle}) return read;
    const auto [table, is_new] = body.tables.try_emplace(read);
    if (!is_new) return table->second;
    const NodeDef& old = *view.node(read).def;
    table->second = edits.Add(old, {handle}, read);
    NodeDef alias =
        TypedNode("Identity", old.name(), old.attr().at("dtype").type());
    alias.set_device(old.device());
    RecordShape(RecordedShape(old, 0), alias);
    edits.Redefine(read, std::move(alias));
    edits.SetInputs(read, {{table->second, 0}});
    for (const Port input : view.inputs(read)) {
      if (input != handle) edits.AddControlInput(read, input.node);
    }
    return table->second;
  }

  // A read that waits for all that the gather did.
  NodeId OwnRead(NodeId gather, Edited& body) const {
    Edits& edits = body.edits;
    const GraphView& view = edits.view();
    const NodeDef& old = *view.node(gather).def;
    const Port indices = view.inputs(gather)[1];
    NodeDef read =
        OpWithDtype("ReadVariableOp", absl::StrCat(old.name(), "/table"),
                    old.attr().at("dtype").type());
    if (const AttrValue* group = FindAttr(old.attr(), kColocationAttr))
      (*read.mutable_attr())[std::string(kColocationAttr)] = *group;
    std::vector<Port> inputs = {view.inputs(gather)[0]};
    for (const Port input : view.control_inputs(gather))
      inputs.push_back(input);
    if (body.ordered[indices.node]) {
      Builder build(edits, module_.library(), gather, old.name());
      inputs.push_back({build
                            .Op("Identity", "indices", {indices},
                                {{"T", old.attr().at("Tindices").type()}})
                            .node,
                        kControlSlot});
    }
    const NodeId table = edits.Add(std::move(read), inputs, gather);
    if (stops_copies_) StopCopies(table, edits);
    return table;
  }

  void GatherFromRead(HandleUse use) {
    Edited& body = EditsTo(use.body);
    Edits& edits = body.edits;
    const GraphView& view = edits.view();
    const NodeDef& old = *view.node(use.node).def;
    const NodeId table =
        shares_reads_ ? SharedRead(use.node, body) : OwnRead(use.node, body);

    NodeDef gather = old;
    for (const char* attr : {"dtype", "batch_dims", "validate_indices"})
      gather.mutable_attr()->erase(attr);
    (*gather.mutable_attr())["Tparams"] = old.attr().at("dtype");
    // Its handle held it to the table's device. Elsewhere it would be sent the
    // whole table.
    if (!NodeOf(use).is_placed()) {
      gather.clear_device();
      AttrValue::ListValue& group =
          ListAttr(*gather.mutable_attr(), kColocationAttr);
      group.clear_s();
      group.add_s(absl::StrCat(kColocationPrefix, edits.name(table)));
    }
    std::vector<Port> inputs = {{table, 0}, view.inputs(use.node)[1]};
    if (old.op() == "ResourceGatherNd") {
      gather.set_op("GatherNd");
    } else {
      gather.set_op("GatherV2");
      (*gather.mutable_attr())["Taxis"].set_type(tensorflow::DT_INT32);
      std::vector<Port> frame;
      if (body.has_control_flow) frame.push_back({table, kControlSlot});
      Builder build(edits, module_.library(), use.node, old.name());
      inputs.push_back(build.After(frame).Zero("axis", tensorflow::DT_INT32));
    }
    edits.Redefine(use.node, std::move(gather));
    edits.SetInputs(use.node, inputs);
    if (!shares_reads_) return;
    for (const Port input : view.inputs(use.node)) {
      const bool is_alias = input == view.inputs(use.node)[0] &&
                            input != HandleOf(use.node, view);
      if (input.is_control() || is_alias)
        edits.AddControlInput(use.node, input.node);
    }
  }

  // An eager call, or another function, may have gathered already.
  static void StopCopies(NodeId read, Edits& edits) {
    std::vector<Port> inputs(edits.inputs(read).begin(),
                             edits.inputs(read).end());
    const NodeId id =
        edits.Add(StopCopiesNode(absl::StrCat(edits.name(read), "/no_copy")),
                  inputs, read);
    inputs.push_back({id, kControlSlot});
    edits.SetInputs(read, inputs);
  }

  Module& module_;
  const bool stops_copies_;
  const bool shares_reads_;
  const HandleUses uses_;
  std::map<BodyId, Edited> bodies_;
  std::map<BodyId, Shapes> shapes_;
  std::vector<HandleUse> tied_;
  std::vector<Varies> varies_;  // Of the main graph, once it is asked for.
  // By caller: the functions to inline in it.
  std::map<FunctionId, absl::flat_hash_set<FunctionId>> inlined_;
};

}  // namespace

absl::Status TieTables(Module& module) {
  TFP_ASSIGN_OR_RETURN(const auto main, module.View(kMainBody));
  if (!HasGather(module, *main)) return absl::OkStatus();
  TFP_ASSIGN_OR_RETURN(HandleUses uses, HandleUses::Of(module.program()));
  return TableTier(module, std::move(uses)).Run();
}

}  // namespace tf_plugin
