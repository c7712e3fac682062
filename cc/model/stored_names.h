// What a MetaGraph stores under the names of its functions.
#pragma once

#include "cc/model/references.h"

namespace tf_plugin {

// Tools find aliased functions and those of signatures by their own names.
absl::flat_hash_set<FunctionId> FoundByName(const MetaGraphDef& model,
                                            const Library& library);

// For each function that must keep a name, all that is stored under that name.
// Two with equal entries can go by one. The rest have empty entries.
std::vector<std::string> EntriesOf(
    const MetaGraphDef& model, const Library& library,
    const absl::flat_hash_set<FunctionId>& own_names);

// Each key's entry must equal its value's.
void RenameInObjectGraph(const Renames& renames, MetaGraphDef& model);

}  // namespace tf_plugin
