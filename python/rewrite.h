#pragma once

#include "python/convert.h"

namespace tf_plugin::python {

// The offline rewriter.
void BindRewrite(py::module_& m);

}  // namespace tf_plugin::python
