// nvthreads manual: the command's man page.
#include <iostream>

#include "cli/commands.h"
#include "cli/flags.h"
#include "cli/version.h"

namespace nv::cli {
namespace {

constexpr std::string_view kDescription = R"(.SH NAME
nvthreads \- run programs whose memory survives crashes, and look after their stores
.SH SYNOPSIS
.B nvthreads
.IR COMMAND " [" ARGUMENT ...]
.SH DESCRIPTION
NVthreads is a drop-in replacement for pthreads.
It takes each outermost lock and unlock as a failure-atomic region,
and logs the bytes that change to a directory, which is called the store.
)";

constexpr std::string_view kAboutSettings = R"(.SH SETTINGS
Each is a flag of
.BR run " and " crashtest ,
and a variable that any program under the library reads.
In the paths of the store, the replica, the statistics and the output,
.B %r
is the rank that Open MPI, MPICH or Slurm has given the process.
)";

constexpr std::string_view kEnding = R"(.SH EXIT STATUS
0 if all is well, 1 for a failure or a finding, and 2 for wrong usage.
.B run
has the program's status, or 126 or 127 if the program cannot be run or found,
or 75 if a resumable job has stopped on request and should be run again.
.SH SEE ALSO
.BR nvthreads.h (3),
.BR nvpool.h (3),
.BR petamem.h (3),
.BR smv_lib.h (3),
and the manual in
.I share/doc/nvthreads
under the prefix of the installation.
)";

// Safe at the start of a line too.
std::string as_roff(std::string_view text) {
  std::string escaped = "\\&";
  for (const char letter : text)
    escaped += letter == '-' ? "\\-" : letter == '\\' ? "\\e" : std::string{letter};
  return escaped;
}

}  // namespace

int print_manual(Arguments arguments) {
  if (const auto status = Flags().parse(arguments, {})) return *status;
  std::cout << R"(.TH NVTHREADS 1 "" "NVthreads )" << kVersion << "\"\n.nh\n.ad l\n"
            << kDescription << ".SH COMMANDS\n";
  for (const Command& command : commands()) {
    std::cout << ".TP\n\\fB" << command.name << "\\fR " << as_roff(command.usage) << '\n'
              << as_roff(command.help) << ".\n";
  }
  std::cout << kAboutSettings;
  for (const config::Option& option : config::options()) {
    std::cout << ".TP\n\\fB\\-\\-" << as_roff(option.name) << "\\fR"
              << (option.is_switch() ? "[=0|1]" : " VALUE") << ", \\fB" << option.variable().view()
              << "\\fR\n"
              << as_roff(option.help) << ".\n.br\nValues: " << as_roff(option.values)
              << ". Default: " << as_roff(option.default_value) << ".\n";
  }
  std::cout << kEnding;
  return kFine;
}

}  // namespace nv::cli
