// Drops the bookkeeping that nothing reads, which is much of what is left of a
// model once its repeats are gone: long names of captured arguments and of
// control outputs, records that hold no fact, and the copies in checkpoint
// code. Nodes keep their names, since errors and profiles show those.
#pragma once

#include "cc/saved_model/job.h"

namespace tf_plugin {

absl::Status Trim(Job& job);

}  // namespace tf_plugin
