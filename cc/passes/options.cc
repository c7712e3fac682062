#include "cc/passes/options.h"

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"

namespace tf_plugin {
namespace {

enum class Type : uint8_t { kBool, kStrings };

struct Definition {
  std::string_view name;
  Type type;
  std::string_view help;
  absl::Status (*set)(const AttrValue& value, Options& options);
};

absl::Status SetPasses(const AttrValue& value, Options& options) {
  const absl::flat_hash_map<std::string_view, bool*> switches = {
      {"merge_functions", &options.merge_functions},
      {"merge_values", &options.merge_values},
      {"share_constants", &options.share_constants},
      {"outline", &options.outline},
      {"trim", &options.trim}};
  for (const auto& each : switches) *each.second = false;
  for (const std::string& pass : value.list().s()) {
    if (!switches.contains(pass))
      return Invalid("there is no pass '", pass, "'");
    *switches.at(pass) = true;
  }
  return absl::OkStatus();
}

constexpr std::array kDefinitions = {
    Definition{"passes", Type::kStrings,
               "which of merge_functions, merge_values, share_constants, "
               "outline and trim to run; all by default",
               &SetPasses},
    Definition{"exclude", Type::kStrings,
               "shell patterns for the names of nodes to leave alone",
               [](const AttrValue& value, Options& options) {
                 options.exclude.assign(value.list().s().begin(),
                                        value.list().s().end());
                 return absl::OkStatus();
               }},
    Definition{"log", Type::kBool,
               "print a line to stderr for each graph changed",
               [](const AttrValue& value, Options& options) {
                 options.log = value.b();
                 return absl::OkStatus();
               }},
};

std::string_view NameOf(Type type) {
  return type == Type::kBool ? "a bool" : "a list of strings";
}

bool HasType(const AttrValue& value, Type type) {
  if (type == Type::kBool) return value.value_case() == AttrValue::kB;
  AttrValue::ListValue rest = value.list();
  rest.clear_s();
  return value.has_list() && rest.ByteSizeLong() == 0;
}

absl::StatusOr<const Definition*> Find(std::string_view name) {
  for (const Definition& definition : kDefinitions) {
    if (definition.name == name) return &definition;
  }
  return Invalid("there is no option '", name, "'");
}

absl::Status Set(std::string_view name, const AttrValue& value,
                 Options& options) {
  TFP_ASSIGN_OR_RETURN(const Definition* definition, Find(name));
  if (HasType(value, definition->type)) return definition->set(value, options);
  return Invalid("option '", name, "' takes ", NameOf(definition->type));
}

// Such as "log=true exclude=head/*,loss".
absl::Status SetFromText(std::string_view text, Options& options) {
  for (const std::string_view setting :
       absl::StrSplit(text, absl::ByAnyChar(" \t\r\n"), absl::SkipEmpty())) {
    const size_t equals = setting.find('=');
    if (equals == std::string_view::npos) {
      return Invalid("'", setting, "' is not of the form name=value");
    }
    const std::string_view name = setting.substr(0, equals);
    const std::string_view written = setting.substr(equals + 1);
    TFP_ASSIGN_OR_RETURN(const Definition* definition, Find(name));
    AttrValue value;
    if (definition->type == Type::kStrings) {
      AttrValue::ListValue& list = *value.mutable_list();
      for (const std::string_view item :
           absl::StrSplit(written, ',', absl::SkipEmpty())) {
        list.add_s(std::string(item));
      }
    } else if (bool flag = false; absl::SimpleAtob(written, &flag)) {
      value.set_b(flag);
    }
    TFP_RETURN_IF_ERROR(Set(name, value, options));
  }
  return absl::OkStatus();
}

absl::Status WithHelp(std::string_view prefix, const absl::Status& error) {
  std::string message =
      absl::StrCat(prefix, error.message(), ". The options are:");
  for (const Definition& definition : kDefinitions) {
    absl::StrAppend(&message, "\n  ", definition.name, " (",
                    NameOf(definition.type), "): ", definition.help);
  }
  return absl::InvalidArgumentError(message);
}

}  // namespace

bool Options::Excludes(const std::string& node_name) const {
  return std::any_of(exclude.begin(), exclude.end(), [&](const auto& pattern) {
    return fnmatch(pattern.c_str(), node_name.c_str(), 0) == 0;
  });
}

absl::StatusOr<Options> ResolveOptions(const AttrMap& overrides,
                                       std::string_view text) {
  Options options;
  if (const char* variable = std::getenv(kOptionsVariable)) {
    const absl::Status status = SetFromText(variable, options);
    if (!status.ok()) {
      return WithHelp(absl::StrCat("in ", kOptionsVariable, ", "), status);
    }
  }
  for (const auto& [name, value] : overrides) {
    const absl::Status status = Set(name, value, options);
    if (!status.ok()) return WithHelp("", status);
  }
  const absl::Status status = SetFromText(text, options);
  if (!status.ok()) return WithHelp("", status);
  return options;
}

}  // namespace tf_plugin
