#include "python/rewrite.h"

#include "cc/saved_model/model_file.h"
#include "python/streams.h"

namespace tf_plugin::python {
namespace {

using namespace pybind11::literals;
using Names = std::vector<std::string>;

// Null if the bytes hold no model of that kind.
std::unique_ptr<ModelFile> Read(py::object file, bool is_graph_def) {
  auto model = std::make_unique<ModelFile>(is_graph_def);
  const bool parsed = PythonFile(std::move(file)).ReadInto(model->message());
  return parsed && !model->empty() ? std::move(model) : nullptr;
}

// The keys are the fields of the dataclasses in tf_plugin/_rewrite_result.py.
py::dict SizeOf(const ModelFile& model) {
  const ModelSize size = model.Size();
  return py::dict("bytes"_a = size.bytes, "functions"_a = size.functions,
                  "nodes"_a = size.nodes);
}

py::dict Rewrite(ModelFile& model, const Options& options, Names outputs,
                 Names feeds, bool signatures_only,
                 const py::function& progress) {
  const RewriteRequest request{options,
                               {std::move(outputs), std::move(feeds)},
                               signatures_only,
                               [&](std::string_view step) {
                                 const py::gil_scoped_acquire acquire;
                                 progress(step);
                               }};
  RewriteReport report;
  {
    const py::gil_scoped_release release;
    report = Value(model.Rewrite(request));
  }
  const Changes& c = report.changes;
  return py::dict("merged_values"_a = c.merged_values,
                  "inlined_calls"_a = c.inlined_calls,
                  "merged_functions"_a = c.merged_functions,
                  "shared_constants"_a = c.shared_constants,
                  "outlined_blocks"_a = c.outlined_blocks,
                  "notes"_a = py::tuple(py::cast(report.notes)));
}

}  // namespace

void BindRewrite(py::module_& m) {
  py::class_<Options>(m, "Options")
      .def(py::init([](std::string_view attrs, std::string_view text) {
             return Value(
                 ResolveOptions(Parse<NameAttrList>(attrs).attr(), text));
           }),
           "attrs"_a, "text"_a)
      .def_readonly("log", &Options::log);
  py::class_<ModelFile>(m, "ModelFile")
      .def_static("read", &Read, "file"_a, "is_graph_def"_a)
      .def(
          "write",
          [](ModelFile& model, py::object file) {
            PythonFile(std::move(file)).WriteFrom(model.message());
          },
          "file"_a)
      .def("size", &SizeOf)
      .def("needs_checkpoint", &ModelFile::NeedsCheckpoint)
      .def("assets", &ModelFile::Assets)
      .def("rewrite", &Rewrite, "options"_a, "outputs"_a, "feeds"_a,
           "signatures_only"_a, "progress"_a);
}

}  // namespace tf_plugin::python
