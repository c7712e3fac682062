#include "cc/passes/rows/sink_repeats.h"

#include <algorithm>
#include <map>

#include "cc/passes/rows/products.h"

namespace tf_plugin {
namespace {

// Of the work on the rows: what it may cost to find that they all differ.
constexpr double kMostForCheck = 0.03;

using Operand = RepeatFlow::Operand;

absl::flat_hash_map<Port, Repeated> ByPort(absl::Span<const Seed> seeds) {
  absl::flat_hash_map<Port, Repeated> by_port;
  for (const Seed& seed : seeds) by_port.emplace(seed.port, seed.repeated);
  return by_port;
}

class RepeatSinker {
 public:
  RepeatSinker(Resizer& resizer, absl::Span<const Repeat> repeats,
               absl::Span<const Seed> seeds,
               const absl::flat_hash_set<NodeId>& stops)
      : resizer_(resizer),
        view_(resizer.view()),
        flow_(resizer, ByPort(seeds), stops,
              [](RepeatId a, RepeatId b, bool) {
                return a == b ? a : kNoRepeat;
              }),
        values_(resizer, flow_, repeats, seeds) {
    FindRegions(seeds, static_cast<int>(repeats.size()));
    for (auto& [root, region] : regions_) Judge(region);
  }

  // Whether the node would run on fewer rows, or be bypassed.
  bool Takes(NodeId id) const { return taken_.contains(id); }

  void Run() {
    Rewriter& rewriter = resizer_.rewriter();
    for (const auto& [id, why] : flow_.refusals()) {
      if (view_.node(id).is(Is::kHeavy)) rewriter.Skipped(Kind::kNode, id, why);
    }
    absl::flat_hash_map<NodeId, const ProductRewrite*> products;
    absl::flat_hash_set<Port> seeds;
    for (const auto& [root, region] : regions_) {
      const NodeId start = region.seeds[0]->port.node;
      if (!region.pays) {
        if (region.is_heavy)
          rewriter.Skipped(Kind::kBlock, start,
                           RepeatOf(region).may_all_differ
                               ? Reason::kCostlyCheck
                               : Reason::kNoGain);
        continue;
      }
      NoteDone(region);
      for (const NodeId id : region.steps) values_.NoteResized(id);
      for (const ProductRewrite& each : region.products)
        products[each.product] = &each;
      for (const Seed* seed : region.seeds) {
        if (seed->is_made_here) seeds.insert(seed->port);
      }
    }
    for (const NodeId id : view_.order()) {
      const auto inputs = view_.data_inputs(id);
      if (values_.IsResized(id)) {
        Resize(*flow_.StepOf(id));
      } else if (inputs.size() == 1 &&
                 (values_.IsResized(inputs[0].node) ||
                  seeds.contains(inputs[0])) &&
                 resizer_.ReadsOnlySizes(id)) {
        resizer_.KeepSizes(id, values_.Distinct(inputs[0]));
      } else {
        for (int i = 0; i < static_cast<int>(inputs.size()); ++i) {
          if (values_.IsResized(inputs[i].node))
            rewriter.SetInput(id, i, values_.Whole(inputs[i]));
        }
      }
    }
    for (const NodeId id : view_.order()) {
      if (const auto found = products.find(id); found != products.end())
        found->second->build();
    }
  }

 private:
  struct Region {
    std::vector<const Seed*> seeds;
    std::vector<NodeId> steps;
    std::vector<ProductRewrite> products;
    bool is_heavy = false;
    bool pays = false;
  };

  const Repeat& RepeatOf(const Region& region) const {
    return values_.repeat(region.seeds[0]->repeated.repeat);
  }

  // What a search finds, all its seeds share. So it is one region, and has an
  // item of its own after those of the nodes.
  int ItemOf(Port port) const {
    const RepeatId id = flow_.At(port)->repeat;
    return values_.repeat(id).is_tile() ? port.node : view_.size() + id;
  }

