// The library that TF_PLUGGABLE_DEVICE_LIBRARY_PATH names. libtf_plugin.so uses
// TensorFlow's C++ interface, so under another version it fails to load, or
// crashes, and takes `import tensorflow` with it. This one links to nothing of
// TensorFlow's, and loads the plugin only if the versions agree.
#include <dlfcn.h>

#include <cerrno>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <sstream>
#include <stdexcept>
#include <string>

#include "tensorflow/c/experimental/grappler/grappler.h"

namespace {

namespace fs = std::filesystem;

// Found by name, so a copy in site-packages/tensorflow-plugins works too.
fs::path PackageFolder() {
  Dl_info self;
  dladdr(reinterpret_cast<void*>(&PackageFolder), &self);
  return fs::canonical(self.dli_fname).parent_path().parent_path() /
         "tf_plugin";
}

std::string BuiltVersion(const fs::path& package) {
  const fs::path file = package / "tensorflow_version.txt";
  std::string version;
  if (std::ifstream(file) >> version) return version;
  throw std::runtime_error("cannot read " + file.string() +
                           ". Link to this library instead of copying it.");
}

std::string RunningVersion() {
  void* library = dlopen("libtensorflow_cc.so.2", RTLD_LAZY | RTLD_NOLOAD);
  void* version = library ? dlsym(library, "TF_Version") : nullptr;
  return version ? reinterpret_cast<decltype(&TF_Version)>(version)()
                 : "an unknown version";
}

// As in tf_plugin/_loader.py. Only Python reads the variable, so it is argv[0].
std::string RebuildCommand(const fs::path& package) {
  const fs::path archive = package / "source.tar.gz";
  std::ostringstream command;
  command << fs::path(program_invocation_name)
          << " -m pip install --force-reinstall --no-deps --no-cache-dir ";
  if (fs::exists(archive)) {
    command << archive;
  } else {
    command << "--editable " << package.parent_path();
  }
  return command.str();
}

decltype(&TF_InitGraph) LoadPlugin() {
  const fs::path package = PackageFolder();
  const auto unusable = [&](const std::string& problem) {
    return std::runtime_error(problem +
                              ". Rebuild it with: " + RebuildCommand(package));
  };
  const std::string built = BuiltVersion(package);
  const std::string running = RunningVersion();
  if (built != running) {
    throw unusable("it was built for TensorFlow " + built + ", but this is " +
                   running);
  }
  void* plugin = dlopen((package / "libtf_plugin.so").c_str(), RTLD_NOW);
  void* init = plugin ? dlsym(plugin, "TF_InitGraph") : nullptr;
  if (init == nullptr) throw unusable(dlerror());
  return reinterpret_cast<decltype(&TF_InitGraph)>(init);
}

// TensorFlow aborts if a plugin reports an error, registers nothing, or repeats
// a device type. So this takes a type that no graph and no other call uses.
void RegisterIdleOptimizer(TP_OptimizerRegistrationParams& params) {
  auto* type = new std::string("TF_PLUGIN_OFF_");  // TensorFlow keeps it.
  *type += std::to_string(reinterpret_cast<uintptr_t>(type));
  params.struct_size = TP_OPTIMIZER_REGISTRATION_PARAMS_STRUCT_SIZE;
  params.device_type = type->c_str();
  params.optimizer->optimize_func = [](void*, const TF_Buffer*,
                                       const TF_GrapplerItem*, TF_Buffer*,
                                       TF_Status*) {};
}

}  // namespace

void TF_InitGraph(TP_OptimizerRegistrationParams* params, TF_Status* status) {
  try {
    LoadPlugin()(params, status);
  } catch (const std::runtime_error& error) {
    std::cerr << "tf_plugin is off: " << error.what() << '\n';
    RegisterIdleOptimizer(*params);
  }
}
