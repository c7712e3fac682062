#include "cc/saved_model/job.h"

namespace tf_plugin {

Changes& Changes::operator+=(const Changes& other) {
  merged_values += other.merged_values;
  inlined_calls += other.inlined_calls;
  merged_functions += other.merged_functions;
  shared_constants += other.shared_constants;
  outlined_blocks += other.outlined_blocks;
  return *this;
}

Interface Job::MainInterface() const {
  Interface names = InterfaceOf(model);
  names.outputs.insert(names.outputs.end(), named_by_user.outputs.begin(),
                       named_by_user.outputs.end());
  names.feeds.insert(names.feeds.end(), named_by_user.feeds.begin(),
                     named_by_user.feeds.end());
  return names;
}

}  // namespace tf_plugin
