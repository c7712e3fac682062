// One ResourceGather makes every later read of its variable copy all of it.
// Where a graph both gathers from a variable and reads it whole, this gathers
// from a read instead, and then no read copies.
#include <algorithm>

#include "absl/strings/match.h"
#include "cc/analysis/forwarding.h"
#include "cc/analysis/node_facts.h"
#include "cc/graph/calls.h"
#include "cc/graph/types.h"
#include "cc/passes/handle_uses.h"
#include "cc/passes/table.h"
#include "tensorflow/core/framework/types.h"

namespace tf_plugin {
namespace {

constexpr int kManyReaders = 2;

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

// By node: how many ops compute with its buffer, up to kManyReaders. One that
// leaves the graph has that many.
std::vector<int> CountReaders(const GraphView& view) {
  const Forwarding forwarding(view);
  std::vector<int> readers(view.size());
  for (auto id = view.order().rbegin(); id != view.order().rend(); ++id) {
    const Node& node = view.node(*id);
    if (node.pin == Pin::kOutputs && node.op->access != Access::kReadsWhole)
      readers[*id] = kManyReaders;
    int through = readers[*id];
    if (IgnoresValues(node) || node.def->op() == "SaveV2") {
      through = 0;
    } else if (node.role() == Role::kResult || node.role() == Role::kCall ||
               node.role() == Role::kNextIteration ||
               node.op->verdict.effect == Effect::kBarrier) {
      through = kManyReaders;
    } else if (!forwarding.MayHandOnBuffer(*id) || IsReduction(node)) {
      through = 1;
    }
    for (const Port input : view.data_inputs(*id))
      readers[input.node] =
          std::min(kManyReaders, readers[input.node] + through);
  }
  return readers;
}

class TableTier {
 public:
  TableTier(Module& module, HandleUses uses)
      : module_(module),
        runs_(!module.terms().is_stored),
        uses_(std::move(uses)) {}

