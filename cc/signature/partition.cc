#include "cc/signature/partition.h"

#include <algorithm>
#include <numeric>

namespace tf_plugin {

Partition::Partition(const WeightedGraph& graph)
    : graph_(&graph),
      vertices_(graph.size()),
      position_(graph.size()),
      cell_of_(graph.size()),
      cell_end_(graph.size()),
      queued_(graph.size()),
      touch_of_(graph.size(), -1) {
  std::iota(vertices_.begin(), vertices_.end(), 0);
  std::stable_sort(vertices_.begin(), vertices_.end(), [&](int a, int b) {
    return graph.colors[a] < graph.colors[b];
  });
  int cell = 0;
  for (int at = 0; at < graph.size(); ++at) {
    const int vertex = vertices_[at];
    if (at == 0 || graph.colors[vertex] != graph.colors[vertices_[cell]]) {
      cell = at;
      ++cell_count_;
      Enqueue(cell);
    }
    position_[vertex] = at;
    cell_of_[vertex] = cell;
    cell_end_[cell] = at + 1;
  }
  // Small cells first: they are cheap, and often settle the large ones.
  std::stable_sort(queue_.begin(), queue_.end(),
                   [&](int a, int b) { return cell_size(a) > cell_size(b); });
  Refine();
}

void Partition::Isolate(int vertex) {
  Split({Touch{cell_of_[vertex], vertex, 0}});
  Refine();
}

void Partition::Enqueue(int cell) {
  if (queued_[cell] == 0) queue_.push_back(cell);
  queued_[cell] = 1;
}

void Partition::Refine() {
  while (!queue_.empty()) {
    const int splitter = queue_.back();
    queue_.pop_back();
    queued_[splitter] = 0;
    if (is_discrete()) continue;
    touched_.clear();
    for (int at = splitter; at < cell_end_[splitter]; ++at) {
      for (const auto& link : graph_->links_of(vertices_[at])) {
        const int cell = cell_of_[link.to];
        if (cell_size(cell) == 1) continue;
        if (touch_of_[link.to] < 0) {
          touch_of_[link.to] = static_cast<int>(touched_.size());
          touched_.push_back({cell, link.to, 0});
        }
        touched_[touch_of_[link.to]].weight += link.weight;
      }
    }
    for (const Touch& touch : touched_) touch_of_[touch.vertex] = -1;
    const auto before = [](const Touch& a, const Touch& b) {
      return a.cell != b.cell ? a.cell < b.cell : a.weight < b.weight;
    };
    if (!std::is_sorted(touched_.begin(), touched_.end(), before)) {
      std::sort(touched_.begin(), touched_.end(), before);
    }
    for (size_t first = 0, last = 0; first < touched_.size(); first = last) {
      while (last < touched_.size() &&
             touched_[last].cell == touched_[first].cell) {
        ++last;
      }
      Split(absl::MakeConstSpan(touched_).subspan(first, last - first));
    }
  }
}

// The untouched vertices keep the cell; the touched follow, in order of weight.
void Partition::Split(absl::Span<const Touch> touched) {
  const int cell = touched.front().cell;
  const int end = cell_end_[cell];
  int at = end - static_cast<int>(touched.size());
  if (at == cell && touched.front().weight == touched.back().weight) return;
  int part = cell;
  for (size_t i = 0; i < touched.size(); ++i, ++at) {
    if (at > cell && (i == 0 || touched[i].weight != touched[i - 1].weight)) {
      cell_end_[part] = at;
      part = at;
      ++cell_count_;
    }
    const int vertex = touched[i].vertex;
    position_[vertices_[at]] = position_[vertex];
    std::swap(vertices_[at], vertices_[position_[vertex]]);
    position_[vertex] = at;
    cell_of_[vertex] = part;
  }
  cell_end_[part] = end;

  int skipped = cell;
  if (queued_[cell] == 0) {
    for (part = cell; part < end; part = cell_end_[part]) {
      if (cell_size(part) > cell_size(skipped)) skipped = part;
    }
  }
  for (part = cell; part < end; part = cell_end_[part]) {
    if (part != skipped) Enqueue(part);
  }
}

}  // namespace tf_plugin
