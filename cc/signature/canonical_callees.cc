#include "cc/signature/canonical_callees.h"

#include <algorithm>

#include "cc/signature/bytes.h"
#include "cc/signature/function_classes.h"
#include "tsl/platform/hash.h"

namespace tf_plugin {

absl::Status CanonicalCallees::Add(absl::Span<const FunctionId> roots) {
  TFP_ASSIGN_OR_RETURN(const std::vector<FunctionId> groups,
                       library_.CalleesFirst(roots));
  for (const FunctionId group : groups) TFP_RETURN_IF_ERROR(AddGroup(group));
  return absl::OkStatus();
}

LabelRules CanonicalCallees::Rules() const {
  LabelRules rules;
  rules.append_function = [this](std::string_view name, std::string& out) {
    const FunctionId id = library_.Find(name);
    const bool bound = id != kNoFunction && !tags_[id].empty();
    AppendNumber(bound, out);
    AppendText(bound ? tags_[id] : name, out);
  };
  return rules;
}

void CanonicalCallees::AppendTable(std::string& out) const {
  std::vector<std::pair<std::string_view, std::string_view>> rows;
  rows.reserve(tag_of_form_.size());
  for (const auto& [form, tag] : tag_of_form_) rows.emplace_back(tag, form);
  std::sort(rows.begin(), rows.end());
  AppendNumber(static_cast<int64_t>(rows.size()), out);
  for (const auto& [tag, form] : rows) {
    AppendText(tag, out);
    AppendText(form, out);
  }
}

absl::StatusOr<std::string> CanonicalCallees::FormOf(FunctionId id) const {
  const FunctionDef& function = library_.function(id);
  const LabelWriter writer(Rules());
  std::string form;
  if (function.signature().attr_size() > 0) {
    // A template has no graph until it is called, so it counts as written.
    form = "T";
    writer.AppendFunctionHeader(function, form);
    for (const NodeDef& def : function.node_def()) {
      writer.AppendNode({&def, &library_.Op(def.op()), def.device()}, form);
      AppendText(def.name(), form);
      AppendNumber(def.input_size(), form);
      for (const std::string& input : def.input()) AppendText(input, form);
    }
    for (const auto& arg : function.signature().output_arg()) {
      const auto source = function.ret().find(arg.name());
      AppendText(source == function.ret().end() ? "" : source->second, form);
    }
    AppendText(function.signature().SerializeAsString(), form);
  } else if (function.node_def().empty() && function.ret().empty()) {
    form = absl::StrCat("S", library_.name(id));
  } else {
    const absl::StatusOr<std::string> body =
        FormOfFunction(function, library_, writer);
    TFP_RETURN_IF_ERROR(InFunction(library_.name(id), body.status()));
    form = "B" + *body;
  }
  AppendText(library_.gradient(id), form);
  return form;
}

absl::Status CanonicalCallees::AddGroup(FunctionId group) {
  std::vector<std::pair<std::string, FunctionId>> members;
  for (const FunctionId id : library_.variants(group)) {
    TFP_ASSIGN_OR_RETURN(std::string form, FormOf(id));
    members.emplace_back(std::move(form), id);
  }
  std::sort(members.begin(), members.end());
  absl::flat_hash_map<FunctionId, int> place;  // Equal members share one.
  for (int i = 0; i < static_cast<int>(members.size()); ++i) {
    const bool repeats = i > 0 && members[i].first == members[i - 1].first;
    const int at = repeats ? place[members[i - 1].second] : i;
    place[members[i].second] = at;
  }
  std::string whole;
  for (const auto& [form, id] : members) {
    AppendText(form, whole);
    for (const std::string_view attr : kPartnerAttrs) {
      const AttrValue* name = FindAttr(library_.function(id).attr(), attr);
      const auto partner =
          name == nullptr ? place.end() : place.find(library_.Find(name->s()));
      AppendNumber(partner == place.end() ? -1 : partner->second, whole);
    }
  }
  const uint64_t hash = tsl::Hash64(whole);
  const auto [entry, is_new] = tag_of_form_.try_emplace(std::move(whole));
  if (is_new) entry->second = absl::StrCat(hash, "/", forms_with_hash_[hash]++);
  for (const auto& [id, at] : place)
    tags_[id] = absl::StrCat(entry->second, "/", at);
  return absl::OkStatus();
}

}  // namespace tf_plugin
