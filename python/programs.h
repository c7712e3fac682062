#pragma once

#include "python/convert.h"

namespace tf_plugin::python {

// What `verify` asks about a model.
void BindPrograms(py::module_& m);

}  // namespace tf_plugin::python
