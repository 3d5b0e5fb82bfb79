// The one table of commands, and what is generated from it and from the table of settings.
#pragma once

#include "cli/cli.h"

namespace nv::cli {

struct Command {
  std::string_view name;
  int (*run)(Arguments);
  std::string_view usage;  // Names every flag, and a flag's value in capitals.
  std::string_view help;
};

std::span<const Command> commands();

int print_manual(Arguments arguments);
int print_completion(Arguments arguments);

}  // namespace nv::cli
