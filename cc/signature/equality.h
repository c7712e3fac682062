// Equality up to the renaming of what is bound: nodes, arguments, frames and
// called functions. What is free is compared by name: placeholders, shared
// resources and functions with no body.
#pragma once

#include "cc/signature/subject.h"

namespace tf_plugin {

// Nothing if the two are equal, else where they first differ. Canonical forms
// decide; the description is a best effort.
absl::StatusOr<std::optional<std::string>> FirstDifference(const Selection& a,
                                                           const Selection& b);

}  // namespace tf_plugin
