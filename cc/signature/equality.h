// Equality up to the renaming of what is bound: nodes, arguments, frames and
// called functions. What is free is compared by name: placeholders, shared
// resources and functions with no body.
#pragma once

#include "cc/signature/indexed_selection.h"

namespace tf_plugin {

// Nothing if the two are equal, else where they first differ. Canonical forms
// decide; the description is a best effort.
absl::StatusOr<std::optional<std::string>> FirstDifference(const Selection& a,
                                                           const Selection& b);

// As two attrs are compared: a tensor by its dtype, shape and bits.
bool SameValue(const AttrValue& a, const AttrValue& b);

}  // namespace tf_plugin
