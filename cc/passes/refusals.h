#pragma once

#include "cc/passes/pass.h"
#include "cc/signature/value_classes.h"

namespace tf_plugin {

// Records why nodes with equal labels and operands, and loops that run equally
// often, stay apart. What follows such a pair differs in its operands, so only
// the cause is listed.
void RecordRefusals(const GraphView& view, ValueClasses& classes,
                    const PassContext& context);

}  // namespace tf_plugin
