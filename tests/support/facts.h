// What drivers ask of the library's own code. Asking here keeps its headers out of them, so that a change in
// src does not recompile them all.
#pragma once

#include <string>
#include <vector>

namespace nvtest {

bool has_protection_keys();

// Whether the kernel tells which socket a Unix socket is connected to.
bool kernel_names_peers();

struct SettingName {
  std::string flag;
  std::string variable;
};

std::vector<SettingName> setting_names();

}  // namespace nvtest
