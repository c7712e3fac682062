#pragma once

namespace tf_plugin {

// Registers a pass over tf.function graphs once they are inlined, lowered and
// placed, but before Grappler, whose fusions make twins diverge. Call it once.
void RegisterEarlyPass();

}  // namespace tf_plugin
