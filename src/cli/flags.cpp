#include "cli/flags.h"

#include <unistd.h>

#include "config/rank.h"

namespace nv::cli {
namespace {

int refuse_flag(const std::string& flag, const Syntax& syntax) {
  if (!syntax.takes_program) return complain_of_usage("unknown flag " + flag);
  std::string known;
  const auto add = [&](std::string_view name) {
    known += (known.empty() ? "--" : ", --") + std::string(name);
  };
  std::ranges::for_each(syntax.valued, add);
  std::ranges::for_each(syntax.switches, add);
  std::ranges::for_each(config::options(), add, &config::Option::name);
  return complain(kWrongUsage, "unknown flag " + flag + "; the flags are " + known);
}

}  // namespace

// Consumes one flag, and its value if that is the next argument.
std::optional<int> Flags::take_flag(Arguments& arguments, const Syntax& syntax) {
  std::string_view value = arguments[0];
  arguments = arguments.subspan(1);
  const bool has_value = value.find('=') != std::string_view::npos;
  const std::string flag(os::take_until(value, '='));
  const std::string name = flag.starts_with("--") ? flag.substr(2) : "";
  if (name == "help" || flag == "-h") return print_help();
  if (std::ranges::count(syntax.switches, name) != 0) {
    values_[name];
    return has_value ? std::optional(complain_of_usage(flag + " takes no value")) : std::nullopt;
  }
  const config::Option* setting = syntax.takes_program ? config::find_option(name) : nullptr;
  if (setting == nullptr && std::ranges::count(syntax.valued, name) == 0) return refuse_flag(flag, syntax);
  const std::string_view following = arguments.empty() ? "--" : arguments[0];
  if (!has_value && setting != nullptr && setting->is_switch() && following != "0" && following != "1") {
    value = "1";
  } else if (!has_value) {
    if (following == "--") {
      return setting == nullptr
                 ? complain_of_usage(flag + " needs a value")
                 : complain(kWrongUsage, flag + " needs a value: " + std::string(setting->values));
    }
    value = following;
    arguments = arguments.subspan(1);
  }
  values_[name] = value;
  if (setting == nullptr) return std::nullopt;
  config::Settings checked;
  if (os::Text reason; !config::apply(*setting, flag, value, checked, reason))
    return complain(kWrongUsage, reason.view());
  settings_given_ |= setting->bit();
  setenv(setting->variable().c_str(), values_[name].c_str(), 1);
  return std::nullopt;
}

std::optional<int> Flags::parse(Arguments arguments, const Syntax& syntax) {
  for (bool flags_ended = false; !arguments.empty();) {
    const std::string argument = arguments[0];
    if (!flags_ended && argument != "--" && argument.starts_with('-')) {
      if (const std::optional<int> status = take_flag(arguments, syntax)) return status;
      continue;
    }
    if (!flags_ended && argument == "--") {
      flags_ended = true;
    } else if (syntax.takes_program) {
      break;
    } else if (operands_.size() == syntax.operands.size()) {
      return complain_of_usage("unexpected argument \"" + argument + "\"");
    } else {
      operands_.push_back(argument);
    }
    arguments = arguments.subspan(1);
  }
  program_ = arguments;
  if (syntax.takes_program && program_.empty()) return complain_of_usage("no program was given");
  if (operands_.size() + syntax.optional_operands >= syntax.operands.size()) return std::nullopt;
  return complain_of_usage("no " + std::string(syntax.operands[operands_.size()]) + " was given");
}

std::optional<config::Settings> read_settings() {
  config::Settings settings;
  os::Text reason;
  if (config::apply_environment(environ, settings, reason) &&
      config::insert_rank(settings.replica, "NVTHREADS_REPLICA", reason))
    return settings;
  complain(kWrongUsage, reason.view());
  return std::nullopt;
}

}  // namespace nv::cli