  void FindRegions(absl::Span<const Seed> seeds, int repeats) {
    UnionFind joined(view_.size() + repeats);
    for (const RepeatFlow::Step& step : flow_.steps()) {
      for (size_t i = 0; i < step.operands.size(); ++i) {
        if (step.operands[i] == Operand::kRepeated)
          joined.Join(ItemOf({step.node, 0}),
                      ItemOf(view_.inputs(step.node)[i]));
      }
    }
    std::vector<ProductRewrite> products = FindProducts();
    for (const ProductRewrite& product : products) {
      for (const Port port : product.taken)
        joined.Join(ItemOf(port), ItemOf(product.taken[0]));
    }
    const auto region_of = [&](Port port) -> Region& {
      return regions_[joined.Root(ItemOf(port))];
    };
    for (const Seed& seed : seeds) {
      if (values_.SeedAt(seed.port) != nullptr)
        region_of(seed.port).seeds.push_back(&seed);
    }
    for (const RepeatFlow::Step& step : flow_.steps()) {
      Region& region = region_of({step.node, 0});
      region.steps.push_back(step.node);
      const Node& node = view_.node(step.node);
      region.is_heavy |= node.is(Is::kHeavy) && !node.is(Is::kSelecting);
    }
    for (ProductRewrite& product : products)
      region_of(product.taken[0]).products.push_back(std::move(product));
  }

  std::vector<ProductRewrite> FindProducts() {
    std::vector<ProductRewrite> products;
    for (const NodeId id : view_.order()) {
      const Node& node = view_.node(id);
      if ((node.op->axes != Axes::kMatMul && node.op->axes != Axes::kEinsum) ||
          node.data_count != 2 || node.def->op() == "_FusedMatMul" ||
          flow_.StepOf(id) != nullptr)
        continue;
      std::optional<ProductRewrite> found = AbsorbRepeat(id, values_);
      if (!found) found = SplitOverConcat(id, values_);
      if (found) products.push_back(*std::move(found));
    }
    return products;
  }

  // The outputs of the node that something needs with all their rows.
  absl::flat_hash_set<Port> NeededWhole(
      NodeId id, const absl::flat_hash_set<NodeId>& spared) const {
    absl::flat_hash_set<Port> needed;
    for (const Consumers::Use use : resizer_.body().consumers().of(id)) {
      const Port port{id, use.slot};
      if (port.is_control() || spared.contains(use.node) ||
          resizer_.ReadsOnlySizes(use.node))
        continue;
      const RepeatFlow::Step* step = flow_.StepOf(use.node);
      if (step == nullptr) needed.insert(port);
      // Only a node with few inputs takes some of them whole.
      for (size_t i = 0; step != nullptr && i < 3 && i < step->operands.size();
           ++i) {
        if (view_.inputs(use.node)[i] == port &&
            step->operands[i] != Operand::kRepeated)
          needed.insert(port);
      }
    }
    return needed;
  }

  bool RegionPays(const Region& region) const {
    const Repeat& repeat = RepeatOf(region);
    double work = 0;
    double saved = 0;
    double added = repeat.time_to_find + TimeOfOps(3);
    absl::flat_hash_set<NodeId> spared;
    for (const ProductRewrite& product : region.products) {
      spared.insert(product.reader);
      saved += product.saved;
      added += product.added;
    }
    for (const Seed* seed : region.seeds) {
      if (seed->is_made_here && NeededWhole(seed->port.node, spared).empty())
        work += resizer_.TimeOnRows(seed->port.node);
    }
    for (const NodeId id : region.steps) {
      work += resizer_.TimeOnRows(id);
      double most = 0;
      const absl::flat_hash_set<Port> needed = NeededWhole(id, spared);
      for (const Port port : needed)
        most = std::max(most, WorkToCopy(port, resizer_.shapes()).time());
      // A gather reads as much as it writes.
      added += most * static_cast<double>(needed.size()) *
               (repeat.is_tile() ? 1 : 2);
    }
    if (repeat.may_all_differ) return added < kMostForCheck * work;
    return Pays(
        saved + (work * (1 - resizer_.Share(repeat.distinct, repeat.rows))),
        added);
  }

