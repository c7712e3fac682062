#pragma once

#include "cc/analysis/cost.h"
#include "cc/analysis/value_classes.h"

namespace tf_plugin {

// Borrows from the view.
struct Refusal {
  Kind kind;
  std::string_view name;
  std::string_view op;
  std::string_view twin;
  Reason reason;
  bool heavy;  // It is heavy, or heavy ops would be twins if it were one.
};

// Why nodes with equal labels and operands, and loops that run equally often,
// stay apart. What follows such a pair differs in its operands, so only the
// cause is listed.
std::vector<Refusal> FindRefusals(const GraphView& view, ValueClasses& classes,
                                  const Cost& cost);

}  // namespace tf_plugin
