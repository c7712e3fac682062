#include "cc/grappler/attempt.h"
#include "cc/passes/pipeline.h"
#include "python/analysis.h"
#include "python/convert.h"
#include "python/rewrite.h"

namespace tf_plugin::python {
namespace {

// Options arrive as the attrs of a serialized NameAttrList.
Options OptionsFrom(std::string_view bytes) {
  return Value(ResolveOptions(Parse<NameAttrList>(bytes).attr()));
}

py::tuple OptimizeGraph(std::string_view graph,
                        std::vector<std::string> outputs,
                        std::vector<std::string> feeds,
                        std::string_view option_bytes) {
  const Options options = OptionsFrom(option_bytes);
  Statistics statistics;
  statistics.detailed = true;
  std::optional<GraphDef> result;
  {
    const py::gil_scoped_release release;
    result = Value(OptimizeGraphDef(Parse<GraphDef>(graph),
                                    {std::move(outputs), std::move(feeds)},
                                    Stage::kStored, options, statistics));
  }
  if (!result) return py::make_tuple(py::none(), std::move(statistics));
  if (options.log) LogChange("graph", statistics);
  return py::make_tuple(Serialize(*result), std::move(statistics));
}

void BindStatistics(py::module_& m) {
  py::class_<Decision>(m, "Decision")
      .def_property_readonly("kind",
                             [](const Decision& d) { return NameOf(d.kind); })
      .def_readonly("function", &Decision::function)
      .def_readonly("name", &Decision::name)
      .def_readonly("op", &Decision::op)
      .def_readonly("twin", &Decision::twin)
      .def_property_readonly(
          "reason", [](const Decision& d) { return Describe(d.refusal).code; })
      .def_property_readonly("explanation", [](const Decision& d) {
        return Describe(d.refusal).explanation;
      });
  py::class_<Statistics>(m, "Statistics")
      .def_readonly("merges", &Statistics::merges)
      .def_readonly("refusals", &Statistics::refusals)
      .def_readonly("nodes_before", &Statistics::nodes_before)
      .def_readonly("nodes_after", &Statistics::nodes_after);
}

void BindRecording(py::module_& m) {
  py::class_<Run>(m, "Run")
      .def_readonly("adapter", &Run::adapter)
      .def_readonly("graph_name", &Run::graph_name)
      .def_readonly("statistics", &Run::statistics)
      .def_property_readonly(
          "changed", [](const Run& run) { return run.before != run.after; })
      .def_property_readonly(
          "error", [](const Run& run) { return run.status.message(); })
      .def("before", [](const Run& run) { return Serialize(*run.before); })
      .def("after", [](const Run& run) { return Serialize(*run.after); });
  py::class_<Recorder>(m, "Recorder")
      .def(py::init())
      .def("take", &Recorder::Take);
  m.def("seconds_in_plugin", &SecondsInPlugin);
}

}  // namespace

PYBIND11_MODULE(_native, m) {
  BindStatistics(m);
  BindRecording(m);
  BindAnalysis(m);
  BindRewrite(m);
  m.attr("OPTIMIZER_NAME") = kOptimizerName;
  m.def(
      "enable", [](std::string_view options) { Enable(OptionsFrom(options)); },
      py::arg("options"));
  m.def("disable", &Disable);
  m.def("set_suspended", &SetSuspended, py::arg("suspended"));
  m.def(
      "check_options", [](std::string_view options) { OptionsFrom(options); },
      py::arg("options"));
  m.def("register_custom_optimizer", &RegisterCustomOptimizer);
  m.def("optimize_graph", &OptimizeGraph, py::arg("graph"), py::arg("outputs"),
        py::arg("feeds"), py::arg("options"));
}

}  // namespace tf_plugin::python
