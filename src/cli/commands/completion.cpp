// nvthreads completion: a script for bash.
#include <iostream>

#include "cli/commands.h"
#include "cli/flags.h"

namespace nv::cli {
namespace {

// Where it offers nothing, bash offers files. It splits --flag=value into three words.
constexpr std::string_view kCompleter =
    R"(  local current=${COMP_WORDS[COMP_CWORD]} flag=${COMP_WORDS[COMP_CWORD - 1]} words='' at
  COMPREPLY=()
  for ((at = 2; at < COMP_CWORD; at++)); do
    [[ ${COMP_WORDS[at]} == -- && ${COMP_WORDS[1]} =~ ^($starters)$ ]] || continue
    if declare -F _command_offset >/dev/null; then
      _command_offset $((at + 1))
    elif ((at + 1 == COMP_CWORD)); then
      mapfile -t COMPREPLY < <(compgen -c -- "$current" | sort -u)
    fi
    return 0
  done
  [[ $current != = ]] || current=
  [[ $flag != = ]] || flag=${COMP_WORDS[COMP_CWORD - 2]}
  if ((COMP_CWORD == 1)); then
    words=$commands
  elif [[ $current == -* ]]; then
    words=${flags[${COMP_WORDS[1]:-none}]-}
  elif [[ $flag == --?* ]]; then
    words=${choices[${flag#--}]-}
  fi
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}
complete -o default -F _nvthreads nvthreads
)";

bool takes_settings(const Command& command) {
  return command.usage.find("SETTING") != std::string_view::npos;
}

std::string flags_of(const Command& command) {
  std::string flags = "--help";
  for (std::string_view usage = command.usage; !usage.empty();) {
    std::string_view word = os::take_until(usage, ' ');
    if (word.starts_with('[')) word.remove_prefix(1);
    if (word.starts_with("--")) flags.append(" ").append(os::take_until(word, ']'));
  }
  if (!takes_settings(command)) return flags;
  for (const config::Option& option : config::options()) flags.append(" --").append(option.name);
  return flags;
}

// Empty unless the setting's values are a list of words.
std::string choices_of(const config::Option& option) {
  std::string choices;
  for (std::string_view values = option.values; !values.empty();) {
    const std::string_view word = os::take_until(values, ' ');
    if (!values.empty() && !word.ends_with(',')) return "";
    choices.append(choices.empty() ? "" : " ").append(word.substr(0, word.find(',')));
  }
  return choices;
}

}  // namespace

int print_completion(Arguments arguments) {
  if (const auto status = Flags().parse(arguments, {})) return *status;
  std::string names = "--help --version";
  std::string starters;
  std::cout << "# Completion for bash, from `nvthreads completion`.\n_nvthreads() {\n  local -A flags=(\n";
  for (const Command& command : commands()) {
    std::cout << "    [" << command.name << "]='" << flags_of(command) << "'\n";
    names.append(" ").append(command.name);
    if (takes_settings(command)) starters.append(starters.empty() ? "" : "|").append(command.name);
  }
  std::cout << "  )\n  local -A choices=(\n";
  for (const config::Option& option : config::options()) {
    if (const std::string choices = choices_of(option); !choices.empty())
      std::cout << "    [" << option.name << "]='" << choices << "'\n";
  }
  std::cout << "  )\n  local commands='" << names << "' starters='" << starters << "'\n" << kCompleter;
  return kFine;
}

}  // namespace nv::cli