  // Rows that may all differ are taken to be all equal.
  void NoteDone(const Region& region) {
    const Repeat& repeat = RepeatOf(region);
    const double left = repeat.may_all_differ
                            ? resizer_.Share(1, repeat.rows)
                            : resizer_.Share(repeat.distinct, repeat.rows);
    std::vector<NodeId> spared = region.steps;
    double whole = 0;
    double saved = 0;
    for (const NodeId id : spared) {
      // However few the rows, a product packs and reads all its weights.
      Work weights;
      const auto& operands = flow_.StepOf(id)->operands;
      for (size_t i = 0;
           view_.node(id).is(Is::kHeavy) &&
           !view_.node(id).is(Is::kSelecting) && i < operands.size();
           ++i) {
        if (operands[i] != Operand::kRepeated)
          weights.bytes +=
              WorkToCopy(view_.inputs(id)[i], resizer_.shapes()).bytes;
      }
      const double time = resizer_.TimeOnRows(id);
      whole += time;
      saved += std::max(0.0, time - std::max(time * left, 2 * weights.time()));
    }
    for (const ProductRewrite& each : region.products) {
      spared.push_back(each.product);
      whole += resizer_.TimeOnRows(each.product);
      saved += each.saved - each.added;
    }
    for (const Seed* seed : region.seeds) {
      if (!seed->is_made_here) spared.push_back(seed->port.node);
    }
    resizer_.rewriter().Did(Kind::kBlock, region.seeds[0]->port.node, spared,
                            saved / std::max(1.0, whole));
  }

  void Judge(Region& region) {
    if (region.steps.empty() && region.products.empty()) return;
    region.pays = RegionPays(region);
    if (!region.pays && !region.products.empty() && !region.steps.empty()) {
      region.products.clear();
      region.pays = RegionPays(region);
    }
    if (!region.pays) return;
    taken_.insert(region.steps.begin(), region.steps.end());
    for (const Seed* seed : region.seeds) taken_.insert(seed->port.node);
  }

  void Resize(const RepeatFlow::Step& step) {
    const auto inputs = view_.data_inputs(step.node);
    const Size rows = values_.CountOf(step.repeat);
    std::vector<Port> taken;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const bool repeats = step.operands[i] == Operand::kRepeated;
      Port input =
          repeats ? values_.Distinct(inputs[i]) : values_.Whole(inputs[i]);
      if (const std::optional<Factor>& factor = step.passage.inputs[i];
          factor && !repeats)
        input = resizer_.FirstRows(
            input, factor->axis,
            resizer_.sizes().Times({factor->outer, rows, factor->inner}),
            step.node);
      taken.push_back(input);
    }
    resizer_.Resize(step.node, step.passage, rows, std::move(taken));
  }

  Resizer& resizer_;
  const GraphView& view_;
  const RepeatFlow flow_;
  RepeatedValues values_;
  std::map<int, Region> regions_;
  absl::flat_hash_set<NodeId> taken_;
};

}  // namespace

// The gradient of a gather is a list of rows, one for each use. So where one
// may be taken, no lookup in a variable gets fewer rows, and no gather is
// added.
absl::Status SinkRepeats(Resizer& resizer, absl::Span<const Repeat> repeats,
                         absl::Span<const Seed> seeds,
                         absl::flat_hash_set<NodeId> stops) {
  Rewriter& rewriter = resizer.rewriter();
  Module& module = rewriter.module();
  const BodyId body = rewriter.body_id();
  if (!module.MayBeDifferentiated(body)) {
    RepeatSinker(resizer, repeats, seeds, stops).Run();
    return absl::OkStatus();
  }
  TFP_ASSIGN_OR_RETURN(
      std::vector<NodeId> lookups,
      module.SparseGradientsIn(body, resizer.view(), module.function(body)));
  std::vector<Seed> dense;
  for (const Seed& seed : seeds) {
    if (resizer.view().node(seed.port.node).is(Is::kLookup)) {
      lookups.push_back(seed.port.node);
    } else {
      dense.push_back(seed);
    }
  }
  const RepeatSinker if_served(resizer, repeats, seeds, stops);
  for (const NodeId id : lookups) {
    if (!stops.insert(id).second || !if_served.Takes(id)) continue;
    Remarks::About about =
        module.About(Kind::kBlock, body, *rewriter.view().node(id).def);
    about.heavy = true;  // For the tower behind it.
    module.remarks().Skipped(about, Reason::kSparseGradient);
  }
  RepeatSinker(resizer, repeats, dense, stops).Run();
  return absl::OkStatus();
}

}  // namespace tf_plugin
