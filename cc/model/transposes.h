#pragma once

#include <map>

#include "cc/model/constant_store.h"

namespace tf_plugin {

// For each of `references` that is a matrix, and bit for bit the transpose of
// an earlier one, that one.
std::map<int, int> FindTransposes(const std::vector<int>& references,
                                  const ConstantStore& constants);

}  // namespace tf_plugin
