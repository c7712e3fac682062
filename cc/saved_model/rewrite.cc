#include "cc/saved_model/rewrite.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_join.h"
#include "cc/graph/function_source.h"
#include "cc/saved_model/branches.h"
#include "cc/saved_model/calls.h"
#include "cc/saved_model/merge_across_calls.h"
#include "cc/saved_model/merge_stored_values.h"
#include "cc/saved_model/outline.h"
#include "cc/saved_model/serving_only.h"
#include "cc/saved_model/share_constants.h"
#include "cc/saved_model/share_functions.h"
#include "cc/saved_model/trim.h"
#include "tsl/platform/hash.h"

namespace tf_plugin {
namespace {

// Each round shrinks the model, and no known one needs this many.
constexpr int kMostRounds = 32;

// Notes the ops that limit the rewrite. Returns whether one rules it all out.
absl::StatusOr<bool> Survey(const GraphDef& graph, const Interface& interface,
                            std::vector<std::string>& notes) {
  TFP_ASSIGN_OR_RETURN(Library library, Library::Of(graph.library()));
  TFP_RETURN_IF_ERROR(
      GraphDefSource(graph, interface, library).View().status());
  std::set<std::string> unknown;
  std::set<std::string> writers;
  std::string ban;
  ForEachNode(graph, [&](const NodeDef& node) {
    const OpTraits& op = library.Op(node.op());
    if (op.def == nullptr) unknown.insert(node.op());
    if (op.verdict.overwrites_inputs || IsInPlace(node, op))
      writers.insert(node.op());
    if (!IsForTpu(op, node.device()) || !ban.empty()) return;
    ban = absl::StrCat("Nothing was merged, because of node '", node.name(),
                       "' (", node.op(),
                       "): ", Describe(Reason::kTpu).explanation, ".");
  });
  if (!ban.empty()) notes.push_back(ban);
  if (!writers.empty()) {
    notes.push_back(
        absl::StrCat("Values that these ops could overwrite were left alone: ",
                     absl::StrJoin(writers, ", "), "."));
  }
  if (!unknown.empty()) {
    notes.push_back(absl::StrCat("Ops that are not loaded were left alone: ",
                                 absl::StrJoin(unknown, ", "), "."));
  }
  return !ban.empty();
}

// A loader fills in default attrs from this list.
void ListNewOps(MetaGraphDef& model) {
  if (model.meta_info_def().stripped_op_list().op_size() == 0) return;
  auto& listed =
      *model.mutable_meta_info_def()->mutable_stripped_op_list()->mutable_op();
  std::set<std::string> missing;
  ForEachNode(std::as_const(model).graph_def(), [&](const NodeDef& node) {
    const std::string& op = node.op();
    if (IsPartitionedCall(node) || op == "Identity" || op == "IdentityN" ||
        op == "NoOp")
      missing.insert(op);
  });
  for (const OpDef& op : listed) missing.erase(op.name());
  if (missing.empty()) return;
  for (const std::string& op : missing) *listed.Add() = *TraitsOfOp(op).def;
  std::sort(
      listed.pointer_begin(), listed.pointer_end(),
      [](const OpDef* a, const OpDef* b) { return a->name() < b->name(); });
}

using Fingerprints = absl::flat_hash_map<std::string, uint64_t>;

Fingerprints FingerprintsOf(const GraphDef& graph) {
  Fingerprints fingerprints;
  for (const FunctionDef& function : graph.library().function())
    fingerprints[function.signature().name()] =
        tsl::Hash64(Serialized(function));
  return fingerprints;
}

absl::Status RenameFunctionsChangedSince(const Fingerprints& before,
                                         MetaGraphDef& model) {
  const auto is_changed = [&](const FunctionDef& function) {
    const auto old = before.find(function.signature().name());
    return old != before.end() &&
           old->second != tsl::Hash64(Serialized(function));
  };
  TFP_ASSIGN_OR_RETURN(
      const Renames renames,
      RenameChangedFunctions(is_changed, *model.mutable_graph_def()));
  for (const auto& [name, new_name] : renames) {
    if (!model.meta_info_def().function_aliases().contains(name)) continue;
    auto& aliases = *model.mutable_meta_info_def()->mutable_function_aliases();
    aliases[new_name] = std::string(aliases.at(name));
    aliases.erase(name);
  }
  return absl::OkStatus();
}

absl::Status MergeValuesAndFunctions(Job& job, bool inlines) {
  TFP_ASSIGN_OR_RETURN(const auto functions, StoredLibrary::Of(job));
  Library& library = functions->library();
  FunctionClasses classes(library, job.may_be_differentiated);
  Statistics statistics;
  const PassContext context{job.options,       library, functions->effects(),
                            functions->uses(), classes, statistics,
                            /*is_stored=*/true};
  CallInliner inliner(job, *functions);
  for (const FunctionId group : functions->groups()) {
    for (const FunctionId id : library.variants(group)) {
      if (job.options.merge_values && !functions->IsFrozen(id)) {
        TFP_RETURN_IF_ERROR(MergeValuesInBody(id, context));
        functions->Commit(id);
        if (inlines && IsOrdinary(library.function(id))) {
          TFP_RETURN_IF_ERROR(inliner.MergeAcrossCalls(id, context));
          functions->Commit(id);
        }
      }
      inliner.Summarize(id);
    }
    if (job.options.merge_functions) TFP_RETURN_IF_ERROR(classes.Add(group));
  }
  if (job.options.merge_values)
    TFP_RETURN_IF_ERROR(MergeValuesInMainGraph(job, context));
  job.changes.merged_values += statistics.merged_nodes;
  return ShareFunctions(job, *functions, classes);
}

class Rewriter {
 public:
  Rewriter(Job& job, const RewriteRequest& request)
      : job_(job), request_(request) {
    if (!job.model.has_object_graph_def())
      fingerprints_ = FingerprintsOf(job.model.graph_def());
  }

