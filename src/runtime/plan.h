// What start-up decides from the settings, the program and the features' needs.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include "config/settings.h"
#include "runtime/program.h"
#include "store/error.h"

namespace nv::commit {
class PagePolicy;
}

namespace nv::runtime {

struct Plan {
  config::Settings settings;
  Program program{};

  // The features that are in use set these.
  bool needs_store = false;  // Even in a program without names.
  bool needs_shared_pages = false;
  bool needs_checks = false;
  bool needs_traps = false;       // No system call's site may be patched.
  bool keeps_all_memory = false;  // By its own means, so the core persists nothing.
  long (*sync)() = nullptr;       // What nvsync() then does. It returns 0 or an error.
  // If the heap is not to persist by default: the message that says so.
  const char* why_nothing_persists = nullptr;
  // If the program may not change named memory: the setting that says so.
  const char* why_read_only = nullptr;
  // A feature's own page policy, and its own way to open and attach a store for named memory.
  const commit::PagePolicy* policy = nullptr;
  bool (*open_store)(const char* path, store::Error& error) = nullptr;

  // The outcome, once the features have had their say. It replaces `settings.persist` when they have checked
  // that.
  config::Persist persist() const {
    using enum config::Persist;
    if (keeps_all_memory) return kNone;
    if (settings.persist) return *settings.persist;
    if (program.uses_api || needs_store) return kNamed;
    return why_nothing_persists != nullptr ? kNone : kHeap;
  }

  // Whether the store is one for named memory.
  bool has_names() const { return program.uses_api || persist() == config::Persist::kNamed; }
  // Whether the program itself can reach objects there.
  bool reaches_names() const { return program.uses_api || (has_names() && !needs_store); }

  // By these a feature can refuse another, which may not have been built. A name is that of a folder.
  void note_use(std::string_view feature) { *std::ranges::find(used, std::string_view()) = feature; }
  bool uses(std::string_view feature) const { return std::ranges::count(used, feature) != 0; }
  std::array<std::string_view, 16> used{};
};

}  // namespace nv::runtime
