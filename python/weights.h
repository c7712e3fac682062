#pragma once

#include "python/convert.h"

namespace tf_plugin::python {

// What changes a checkpoint: sharing its tensors, freezing and combining.
void BindWeights(py::module_& m);

}  // namespace tf_plugin::python
