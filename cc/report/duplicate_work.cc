#include "cc/report/duplicate_work.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <tuple>

#include "cc/analysis/cost.h"
#include "cc/graph/function_source.h"
#include "cc/passes/pipeline.h"
#include "cc/passes/table.h"
#include "cc/report/inline_calls.h"
#include "cc/report/summary.h"
#include "cc/signature/signature.h"

namespace tf_plugin {
namespace {

// Which nodes compute something at run time.
std::vector<bool> FindWork(const GraphView& view) {
  std::vector<bool> is_static(view.size());
  std::vector<bool> is_work(view.size());
  for (const NodeId id : view.order()) {
    const Node& node = view.node(id);
    const std::string_view op = node.def->op();
    const auto inputs = view.data_inputs(id);
    is_static[id] =
        op == "Shape" || op == "ShapeN" || op == "Size" || op == "Rank" ||
        (node.op->verdict.never_merged == Reason::kNone &&
         node.role() != Role::kCall &&
         std::all_of(inputs.begin(), inputs.end(),
                     [&](Port input) { return is_static[input.node]; }));
    const bool computes =
        node.role() == Role::kPlain || node.role() == Role::kCall;
    is_work[id] =
        IsHeavy(OpName(node)) || (computes && !is_static[id] &&
                                  !inputs.empty() && op != "ReadVariableOp");
  }
  return is_work;
}

// Numbers the connected parts of the merged nodes. Only work joins two parts,
// so that a shared constant does not.
std::vector<NodeId> FindParts(const GraphView& view,
                              const std::vector<const Remark*>& merge_of,
                              const std::vector<bool>& is_work) {
  std::vector<NodeId> parent(view.size());
  std::iota(parent.begin(), parent.end(), 0);
  const auto root = [&](NodeId id) {
    while (parent[id] != id) id = parent[id] = parent[parent[id]];
    return id;
  };
  std::vector<bool> follows_work = is_work;
  for (const NodeId id : view.order()) {
    for (const Port input : view.data_inputs(id)) {
      if (merge_of[id] == nullptr || merge_of[input.node] == nullptr ||
          !follows_work[input.node])
        continue;
      follows_work[id] = true;
      parent[root(id)] = root(input.node);
    }
  }
  for (NodeId id = 0; id < view.size(); ++id) parent[id] = root(id);
  return parent;
}

DuplicateWork Summarize(const std::vector<const Remark*>& remarks) {
  std::vector<std::string_view> names;
  std::vector<std::string_view> twins;
  std::vector<std::string_view> ops;
  DuplicateWork work;
  for (const Remark* remark : remarks) {
    names.push_back(remark->name);
    if (!remark->twin.empty()) twins.push_back(remark->twin);
    ops.push_back(remark->kind == Kind::kLoop ? "While"
                                              : std::string_view(remark->op));
    work.heavy_ops += IsHeavy(ops.back()) ? 1 : 0;
  }
  work.scope = DescribeScope(names);
  work.twin_scope = DescribeScope(twins);
  work.nodes = static_cast<int>(remarks.size());
  work.ops = CountOps(ops);
  const ReasonText reason = Describe(remarks[0]->refusal);
  work.reason = reason.code;
  work.explanation = reason.explanation;
  return work;
}

// `remarks` are those about one graph or body.
void Gather(const GraphView& view, const std::vector<const Remark*>& remarks,
            std::vector<DuplicateWork>& findings) {
  const std::vector<bool> is_work = FindWork(view);
  std::vector<const Remark*> merge_of(view.size());
  std::map<std::pair<Reason, std::string_view>, std::vector<const Remark*>>
      refusals;
  for (const Remark* remark : remarks) {
    const NodeId id =
        remark->kind == Kind::kNode ? view.Find(remark->name) : kNoNode;
    if (remark->refusal == Reason::kNone) {
      if (id != kNoNode) merge_of[id] = remark;
    } else if (id == kNoNode || is_work[id] || remark->twin.empty() ||
               (remark->heavy && remark->refusal == Reason::kInPlace)) {
      refusals[{remark->refusal, remark->op}].push_back(remark);
    }
  }
  const std::vector<NodeId> part_of = FindParts(view, merge_of, is_work);
  std::map<NodeId, std::vector<const Remark*>> parts;
  for (const NodeId id : view.order()) {
    if (merge_of[id] != nullptr && is_work[id])
      parts[part_of[id]].push_back(merge_of[id]);
  }
  for (const auto& part : parts) findings.push_back(Summarize(part.second));
  for (const auto& kind : refusals) findings.push_back(Summarize(kind.second));
}

absl::StatusOr<std::vector<DuplicateWork>> FindInEntry(const GraphDef& graph,
                                                       const Entry& entry,
                                                       Stage stage) {
  Statistics statistics;
  statistics.detailed = true;
  TFP_RETURN_IF_ERROR(
      OptimizeGraphDef(graph, {entry.outputs}, stage, MergesOnly({}), statistics).status());
  std::map<std::string_view, std::vector<const Remark*>> by_function;
  for (const auto* list : {&statistics.merges, &statistics.refusals}) {
    for (const Remark& remark : *list) {
      if (remark.kind != Kind::kFunction)
        by_function[remark.function].push_back(&remark);
    }
  }
  TFP_ASSIGN_OR_RETURN(Library library, Library::Of(graph.library()));
  std::vector<DuplicateWork> findings;
  for (const auto& [name, remarks] : by_function) {
    TFP_ASSIGN_OR_RETURN(
        const GraphView view,
        name.empty()
            ? GraphDefSource(graph, {}, library).View()
            : ViewOfFunction(library.function(library.Find(name)), library));
    Gather(view, remarks, findings);
  }
  return findings;
}

}  // namespace

absl::Status AddDuplicateWork(const GraphDef& graph,
                              const std::vector<Entry>& entries,
                              Report& report) {
  // Several signatures often run the same function.
  absl::flat_hash_map<std::string, std::vector<size_t>> known;
  for (const Entry& entry : entries) {
    absl::StatusOr<GraphDef> inlined = InlineCalls(graph, entry.outputs);
    if (!inlined.ok()) {
      const std::string_view cause = inlined.status().message();
      report.notes.push_back(absl::StrCat(
          "Duplicate work was sought in each function alone, since calls could "
          "not be inlined: ",
          cause.substr(0, std::min(cause.find('\n'),
                                   cause.find(" in binary running")))));
    }
    TFP_ASSIGN_OR_RETURN(std::vector<DuplicateWork> findings,
                         inlined.ok()
                             ? FindInEntry(*inlined, entry, Stage::kRunning)
                             : FindInEntry(graph, entry, Stage::kStored));
    absl::flat_hash_map<std::string, size_t> seen;
    for (DuplicateWork& work : findings) {
      const std::string key =
          absl::StrCat(work.scope, "\n", work.twin_scope, "\n", work.nodes,
                       work.ops[0].first, work.reason);
      const size_t occurrence = seen[key]++;
      if (occurrence == known[key].size()) {
        known[key].push_back(report.work.size());
        report.work.push_back(std::move(work));
      }
      if (!entry.name.empty())
        report.work[known[key][occurrence]].entries.push_back(entry.name);
    }
  }
  report.notes.erase(std::unique(report.notes.begin(), report.notes.end()),
                     report.notes.end());
  const auto rank = [](const DuplicateWork& work) {
    return std::tuple(work.reason.empty(), work.heavy_ops, work.nodes);
  };
  std::stable_sort(
      report.work.begin(), report.work.end(),
      [&](const auto& a, const auto& b) { return rank(a) > rank(b); });
  return absl::OkStatus();
}

}  // namespace tf_plugin
