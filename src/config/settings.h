// The config layer: the one table of settings, and the counters.
//
// Invariants:
//   - Environment variables, the flags of `nvthreads run`, nvthreads_options, the help and the manual's table
//     all come from one table: that in settings.cpp, to which the linker adds those of the features.
//   - An unknown name or a bad value is refused with a reason, and never replaced by a default.
//
// Nothing here allocates or locks, so it may be called before main and from the gate. Only rank.h and
// environment.h reach for the process's own environment, which no other thread may be changing.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "os/clock.h"
#include "os/cpu.h"
#include "os/range.h"
#include "os/state.h"
#include "os/text.h"

namespace nv::config {

enum class Persist : uint8_t { kNamed, kHeap, kNone };
enum class Pages : uint8_t { kAuto, kTracked, kPrivate, kShared };
enum class Stores : uint8_t { kAuto, kBytes, kPages };
enum class Sync : uint8_t { kBackground, kUnlock };

constexpr size_t kUnlimited = SIZE_MAX / 8;

// An empty optional or path means that the runtime chooses.
struct Settings {
  os::Text store;
  os::Text replica;
  std::optional<Persist> persist;
  Pages pages = Pages::kAuto;
  Stores stores = Stores::kAuto;
  Sync sync = Sync::kBackground;
  std::optional<Duration> interval;
  std::optional<size_t> log_size;
  Duration wait = 2s;
  bool fresh = false;
  uint64_t nvm_delay_ns = 0;
  os::Text stats;
  os::Text simulation;
  bool patch = true;
  bool keys = true;
  bool checks = true;
  std::optional<os::Simd> simd;

  // An Option::bit() for each that was given at all, and for each that the environment gave.
  uint64_t given = 0;
  uint64_t from_environment = 0;
  bool was_given(std::string_view name) const;
};

enum Trait : uint8_t {
  kForOwner = 1,  // It is taken out of the environment once the program has its store.
  kPassedOn = 2,  // If a linked program has a use for it, the programs that it starts need have none.
  kSetsMode = 4,  // Given in the environment, it may leave the program's own defaults without effect.
};

struct Option {
  std::string_view name;  // As a flag spells it. The variable is NVTHREADS_ and this, in capitals with '_'.
  std::string_view values;
  std::string_view default_value;
  std::string_view help;
  bool (*parse)(std::string_view value, Settings& settings);
  uint8_t traits = 0;
  std::string_view note{};  // A variable that the library leaves for itself in this matter.

  os::Text variable() const;
  uint64_t bit() const;
  bool is_switch() const { return values == "0, 1"; }
};

NV_GATHERED(Option, options, "nv_options")

// Ignores letter case, and the difference between '-' and '_'.
const Option* find_option(std::string_view name);

// Each returns false and a one-line reason for bad input. `source` is what the user wrote to name the option.
bool apply(const Option& option, std::string_view source, std::string_view value, Settings& settings,
           os::Text& reason);
bool apply_program_options(std::string_view text, Settings& settings, os::Text& reason);
bool apply_environment(const char* const* environment, Settings& settings, os::Text& reason);

// Not settings: the owner of a store leaves its pid and the store's paths here, for after an exec.
constexpr std::string_view kOwnerVariable = "NVTHREADS_OWNER";
constexpr std::string_view kOwnersReplicaVariable = "NVTHREADS_OWNER_REPLICA";
// Both hold a sum of Option::bit(). `nvthreads run` gives its flags in the first to the process that it
// starts, which removes it. In the second, a linked program names the settings that it had a use for.
constexpr std::string_view kRunVariable = "NVTHREADS_RUN";
constexpr std::string_view kAcceptedVariable = "NVTHREADS_ACCEPTED";

}  // namespace nv::config

// Goes before an array of Options, which then joins the table. A feature keeps their values itself.
#define NV_OPTIONS \
  [[gnu::section("nv_options"), gnu::used, gnu::aligned(8)]] constinit const ::nv::config::Option
