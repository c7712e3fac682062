// Drops what no signature needs: other functions, gradients, the code that
// saves a checkpoint, and in the main graph all that only training uses. Every
// variable stays, since the checkpoint does not change.
#pragma once

#include "cc/model/references.h"

namespace tf_plugin {

absl::Status KeepOnlyWhatServes(MetaGraphDef& model,
                                const Interface& named_by_user);

// Leaves their functions for KeepOnlyWhatServes to drop.
void DropOtherSignatures(const std::vector<std::string>& kept,
                         MetaGraphDef& model);

}  // namespace tf_plugin
