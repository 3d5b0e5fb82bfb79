// Reading a command's flags and operands.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "cli/cli.h"
#include "config/settings.h"

namespace nv::cli {

struct Syntax {
  std::vector<std::string_view> switches;
  std::vector<std::string_view> valued;  // As in --name VALUE and --name=VALUE.
  std::vector<std::string_view> operands;
  // The flags may be settings too, which go into the environment, and the operands are a program's.
  bool takes_program = false;
  size_t optional_operands = 0;  // So many of the last may be left out.
};

class Flags {
 public:
  // Returns a status if that is all there is to do: it has complained, or printed the help.
  std::optional<int> parse(Arguments arguments, const Syntax& syntax);

  bool has(const std::string& flag) const { return values_.contains(flag); }
  const std::string& value(const std::string& flag) const { return values_.at(flag); }
  const std::string& operand(size_t index) const { return operands_[index]; }
  size_t operand_count() const { return operands_.size(); }
  Arguments program() const { return program_; }
  // A sum of config::Option::bit().
  uint64_t settings_given() const { return settings_given_; }

 private:
  std::optional<int> take_flag(Arguments& arguments, const Syntax& syntax);

  std::map<std::string, std::string> values_;
  std::vector<std::string> operands_;
  Arguments program_;
  uint64_t settings_given_ = 0;
};

// What the environment says. Returns nothing after complaining.
std::optional<config::Settings> read_settings();

}  // namespace nv::cli