  absl::Status Run() {
    std::map<int, std::vector<Table>> by_object;
    for (size_t set = 0; set < uses_.sets.size(); ++set)
      by_object[uses_.objects[set]].push_back(TableOf(uses_.sets[set]));
    for (const auto& entry : by_object) TieObject(entry.second);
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

  struct Body {
    Edits edits;
    std::vector<int> readers;
    std::vector<bool> ordered;
    bool has_control_flow;
  };

  const Node& NodeOf(HandleUse use) const {
    return uses_.views.at(use.body)->node(use.node);
  }

  Body& BodyOf(BodyId id) {
    const auto found = bodies_.find(id);
    if (found != bodies_.end()) return found->second;
    const GraphView& view = *uses_.views.at(id);
    Body body{Edits(view), CountReaders(view),
              FindOrdered(view, GatherFacts(view, module_.effects())),
              HasControlFlow(view)};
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
           std::any_of(table.reads.begin(), table.reads.end(),
                       [&](HandleUse read) {
                         return BodyOf(read.body).readers[read.node] > 0;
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
    // A function that only gathers may be trained with sparse updates, and
    // would then copy at each step. So it stays, and can still start the
    // copies.
    const bool leaves_gathers =
        has_other_gathers && module_.terms().may_be_differentiated;
    Table all;
    for (const Table& table : tables) {
      if (leaves_gathers && !IsTied(table)) continue;
      all.gathers.insert(all.gathers.end(), table.gathers.begin(),
                         table.gathers.end());
      all.reads.insert(all.reads.end(), table.reads.begin(), table.reads.end());
    }
    const Reason why = has_unknown_use || (leaves_gathers && !SharesReads(all))
                           ? Reason::kSparseAccess
                           : WhyNotTie(all);
    for (const HandleUse use : all.gathers) {
      const auto about = module_.About(Kind::kNode, use.body, *NodeOf(use).def);
      if (why != Reason::kNone) {
        module_.remarks().Skipped(about, why);
        continue;
      }
      module_.remarks().Did(about);
      GatherFromRead(use);
    }
    if (why != Reason::kNone || !runs_) return;
    for (const HandleUse use : all.reads)
      StopCopies(use.node, BodyOf(use.body).edits);
  }

  // Whether each gather has a read in its body to merge with, so that there are
  // no more reads than before.
  static bool SharesReads(const Table& table) {
    absl::flat_hash_set<BodyId> reading;
    for (const HandleUse read : table.reads) reading.insert(read.body);
    return std::all_of(
        table.gathers.begin(), table.gathers.end(),
        [&](HandleUse gather) { return reading.contains(gather.body); });
  }

  Reason WhyNotEdit(HandleUse use) const {
    const Node& node = NodeOf(use);
    // XLA may yet compile a body that has no devices, and lacks the op that
    // stops the copies.
    if (runs_ && !node.is_placed()) return Reason::kOptimizedLater;
    if (runs_ && !absl::StrContains(node.device, "/device:CPU:") &&
        !absl::StrContains(node.device, "/device:GPU:"))
      return Reason::kSpecialAttr;
    const Reason why = module_.contract().WhyNotEdit(use.body);
    return why != Reason::kNone ? why : module_.contract().WhyNotReplace(node);
  }

  Reason WhyNotTie(const Table& table) {
    for (const HandleUse use : table.gathers) {
      if (const Reason why = WhyNotEdit(use); why != Reason::kNone) return why;
      const Node& node = NodeOf(use);
      // With batches, an index out of range finds another batch's row.
      const AttrValue* batches = FindAttr(node.def->attr(), "batch_dims");
      if (batches != nullptr && batches->i() != 0) return Reason::kSparseAccess;
      const AttrValue* type = FindAttr(node.def->attr(), "dtype");
      if (type == nullptr || !node.def->attr().contains("Tindices") ||
          node.data_count != 2 || !IsShareable(type->type()) ||
          !(tensorflow::DataTypeIsFloating(type->type()) ||
            absl::StrContains(node.device, "CPU")))
        return Reason::kType;
    }
    if (!runs_) return Reason::kNone;
    for (const HandleUse use : table.reads) {
      if (const Reason why = WhyNotEdit(use); why != Reason::kNone) return why;
      if (BodyOf(use.body).readers[use.node] == kManyReaders)
        return Reason::kHeldRead;
    }
    return Reason::kNone;
  }

  void GatherFromRead(HandleUse use) {
    Body& body = BodyOf(use.body);
    Edits& edits = body.edits;
    const GraphView& view = edits.view();
    const NodeDef& old = *view.node(use.node).def;
    const Port indices = view.inputs(use.node)[1];
    const AttrValue& type = old.attr().at("dtype");

    NodeDef read = OpWithDtype("ReadVariableOp",
                               absl::StrCat(old.name(), "/table"), type.type());
    if (const AttrValue* group = FindAttr(old.attr(), kColocationAttr))
      (*read.mutable_attr())[std::string(kColocationAttr)] = *group;
    std::vector<Port> inputs = {view.inputs(use.node)[0]};
    for (const Port input : view.control_inputs(use.node))
      inputs.push_back(input);
    if (body.ordered[indices.node]) {
      const NodeDef ready =
          TypedNode("Identity", absl::StrCat(old.name(), "/indices"),
                    old.attr().at("Tindices").type());
      inputs.push_back({edits.Add(ready, {indices}, use.node), kControlSlot});
    }
    const NodeId table = edits.Add(std::move(read), inputs, use.node);
    if (runs_) StopCopies(table, edits);

    NodeDef gather = old;
    for (const char* attr : {"dtype", "batch_dims", "validate_indices"})
      gather.mutable_attr()->erase(attr);
    (*gather.mutable_attr())["Tparams"] = type;
    inputs = {{table, 0}, indices};
    if (old.op() == "ResourceGatherNd") {
      gather.set_op("GatherNd");
    } else {
      gather.set_op("GatherV2");
      (*gather.mutable_attr())["Taxis"].set_type(tensorflow::DT_INT32);
      std::vector<Port> frame;
      if (body.has_control_flow) frame.push_back({table, kControlSlot});
      const NodeDef axis =
          Zero(absl::StrCat(old.name(), "/axis"), tensorflow::DT_INT32);
      inputs.push_back({edits.Add(axis, frame, use.node), 0});
    }
    edits.Redefine(use.node, std::move(gather));
    edits.SetInputs(use.node, inputs);
  }

  // An eager call, or another function, may have gathered already. A loaded
  // variable needs none of this, and converters lack the op.
  static void StopCopies(NodeId read, Edits& edits) {
    std::vector<Port> inputs(edits.inputs(read).begin(),
                             edits.inputs(read).end());
    NodeDef stop = NoOp(absl::StrCat(edits.name(read), "/no_copy"));
    stop.set_op("DisableCopyOnRead");
    const NodeId id = edits.Add(std::move(stop), inputs, read);
    inputs.push_back({id, kControlSlot});
    edits.SetInputs(read, inputs);
  }

  Module& module_;
  const bool runs_;
  const HandleUses uses_;
  std::map<BodyId, Body> bodies_;
};

}  // namespace

absl::Status TieTables(Module& module) {
  TFP_ASSIGN_OR_RETURN(const auto main, module.View(kMainBody));
  if (!HasGather(module, *main)) return absl::OkStatus();
  TFP_ASSIGN_OR_RETURN(HandleUses uses, FindHandleUses(module));
  return TableTier(module, std::move(uses)).Run();
}

}  // namespace tf_plugin
