#include "cc/grappler/guarded_run.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <exception>
#include <mutex>

namespace tf_plugin {
namespace {

struct State {
  std::mutex mutex;
  std::shared_ptr<const Options> options;
  std::vector<std::pair<std::vector<Run>*, bool>> recorders;  // And if alone.
  std::atomic<bool> suspended{false};
  std::atomic<int64_t> nanoseconds{0};
};

// Never destroyed: TensorFlow's threads can outlive static destructors.
State& TheState() {
  static auto* const state = new State;
  return *state;
}

bool IsRecording() {
  const std::scoped_lock lock(TheState().mutex);
  return !TheState().recorders.empty();
}

// TensorFlow's log hides INFO and WARNING at levels that users commonly set.
void PrintLine(std::string_view message) {
  std::fputs(absl::StrCat("tf_plugin: ", message, "\n").c_str(), stderr);
}

}  // namespace

std::shared_ptr<const Options> OptionsInForce() {
  const std::scoped_lock lock(TheState().mutex);
  return TheState().options;
}

void SetOptionsInForce(std::shared_ptr<const Options> options) {
  const std::scoped_lock lock(TheState().mutex);
  TheState().options = std::move(options);
}

void SetSuspended(bool suspended) { TheState().suspended = suspended; }

Recorder::Recorder() : Recorder(false) {}

Recorder::Recorder(bool alone) {
  const std::scoped_lock lock(TheState().mutex);
  TheState().recorders.emplace_back(&runs_, alone);
}

Recorder::~Recorder() {
  const std::scoped_lock lock(TheState().mutex);
  auto& recorders = TheState().recorders;
  recorders.erase(
      std::find_if(recorders.begin(), recorders.end(),
                   [&](const auto& each) { return each.first == &runs_; }));
}

std::vector<Run> Recorder::Take() {
  const std::scoped_lock lock(TheState().mutex);
  return std::exchange(runs_, {});
}

double SecondsInPlugin() {
  return std::chrono::duration<double>(
             std::chrono::nanoseconds(TheState().nanoseconds))
      .count();
}

void LogChange(std::string_view graph_name, const Statistics& statistics) {
  std::string line =
      absl::StrCat(graph_name, ": ", statistics.nodes_before, " -> ",
                   statistics.nodes_after, " nodes; merged ",
                   statistics.merged_nodes, " nodes, ", statistics.merged_loops,
                   " loops, ", statistics.merged_functions, " functions");
  const auto add = [&](const char* verb, int count, const char* nouns) {
    if (count > 0) absl::StrAppend(&line, "; ", verb, " ", count, " ", nouns);
  };
  add("tied", statistics.tied_gathers, "gathers");
  add("hoisted", statistics.hoisted_nodes, "nodes");
  add("cached", statistics.cached_blocks, "blocks");
  PrintLine(line);
}

void Warn(std::string_view message) {
  PrintLine(absl::StrCat("warning: ", message));
}

bool RunGuarded(std::string_view adapter, std::string_view graph_name,
                const Options& options,
                absl::FunctionRef<absl::StatusOr<bool>(Statistics&)> optimize,
                Snapshot before, Snapshot after) {
  if (TheState().suspended) return false;
  const auto start = std::chrono::steady_clock::now();
  Run run;
  bool changed = false;
  try {
    run.adapter = adapter;
    run.graph_name = graph_name;
    run.statistics.detailed = IsRecording();
    if (run.statistics.detailed) {
      run.after = run.before = std::make_shared<GraphDef>(before());
    }
    const absl::StatusOr<bool> result = optimize(run.statistics);
    run.status = result.status();
    changed = result.value_or(false);
    if (changed && run.before != nullptr) {
      run.after = std::make_shared<GraphDef>(after());
    }
  } catch (const std::exception& error) {
    run.status = absl::InternalError(error.what());
  }
  if (!run.status.ok()) {
    Warn(absl::StrCat("left ", graph_name, " alone: ", run.status.message()));
    run.statistics = {};
  } else if (changed && options.log) {
    LogChange(absl::StrCat(graph_name, " (", adapter, ")"), run.statistics);
  }
  if (run.before != nullptr) {
    const std::scoped_lock lock(TheState().mutex);
    const auto& recorders = TheState().recorders;
    for (auto each = recorders.rbegin(); each != recorders.rend(); ++each) {
      each->first->push_back(run);
      if (each->second) break;
    }
  }
  TheState().nanoseconds +=
      std::chrono::nanoseconds(std::chrono::steady_clock::now() - start)
          .count();
  return changed;
}

}  // namespace tf_plugin
