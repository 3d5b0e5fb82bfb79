#include "config/settings.h"

#include <algorithm>

#include "config/values.h"

namespace nv::config {
namespace {

constexpr std::string_view kPrefix = "NVTHREADS_";

NV_OPTIONS kOptions[] = {
    {"store", "a directory", "./PROGRAM.nvstore; a temporary one for the heap alone",
     "Where persistent memory is kept. Created with mode 0700 if missing",
     [](Value value, Settings& to) { return parse_path(value, to.store); }, kForOwner, kOwnerVariable},
    {"replica", "a directory", "none",
     "A second copy of the store, best on another disk. Each is repaired from the other",
     [](Value value, Settings& to) { return parse_path(value, to.replica); }, kForOwner,
     kOwnersReplicaVariable},
    {"persist", "named, heap, none", "named with the API or files; none with views; else heap",
     "What persists: what the API allocates, all that malloc returns too, or nothing",
     [](Value value, Settings& to) {
       return parse_choice(value, {"named", "heap", "none"}, to.persist.emplace());
     },
     kSetsMode},
    {"pages", "auto, tracked, private, shared", "auto",
     "The page policy. auto is tracked for the API without smv_seal, and otherwise shared",
     [](Value value, Settings& to) {
       return parse_choice(value, {"auto", "tracked", "private", "shared"}, to.pages);
     },
     kPassedOn},
    {"stores", "auto, bytes, pages", "auto",
     "With tracked pages, whether a store notes its bytes or opens its page",
     [](Value value, Settings& to) {
       return parse_choice(value, {"auto", "bytes", "pages"}, to.stores);
     },
     kPassedOn},
    {"sync", "background, unlock", "background",
     "Whether an outermost unlock returns at once, or when its region is durable",
     [](Value value, Settings& to) {
       return parse_choice(value, {"background", "unlock"}, to.sync);
     },
     kPassedOn},
    {"interval", "seconds above 0, such as 0.5",
     "adapts, so that syncing takes about 5% of the time, or 2% of a job's",
     "The time between background syncs or group commits",
     [](Value value, Settings& to) {
       return parse_seconds(value, to.interval.emplace()) && *to.interval > 0ns;
     },
     kPassedOn},
    {"log-size", "a size from 64K, such as 64M or 1G, or unlimited",
     "64M; 1G or more for the heap alone, given room", "The size at which the log is truncated",
     [](Value value, Settings& to) { return parse_size(value, to.log_size.emplace()); }, kPassedOn},
    {"wait", "seconds, such as 0 or 2.5", "2", "How long to wait for a store that is in use",
     [](Value value, Settings& to) { return parse_seconds(value, to.wait); }},
    {"fresh", "0, 1", "0", "Discard what the store holds",
     [](Value value, Settings& to) { return parse_switch(value, to.fresh); }, kForOwner},
    {"nvm-delay-ns", "whole nanoseconds, up to 1000000000", "0",
     "Emulated extra latency for each 4 KiB of log, rounded up for each commit",
     [](Value value, Settings& to) { return parse_count(value, std::nano::den, to.nvm_delay_ns); },
     kPassedOn},
    {"stats", "a file", "none", "A file that gets one JSON object of statistics at exit",
     [](Value value, Settings& to) { return parse_path(value, to.stats); }, kForOwner},
    {"simulation", "a directory", "none",
     "Set by nvthreads crashtest: a store in this directory lies on the simulated medium",
     [](Value value, Settings& to) { return parse_path(value, to.simulation); }, kPassedOn},
    {"patch", "0, 1", "1", "Patch system calls and stores, so that they no longer trap",
     [](Value value, Settings& to) { return parse_switch(value, to.patch); }},
    {"checks", "0, 1", "1", "Guard objects with canaries, and check each commit for stray writes",
     [](Value value, Settings& to) { return parse_switch(value, to.checks); }, kPassedOn},
    {"keys", "0, 1", "1", "Use the CPU's protection keys, where it has them",
     [](Value value, Settings& to) { return parse_switch(value, to.keys); }},
    {"simd", "auto, avx512, avx2, sse2", "auto", "The instructions that compare pages",
     [](Value value, Settings& to) {
       to.simd.reset();
       return same(trimmed(value), "auto") ||
              parse_choice(value, {"sse2", "avx2", "avx512"}, to.simd.emplace());
     }},
};

template <class Spell>
bool refuse_name(std::string_view name, os::Text& reason, Spell spell) {
  reason.add("unknown setting ", name, "; the settings are ");
  for (const Option& option : options()) reason.add(&option == options().data() ? "" : ", ", spell(option));
  return false;
}

}  // namespace

os::Text Option::variable() const {
  os::Text text = os::Text::of(kPrefix);
  for (const char letter : name) {
    const char capital = letter == '-' ? '_' : static_cast<char>(letter - 'a' + 'A');
    text.add(std::string_view(&capital, 1));
  }
  return text;
}

uint64_t Option::bit() const { return uint64_t{1} << (this - options().data()); }

bool Settings::was_given(std::string_view name) const { return (given & find_option(name)->bit()) != 0; }

const Option* find_option(std::string_view name) {
  const auto found =
      std::ranges::find_if(options(), [&](const Option& each) { return same(each.name, name); });
  return found == options().end() ? nullptr : &*found;
}

bool apply(const Option& option, std::string_view source, std::string_view value, Settings& settings,
           os::Text& reason) {
  if (!option.parse(value, settings)) {
    reason.add(source, " cannot be \"", trimmed(value), "\"; valid: ", option.values);
    return false;
  }
  if (settings.simd > os::widest_simd()) {
    reason.add(source, " cannot be \"", trimmed(value), "\": this CPU goes up to ",
               name_of(os::widest_simd()));
    return false;
  }
  settings.given |= option.bit();
  return true;
}

bool apply_program_options(std::string_view text, Settings& settings, os::Text& reason) {
  while (!(text = trimmed(text)).empty()) {
    std::string_view value = os::before(text, text.find_first_of(os::kSpace));
    text.remove_prefix(value.size());
    const std::string_view name = os::take_until(value, '=');
    const os::Text source = os::Text::of(name, " in nvthreads_options");
    const Option* option = find_option(name);
    if (option == nullptr) return refuse_name(source.view(), reason, [](auto& each) { return each.name; });
    if (!apply(*option, source.view(), value, settings, reason)) return false;
  }
  return true;
}

bool apply_environment(const char* const* environment, Settings& settings, os::Text& reason) {
  for (; environment != nullptr && *environment != nullptr; ++environment) {
    std::string_view value = *environment;
    if (!value.starts_with(kPrefix)) continue;
    const std::string_view variable = os::take_until(value, '=');
    if (variable == kRunVariable || variable == kAcceptedVariable ||
        std::ranges::count(options(), variable, &Option::note) != 0)
      continue;
    const Option* option = find_option(os::from(variable, kPrefix.size()));
    if (option == nullptr) return refuse_name(variable, reason, [](auto& each) { return each.variable(); });
    // As shells and service managers expect, an empty variable is an unset one.
    if (value.empty()) continue;
    if (!apply(*option, variable, value, settings, reason)) return false;
    settings.from_environment |= option->bit();
  }
  return true;
}

}  // namespace nv::config
