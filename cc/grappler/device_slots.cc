#include "cc/grappler/device_slots.h"

#include <mutex>
#include <set>

#include "absl/strings/str_split.h"
#include "cc/grappler/guarded_run.h"
#include "cc/grappler/optimizer.h"
#include "tensorflow/core/framework/device_factory.h"
#include "tensorflow/core/grappler/optimizers/custom_graph_optimizer_registry.h"
#include "tensorflow/core/lib/monitoring/collection_registry.h"

namespace tf_plugin {
namespace {

using tensorflow::grappler::PluginGraphOptimizerRegistry;

std::set<std::string> DeviceTypes() {
  std::set<std::string> types = {"CPU", "GPU"};
  std::vector<std::string> devices;  // Such as "/physical_device:XPU:0".
  tensorflow::DeviceFactory::ListPluggablePhysicalDevices(&devices)
      .IgnoreError();
  for (const std::string& device : devices) {
    const std::vector<std::string> parts = absl::StrSplit(device, ':');
    if (parts.size() == 3) types.insert(parts[1]);
  }
  return types;
}

// What the C API registers for a plugin that turns no pass off, so that such a
// plugin may still come later.
tensorflow::grappler::ConfigList DefaultSettings() {
  auto settings = PluginGraphOptimizerRegistry::GetPluginConfigs(false, {});
  settings.toggle_config.erase("auto_mixed_precision_cpu");
  return settings;
}

}  // namespace

bool IsSlotTaken(const std::string& device_type) {
  return !PluginGraphOptimizerRegistry::CreateOptimizers({device_type}).empty();
}

void TakeDeviceSlots() {
  static std::once_flag once;
  std::call_once(once, [] {
    for (const std::string& type : DeviceTypes()) {
      if (!IsSlotTaken(type)) continue;
      Warn(absl::StrCat("another Grappler plugin holds the ", type,
                        ". tf.function is still optimized; a Session needs "
                        "session_config()"));
      return;
    }
    tensorflow::grappler::ConfigList settings = DefaultSettings();
    for (const char* type : {"CPU", "GPU"}) {
      if (tensorflow::DeviceFactory::GetFactory(type) == nullptr) continue;
      PluginGraphOptimizerRegistry::RegisterPluginOptimizerOrDie(
          [] { return new Optimizer(Optimizer::Mode::kPlugin); }, type,
          settings);
    }
  });
}

bool HasCreatedSession() {
  const auto metrics =
      tensorflow::monitoring::CollectionRegistry::Default()->CollectMetrics({});
  const auto gauge =
      metrics->point_set_map.find("/tensorflow/core/session_created");
  return gauge != metrics->point_set_map.end() &&
         !gauge->second->points.empty();
}

}  // namespace tf_plugin
