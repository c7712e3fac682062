#include "cc/report/summary.h"

#include <algorithm>
#include <tuple>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "cc/analysis/cost.h"

namespace tf_plugin {
namespace {

using Parts = std::vector<std::string_view>;

// Without the scopes that inlining adds.
Parts PartsOf(std::string_view name) {
  Parts parts = absl::StrSplit(name, '/');
  const auto is_call = [](std::string_view part) {
    return absl::StrContains(part, "PartitionedCall");
  };
  parts.erase(std::remove_if(parts.begin(), parts.end() - 1, is_call),
              parts.end() - 1);
  return parts;
}

}  // namespace

std::string DescribeScope(const std::vector<std::string_view>& names) {
  if (names.empty()) return "";
  const Parts first = PartsOf(names.front());
  const Parts last = PartsOf(names.back());
  auto shared = first.end();
  for (const std::string_view name : names) {
    const Parts parts = PartsOf(name);
    shared =
        std::mismatch(first.begin(), shared, parts.begin(), parts.end()).first;
  }
  const size_t depth = shared - first.begin();
  std::string scope = absl::StrJoin(first.begin(), shared, "/");
  if (depth >= first.size() || depth >= last.size()) return scope;
  // Below a scope of their own, the names of single ops add nothing.
  if (depth > 0 && depth + 1 == first.size() && depth + 1 == last.size())
    return scope;
  if (depth > 0) scope += '/';
  if (first[depth] == last[depth])
    return absl::StrCat(scope, first[depth], " and others");
  return absl::StrCat(scope, "{", first[depth], " .. ", last[depth], "}");
}

std::vector<std::pair<std::string, int>> CountOps(
    const std::vector<std::string_view>& ops) {
  absl::flat_hash_map<std::string_view, int> counts;
  for (const std::string_view op : ops) ++counts[op];
  std::vector<std::pair<std::string, int>> sorted(counts.begin(), counts.end());
  const auto rank = [](const auto& entry) {
    const bool is_input =
        entry.first == "Const" || entry.first == "ReadVariableOp";
    return std::tuple(!IsHeavy(entry.first), is_input, -entry.second,
                      std::string_view(entry.first));
  };
  std::sort(sorted.begin(), sorted.end(),
            [&](const auto& a, const auto& b) { return rank(a) < rank(b); });
  return sorted;
}

}  // namespace tf_plugin
