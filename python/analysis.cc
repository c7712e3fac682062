#include "python/analysis.h"

#include "cc/analysis/cost.h"
#include "cc/model/references.h"
#include "cc/report/report.h"
#include "cc/signature/equality.h"
#include "cc/signature/signature.h"
#include "python/programs.h"

namespace tf_plugin::python {
namespace {

using namespace pybind11::literals;

py::tuple Sign(std::string_view graph, std::string function,
               std::optional<Names> nodes, bool ops_only) {
  Signature signature;
  {
    const py::gil_scoped_release release;
    const auto def = Parse<GraphDef>(graph);
    signature = Value(
        SignatureOf({&def, std::move(function), std::move(nodes)}, {ops_only}));
  }
  return py::make_tuple(py::bytes(signature.form), signature.hash,
                        signature.nodes, signature.text);
}

std::optional<std::string> Compare(std::string_view a, std::string a_function,
                                   std::string_view b, std::string b_function) {
  const auto first = Parse<GraphDef>(a);
  const auto second = Parse<GraphDef>(b);
  return Value(FirstDifference({&first, std::move(a_function), std::nullopt},
                               {&second, std::move(b_function), std::nullopt}));
}

bool SameTensor(std::string_view a, std::string_view b) {
  return SameValue(Parse<AttrValue>(a), Parse<AttrValue>(b));
}

// The keys are the fields of the dataclasses in tf_plugin/_report/findings.py.
py::dict ToDict(const Report& report) {
  py::list work;
  for (const DuplicateWork& w : report.work) {
    work.append(py::dict("signatures"_a = w.entries, "scope"_a = w.scope,
                         "twin_scope"_a = w.twin_scope, "nodes"_a = w.nodes,
                         "heavy_ops"_a = w.heavy_ops,
                         "ops"_a = py::dict(py::cast(w.ops)),
                         "merged"_a = w.reason.empty(), "reason"_a = w.reason,
                         "explanation"_a = w.explanation));
  }
  py::list code;
  for (const RepeatedCode& c : report.code) {
    code.append(py::dict("kind"_a = c.kind, "function"_a = c.function,
                         "count"_a = c.scopes.size(), "size"_a = c.size,
                         "saved_nodes"_a = c.saved_nodes,
                         "ops"_a = py::dict(py::cast(c.ops)),
                         "scopes"_a = c.scopes, "copies"_a = c.copies,
                         "node_ops"_a = c.node_ops, "edges"_a = c.edges));
  }
  py::list constants;
  for (const RepeatedConstant& c : report.constants) {
    constants.append(py::dict("dtype"_a = c.dtype, "shape"_a = c.shape,
                              "count"_a = c.places.size(), "bytes"_a = c.bytes,
                              "saved_bytes"_a = c.saved_bytes,
                              "places"_a = c.places));
  }
  return py::dict("nodes"_a = report.nodes, "functions"_a = report.functions,
                  "duplicate_work"_a = work, "repeated_code"_a = code,
                  "repeated_constants"_a = constants, "notes"_a = report.notes);
}

py::dict Analyse(std::string_view graph,
                 const std::vector<std::pair<std::string, Names>>& signatures,
                 std::string_view objects) {
  std::vector<Entry> entries;
  entries.reserve(signatures.size());
  for (const auto& [name, outputs] : signatures)
    entries.push_back({name, outputs});
  Report report;
  {
    const py::gil_scoped_release release;
    report = Value(
        FindRepeats(Parse<GraphDef>(graph), std::move(entries),
                    CapturesOf(Parse<tensorflow::SavedObjectGraph>(objects))));
  }
  return ToDict(report);
}

}  // namespace

void BindAnalysis(py::module_& m) {
  m.def("signature", &Sign, "graph"_a, "function"_a, "nodes"_a, "ops_only"_a);
  m.def("first_difference", &Compare, "a"_a, "a_function"_a, "b"_a,
        "b_function"_a, py::call_guard<py::gil_scoped_release>());
  m.def("find_repeats", &Analyse, "graph"_a, "signatures"_a, "objects"_a);
  m.def("is_heavy", &IsHeavy, "op"_a);
  m.def("same_tensor", &SameTensor, "a"_a, "b"_a);
  BindPrograms(m);
}

}  // namespace tf_plugin::python