  // Inlining makes a model quicker, but can make it larger.
  absl::Status RunWithin(int64_t most_bytes, std::vector<std::string>& notes) {
    const std::string original = Serialized(job_.model);
    for (const bool inlines : {true, false}) {
      TFP_RETURN_IF_ERROR(RunAllPasses(inlines));
      if (Bytes() <= most_bytes) return absl::OkStatus();
      const bool inlined = job_.changes.inlined_calls > 0;
      notes.emplace_back(
          inlined ? "Twins in different functions were left apart: inlining "
                    "would make the model larger."
                  : "Nothing was merged: that would make the model larger.");
      job_.changes = {};
      if (!job_.model.ParseFromString(original))
        return absl::InternalError("the original graph did not parse again");
      if (!inlined) break;
    }
    return absl::OkStatus();
  }

  int64_t Bytes() const {
    return static_cast<int64_t>(job_.model.ByteSizeLong()) +
           job_.constants.BytesOf(job_.model.graph_def());
  }

 private:
  absl::Status RunAllPasses(bool inlines) {
    std::string before = Serialized(job_.model);
    bool changed = false;
    for (int round = 1; round <= kMostRounds; ++round) {
      const Changes changes = job_.changes;
      Announce("Merging", round);
      TFP_RETURN_IF_ERROR(MergeValuesAndFunctions(job_, inlines));
      if (job_.options.merge_functions)
        TFP_RETURN_IF_ERROR(DropUnreachableFunctions(job_.model));
      if (job_.may_be_differentiated &&
          job_.changes.inlined_calls > changes.inlined_calls) {
        TFP_RETURN_IF_ERROR(GiveEachOpItsOwnBranches(job_.model));
      }
      if (job_.options.trim && job_.model.has_object_graph_def())
        TFP_RETURN_IF_ERROR(Trim(job_));
      if (job_.options.share_constants)
        TFP_RETURN_IF_ERROR(ShareConstants(job_));
      if (job_.options.outline && job_.MayAddCalls()) {
        Announce("Outlining", round);
        TFP_RETURN_IF_ERROR(Outline(job_));
      }
      std::string after = Serialized(job_.model);
      if (after == before) {
        job_.changes = changes;  // Pinned twins are found again in every round.
        break;
      }
      before = std::move(after);
      changed = true;
    }
    if (job_.changes.merged_values > 0)
      TFP_RETURN_IF_ERROR(AddStoredGuards(job_));
    if (changed) ListNewOps(job_.model);
    // Python's loader gives an object graph's functions new names itself.
    return job_.model.has_object_graph_def()
               ? absl::OkStatus()
               : RenameFunctionsChangedSince(fingerprints_, job_.model);
  }

  void Announce(std::string_view step, int round) const {
    if (request_.progress)
      request_.progress(absl::StrCat(step, ", round ", round));
  }

  Job& job_;
  const RewriteRequest& request_;
  Fingerprints fingerprints_;
};

}  // namespace

absl::StatusOr<RewriteReport> RewriteMetaGraph(MetaGraphDef& model,
                                               const RewriteRequest& request) {
  RewriteReport report;
  ConstantStore constants;
  constants.TakeFrom(*model.mutable_graph_def());
  Job job{model,     request.options,          request.interface,
          constants, !request.signatures_only, {}};
  Rewriter rewriter(job, request);
  const int64_t bytes = rewriter.Bytes();
  if (request.signatures_only) TFP_RETURN_IF_ERROR(KeepOnlyWhatServes(job));
  TFP_ASSIGN_OR_RETURN(
      const bool banned,
      Survey(model.graph_def(), request.interface, report.notes));
  if (!banned) TFP_RETURN_IF_ERROR(rewriter.RunWithin(bytes, report.notes));
  constants.GiveBackTo(*model.mutable_graph_def());
  if (job.inlining_hit_limit) {
    report.notes.emplace_back(absl::StrCat(
        "Twins in different functions may be left: calls were followed only ",
        kMostCallDepth,
        " deep, and up to a total size that grows with the model's."));
  }
  report.changes = job.changes;
  return report;
}

}  // namespace tf_plugin
