"""Whether a set of float programs proved anything."""

REWRITES = [
    "merged_values",
    "inlined_calls",
    "merged_functions",
    "shared_constants",
    "outlined_blocks",
]
PASSES = ["node merges", "loop merges", "function merges", *REWRITES, "trim"]
MOST_SKIPPED = 0.1


def gaps(counts):
    found = [
        f"no program had any {name}" for name in [*PASSES, "failed asserts"] if not counts[name]
    ]
    total = counts["compared"] + counts["failed asserts"] + counts["skipped"]
    if counts["skipped"] > MOST_SKIPPED * total:
        found.append(f"{counts['skipped']} of {total} comparisons were skipped")
    return found
