// The table of commands, the help, and how the command complains.
#include <filesystem>
#include <iostream>

#include "cli/commands.h"
#include "cli/extension.h"
#include "cli/flags.h"
#include "cli/version.h"
#include "config/settings.h"
#include "store/log/change.h"

namespace nv::cli {
namespace {

int print_version(Arguments arguments) {
  if (const auto status = Flags().parse(arguments, {})) return *status;
  std::cout << "nvthreads " << kVersion << '\n';
  return kFine;
}

constexpr Command kCommands[] = {
    {"run", run, "[SETTING...] -- PROGRAM [ARGUMENT...]", "Run a program under the library"},
    {"inspect", inspect,
     "[--json] [--snapshot NAME] [--list | --dump NAME [--space ID] [--raw] | --root POOL [--raw]] STORE",
     "Show a store's state, objects, spaces, pools, snapshots and readers, list all the objects, or dump "
     "one"},
    {"recover", recover, "[--json] [--extract DIRECTORY] [--persist MODE] [--replica DIRECTORY] STORE",
     "Apply a crashed store's log now, and write its mapped files back"},
    {"check", check, "[--json] [--repair [--backup DIRECTORY]] [--replica DIRECTORY] STORE",
     "Verify the log, the image, the allocator and the snapshots. --repair mends them, after copying the "
     "store"},
    {"gc", collect_garbage, "[--json] [--free] [--replica DIRECTORY] STORE",
     "Find blocks that no named object reaches, and pointers that dangle. --free frees those blocks"},
    {"backup", backup, "[--json] [--snapshot NAME] [--replica DIRECTORY] STORE DESTINATION",
     "Make a consistent copy of a store and its snapshots, even one in use, or make a store of one snapshot"},
    {"snapshot", snapshot, "[--json] [--remove] [--replica DIRECTORY] STORE NAME",
     "Name the present state of a store, even one in use. --remove removes that snapshot"},
    {"snapshots", list_snapshots, "[--json] STORE",
     "List the snapshots, their times and the space that they hold"},
    {"restore", restore, "[--json] [--space ID | --pool NAME] [--replica DIRECTORY] STORE NAME",
     "Take a store, or one space or pool, back to a snapshot, and keep the state that it leaves as another"},
    {"crashtest", crashtest,
     "--check COMMAND [--cuts N] [--seed N] [--time SECONDS] [--timeout SECONDS] [--json] [SETTING...] -- "
     "PROGRAM [ARGUMENT...]",
     "Record a run, then run COMMAND on what power failures at random moments would have left"},
    {"doctor", doctor, "[--json] [DIRECTORY]",
     "Start threads, commit, kill and recover in DIRECTORY or this one, and show the slow paths"},
    {"version", print_version, "", "Show the release, as --version does"},
    {"manual", print_manual, "", "Print the man page's source"},
    {"completion", print_completion, "", "Print a completion script for bash"},
    {"help", [](Arguments) { return print_help(); }, "", "Show the commands and settings, as --help does"},
};

const Command* running = nullptr;

int dispatch(std::string name, Arguments arguments) {
  if (name == "--help" || name == "-h") name = "help";
  if (name == "--version") name = "version";
  if (const auto found = std::ranges::find(commands(), name, &Command::name); found != commands().end()) {
    running = &*found;
    return running->run(arguments);
  }
  std::string known;
  for (const Command& command : commands()) known += (known.empty() ? "" : ", ") + std::string(command.name);
  return complain(kWrongUsage, (name.empty() ? "no command was given" : "unknown command " + name) +
                                   "; the commands are " + known);
}

}  // namespace

// The features' follow "run".
std::span<const Command> commands() {
  static const std::vector<Command> all = [] {
    std::vector<Command> list = {kCommands[0]};
    for (Extension* extension : extensions()) extension->add_commands(list);
    list.insert(list.end(), std::begin(kCommands) + 1, std::end(kCommands));
    return list;
  }();
  return all;
}

int complain(int status, std::string_view message) {
  std::cout.flush();
  std::cerr << "nvthreads: " + std::string(message) + "\n";
  return status;
}

int complain_of_usage(const std::string& reason) {
  return complain(kWrongUsage, reason + "; usage: nvthreads " + std::string(running->name) + " " +
                                   std::string(running->usage));
}

int print_help() {
  std::cout << "Usage:\n";
  for (const Command& command : commands())
    std::cout << "  nvthreads " << command.name << ' ' << command.usage << "\n      " << command.help
              << ".\n";
  std::cout << "\nSettings, each of which sets the variable beside it:\n";
  for (const config::Option& option : config::options()) {
    std::cout << "  --" << option.name << (option.is_switch() ? "[=0|1]" : " VALUE") << ", "
              << option.variable().view() << "\n      " << option.help << ".\n      Values: " << option.values
              << ". Default: " << option.default_value << ".\n";
  }
  return kFine;
}

std::string library_path() {
  constexpr const char* kName = "libnvthreads.so";
  std::error_code error;
  const auto beside =
      std::filesystem::read_symlink("/proc/self/exe", error).parent_path().parent_path() / "lib" / kName;
  return std::filesystem::exists(beside, error) ? beside.string() : kName;
}

}  // namespace nv::cli

int main(int argc, char** argv) {
  namespace cli = nv::cli;
  nv::store::use_simd(nv::os::widest_simd());
  try {
    const int status = cli::dispatch(argc > 1 ? argv[1] : "", {argv + std::min(argc, 2), argv + argc});
    return std::cout.flush() ? status : cli::complain(cli::kFailed, "cannot write the report");
  } catch (const std::exception& exception) {
    return cli::complain(cli::kFailed, exception.what());
  }
}
