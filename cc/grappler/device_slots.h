// TensorFlow has one slot for a plugin optimizer on each device type. It aborts
// if a slot is taken twice, and crashes on a graph that spans two plugins whose
// settings differ. A slot cannot be given back.
#pragma once

#include <string>

namespace tf_plugin {

bool IsSlotTaken(const std::string& device_type);

// Takes the slots of the CPU and of a GPU, once, unless any device has
// another's optimizer. Call it as late as can be, so that vendors' plugins come
// first.
void TakeDeviceSlots();

// Whether a Session may hold a placed graph, which reaches Grappler
// unannounced.
bool HasCreatedSession();

}  // namespace tf_plugin
