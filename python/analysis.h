#pragma once

#include "python/convert.h"

namespace tf_plugin::python {

// Signatures, equality and the report.
void BindAnalysis(py::module_& m);

}  // namespace tf_plugin::python
