#include <filesystem>
#include <iostream>

#include "config/settings.h"
#include "tool/tool.h"

namespace nv::tool {

int complain(int status, std::string_view message) {
  std::cerr << "nvthreads: " + std::string(message) + "\n";
  return status;
}

int print_help() {
  std::cout << "Usage:\n"
               "  nvthreads run [FLAG...] -- PROGRAM [ARGUMENT...]   run a program under the library\n"
               "  nvthreads inspect [--json] STORE                   show a store's state and objects\n"
               "  nvthreads recover [--json] STORE                   apply a crashed store's log now\n"
               "  nvthreads doctor [--json]                          show what this machine supports\n"
               "\n"
               "Flags of run, each of which sets the variable beside it:\n";
  for (const config::Option& option : config::options()) {
    std::cout << "  --" << option.name << (option.is_switch() ? "[=0|1]" : " VALUE") << ", "
              << option.variable().view() << "\n      " << option.help << ".\n      Values: " << option.values
              << ". Default: " << option.default_value << ".\n";
  }
  return kFine;
}

bool parse_report_options(std::string_view command, Arguments arguments, bool takes_store,
                          ReportOptions& options) {
  const auto refuse = [&](const std::string& reason) {
    complain(kWrongUsage, reason + "; usage: nvthreads " + std::string(command) + " [--json]" +
                              (takes_store ? " STORE" : ""));
    return false;
  };
  bool flags_ended = false;
  for (const std::string argument : arguments) {
    if (flags_ended || !argument.starts_with('-')) {
      if (!takes_store || !options.store.empty()) return refuse("unexpected argument \"" + argument + "\"");
      options.store = argument;
    } else if (argument == "--") {
      flags_ended = true;
    } else if (argument == "--json") {
      options.json = true;
    } else if (argument == "--help" || argument == "-h") {
      options.help = true;
    } else {
      return refuse("unknown flag " + argument);
    }
  }
  return options.help || !takes_store || !options.store.empty() || refuse("no store was given");
}

std::string library_path() {
  constexpr const char* kName = "libnvthreads.so";
  std::error_code error;
  const auto beside =
      std::filesystem::read_symlink("/proc/self/exe", error).parent_path().parent_path() / "lib" / kName;
  return std::filesystem::exists(beside, error) ? beside.string() : kName;
}

}  // namespace nv::tool

int main(int argc, char** argv) {
  namespace tool = nv::tool;
  const std::string command = argc > 1 ? argv[1] : "";
  const tool::Arguments arguments(argv + std::min(argc, 2), argv + argc);
  int status = tool::kFine;
  if (command == "run") {
    status = tool::run(arguments);
  } else if (command == "inspect") {
    status = tool::inspect(arguments);
  } else if (command == "recover") {
    status = tool::recover(arguments);
  } else if (command == "doctor") {
    status = tool::doctor(arguments);
  } else if (command == "help" || command == "--help" || command == "-h") {
    status = tool::print_help();
  } else {
    return tool::complain(tool::kWrongUsage,
                          (command.empty() ? "no command was given" : "unknown command " + command) +
                              "; the commands are run, inspect, recover, doctor and help");
  }
  return std::cout.flush() ? status : tool::complain(tool::kFailed, "cannot write the report");
}
