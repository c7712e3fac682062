#include "cc/report/access_order.h"

#include <algorithm>

namespace tf_plugin {

AccessOrder::Past AccessOrder::Join(const Past& a, const Past& b) {
  if (a == nullptr) return b;
  if (b == nullptr || a == b) return a;
  auto both = std::make_shared<std::vector<int>>();
  std::set_union(a->begin(), a->end(), b->begin(), b->end(),
                 std::back_inserter(*both));
  if (both->size() == a->size()) return a;
  if (both->size() == b->size()) return b;
  return both;
}

int AccessOrder::Add(int resource, bool is_write, Past& past) {
  auto now = past == nullptr ? std::make_shared<std::vector<int>>()
                             : std::make_shared<std::vector<int>>(*past);
  int writes_before = 0;
  for (const int earlier : *now) {
    auto& [its_resource, it_writes, before, after] = accesses_[earlier];
    if (its_resource != resource) continue;
    writes_before += it_writes;
    after += is_write;
  }
  now->push_back(static_cast<int>(accesses_.size()));
  accesses_.push_back({resource, is_write, writes_before, 0});
  past = std::move(now);
  return writes_before;
}

}  // namespace tf_plugin
