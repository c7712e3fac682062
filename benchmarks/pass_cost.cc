// The pipeline's time beside Grappler's own CSE, and how it grows with a graph.
//
//   pass_cost GRAPH.pb ...      (`make benchmark-cost` supplies the graphs)
#include <malloc.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <functional>

#include "cc/grappler/optimizer.h"
#include "tensorflow/core/common_runtime/device_set.h"
#include "tensorflow/core/grappler/clusters/virtual_cluster.h"
#include "tensorflow/core/grappler/grappler_item.h"
#include "tensorflow/core/grappler/optimizers/common_subgraph_elimination.h"

namespace tf_plugin {
namespace {

using tensorflow::grappler::GrapplerItem;

constexpr int kRounds = 9;

NodeDef& Add(GrapplerItem& item, const std::string& name, const char* op,
             const std::vector<std::string>& inputs,
             const char* type_attr = "T") {
  NodeDef& node = *item.graph.add_node();
  node.set_name(name);
  node.set_op(op);
  node.set_device("/job:localhost/replica:0/task:0/device:CPU:0");
  for (const std::string& input : inputs) node.add_input(input);
  (*node.mutable_attr())[type_attr].set_type(tensorflow::DT_FLOAT);
  item.fetch = {name};
  return node;
}

void AddConstant(GrapplerItem& item, const std::string& name,
                 std::string content) {
  NodeDef& node = Add(item, name, "Const", {}, "dtype");
  TensorProto& tensor = *(*node.mutable_attr())["value"].mutable_tensor();
  tensor.set_dtype(tensorflow::DT_FLOAT);
  tensor.mutable_tensor_shape()->add_dim()->set_size(
      static_cast<int64_t>(content.size() / sizeof(float)));
  tensor.set_tensor_content(std::move(content));
}

// Dense layers, each with a variable of its own and a copy of one constant.
GrapplerItem Chain(int layers) {
  GrapplerItem item;
  std::string x = Add(item, "x", "Placeholder", {}, "dtype").name();
  for (int i = 0; i < layers; ++i) {
    const std::string scope = absl::StrCat("model/layer_", i, "/");
    Add(item, scope + "kernel", "VarHandleOp", {}, "dtype");
    Add(item, scope + "read", "ReadVariableOp", {scope + "kernel"}, "dtype");
    Add(item, scope + "product", "MatMul", {x, scope + "read"});
    AddConstant(item, scope + "scale", "abcd");
    x = Add(item, scope + "scaled", "Mul", {scope + "product", scope + "scale"})
            .name();
  }
  return item;
}

// A running sum of reads, so that each node waits for one more write.
GrapplerItem Writes(int count) {
  GrapplerItem item;
  std::string sum = Add(item, "x", "Placeholder", {}, "dtype").name();
  for (int i = 0; i < count; ++i) {
    const std::string v = absl::StrCat("v", i);
    Add(item, v, "VarHandleOp", {}, "dtype");
    Add(item, v + "/write", "AssignAddVariableOp", {v, "x"}, "dtype");
    Add(item, v + "/read", "ReadVariableOp", {v, "^" + v + "/write"}, "dtype");
    Add(item, v + "/again", "ReadVariableOp", {v, "^" + v + "/write"}, "dtype");
    sum =
        Add(item, v + "/sum", "AddN", {sum, v + "/read", v + "/again"}).name();
    (*item.graph.mutable_node()->rbegin()->mutable_attr())["N"].set_i(3);
  }
  return item;
}

// 100 constants of 5 MB. Every tenth repeats the one before it.
GrapplerItem Constants() {
  GrapplerItem item;
  std::string x = Add(item, "x", "Placeholder", {}, "dtype").name();
  std::string content(5'000'000, '\0');
  uint32_t noise = 1;
  for (int i = 0; i < 100; ++i) {
    for (size_t at = 0; i % 10 != 9 && at < content.size(); ++at) {
      noise = noise * 1664525 + 1013904223;
      content[at] = static_cast<char>(noise >> 24);
    }
    const std::string name = absl::StrCat("weights", i);
    AddConstant(item, name, content);
    x = Add(item, name + "/apply", "Mul", {x, name}).name();
  }
  return item;
}

// Fetches the nodes that nothing consumes.
GrapplerItem Load(const char* path) {
  GrapplerItem item;
  std::ifstream file(path, std::ios::binary);
  if (!item.graph.ParseFromIstream(&file)) {
    std::fprintf(stderr, "%s is not a GraphDef\n", path);
    std::exit(1);
  }
  absl::flat_hash_set<std::string> consumed;
  for (const NodeDef& node : item.graph.node()) {
    for (const std::string& input : node.input()) {
      consumed.insert(input.substr(input[0] == '^' ? 1 : 0, input.find(':')));
    }
  }
  for (const NodeDef& node : item.graph.node()) {
    if (!consumed.contains(node.name())) item.fetch.push_back(node.name());
  }
  return item;
}

struct Timing {
  double seconds;
  int nodes_left;
};

Timing Time(tensorflow::grappler::GraphOptimizer& optimizer,
            const GrapplerItem& item) {
  // As an executor calls it. With no devices, the graph would count as stored.
  const tensorflow::DeviceSet devices;
  tensorflow::grappler::VirtualCluster cluster(&devices);
  GraphDef result;
  malloc_trim(0);  // Or this run would pay for tidying up after the last.
  const auto start = std::chrono::steady_clock::now();
  const absl::Status status = optimizer.Optimize(&cluster, item, &result);
  const std::chrono::duration<double> taken =
      std::chrono::steady_clock::now() - start;
  if (!status.ok() && !absl::IsAborted(status)) {
    std::fprintf(stderr, "%s\n", status.ToString().c_str());
    std::exit(1);
  }
  return {taken.count(), (status.ok() ? result : item.graph).node_size()};
}

double Median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

void Compare(Optimizer& ours, const std::string& name,
             const GrapplerItem& item) {
  tensorflow::grappler::CommonSubgraphElimination stock;
  std::vector<double> seconds;
  std::vector<double> ratios;
  Timing theirs{};
  Timing mine{};
  for (int round = 0; round < kRounds; ++round) {
    theirs = Time(stock, item);
    mine = Time(ours, item);
    seconds.push_back(mine.seconds);
    ratios.push_back(mine.seconds / theirs.seconds);
  }
  std::printf("| %s | %d | %d | %d | %.1f | %.2f |\n", name.c_str(),
              item.graph.node_size(), theirs.nodes_left, mine.nodes_left,
              1e3 * Median(seconds), Median(ratios));
}

double KilobytesOf(std::string_view field) {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != field) {
  }
  double kilobytes = 0;
  status >> kilobytes;
  return kilobytes;
}

// How far one run lifts the process's resident memory, its output included.
double PeakMegabytes(Optimizer& ours, const GrapplerItem& item) {
  malloc_trim(0);
  std::ofstream("/proc/self/clear_refs") << "5";  // Resets the high-water mark.
  const double before = KilobytesOf("VmRSS:");
  Time(ours, item);
  return (KilobytesOf("VmHWM:") - before) / 1024;
}

void Scale(Optimizer& ours, const char* name,
           const std::function<GrapplerItem(int)>& make) {
  tensorflow::grappler::CommonSubgraphElimination stock;
  for (const int size : {2'000, 20'000}) {
    const GrapplerItem small = make(size);
    const GrapplerItem large = make(10 * size);
    const double memory =
        PeakMegabytes(ours, large) / PeakMegabytes(ours, small);
    const auto growth = [&](tensorflow::grappler::GraphOptimizer& optimizer,
                            int rounds) {
      std::vector<double> ratios;
      ratios.reserve(rounds);
      for (int round = 0; round < rounds; ++round) {
        const double seconds = Time(optimizer, large).seconds;
        ratios.push_back(seconds / Time(optimizer, small).seconds);
      }
      return Median(ratios);
    };
    std::printf("| %s | %d to %d | %.1f | %.1f | %.1f |\n", name,
                small.graph.node_size(), large.graph.node_size(),
                growth(ours, kRounds), memory, growth(stock, 1));
  }
}

}  // namespace
}  // namespace tf_plugin

int main(int argc, char** argv) {
  using namespace tf_plugin;
  Optimizer ours(Optimizer::Mode::kCustom);
  if (!ours.Init(nullptr).ok()) return 1;
  std::puts(
      "| Graph | Nodes | After stock CSE | After the plugin | Plugin, ms | "
      "Over stock CSE's time |\n"
      "|---|---|---|---|---|---|");
  for (int i = 1; i < argc; ++i) {
    Compare(ours, std::filesystem::path(argv[i]).stem(), Load(argv[i]));
  }
  Compare(ours, "chain of 5,000 layers", Chain(5'000));
  Compare(ours, "10,000 variable writes", Writes(10'000));
  Compare(ours, "500 MB of constants", Constants());
  std::puts(
      "\n| Graph | Nodes | Growth in time | In memory | In stock CSE's time "
      "|\n|---|---|---|---|---|");
  Scale(ours, "chain", Chain);
  Scale(ours, "writes", Writes);
}
