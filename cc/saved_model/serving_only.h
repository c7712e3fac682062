// Drops what no signature needs: other functions, gradients, the code that
// saves a checkpoint, and in the main graph all that only training uses. Every
// variable stays, since the checkpoint does not change.
#pragma once

#include "cc/saved_model/job.h"

namespace tf_plugin {

absl::Status KeepOnlyWhatServes(Job& job);

}  // namespace tf_plugin
