#include "config/settings.h"

#include <algorithm>
#include <climits>

namespace nv::config {
namespace {

constexpr std::string_view kPrefix = "NVTHREADS_";
constexpr std::string_view kSpace = " \t\r\n";
// Variables that the library and the command leave for each other.
constexpr std::string_view kNotes[] = {kOwnerVariable, kOwnersReplicaVariable, kJobVariable, kRunVariable,
                                       kAcceptedVariable};

constexpr char fold(char letter) {
  if (letter == '_') return '-';
  return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
}

bool same(std::string_view a, std::string_view b) { return std::ranges::equal(a, b, {}, fold, fold); }

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  text.remove_suffix(text.size() - (text.find_last_not_of(kSpace) + 1));
  return text;
}

// `choices` lists the names in the order of the enumerators.
template <class T>
bool parse_choice(std::string_view value, std::initializer_list<std::string_view> choices, T& result) {
  const auto* found =
      std::ranges::find_if(choices, [&](auto choice) { return same(trimmed(value), choice); });
  if (found == choices.end()) return false;
  result = static_cast<T>(found - choices.begin());
  return true;
}

bool parse_switch(std::string_view value, bool& result) { return parse_choice(value, {"0", "1"}, result); }

// Takes a decimal number from the front, as a multiple of `unit`.
std::optional<uint64_t> take_decimal(std::string_view& text, uint64_t unit) {
  unsigned __int128 digits = 0;
  uint64_t divisor = 1;
  int count = 0;
  for (bool fraction = false; !text.empty(); text.remove_prefix(1)) {
    if (text[0] == '.' && !fraction) {
      fraction = true;
      continue;
    }
    if (text[0] < '0' || text[0] > '9') break;
    if (++count > 18) return std::nullopt;
    digits = digits * 10 + (text[0] - '0');
    if (fraction) divisor *= 10;
  }
  const unsigned __int128 value = digits * unit / divisor;
  if (count == 0 || value > kUnlimited) return std::nullopt;
  return static_cast<uint64_t>(value);
}

bool parse_seconds(std::string_view value, Duration& result) {
  value = trimmed(value);
  const auto nanoseconds = take_decimal(value, std::nano::den);
  result = Duration(nanoseconds.value_or(0));
  return nanoseconds.has_value() && (value.empty() || same(value, "s"));
}

bool parse_count(std::string_view value, uint64_t most, uint64_t& result) {
  value = trimmed(value);
  if (value.find('.') != std::string_view::npos) return false;
  result = take_decimal(value, 1).value_or(UINT64_MAX);
  return result <= most && value.empty();
}

bool parse_size(std::string_view value, size_t& result) {
  value = trimmed(value);
  if (same(value, "unlimited")) return result = kUnlimited, true;
  std::string_view suffix = value;
  suffix.remove_prefix(std::min(value.find_first_not_of("0123456789. "), value.size()));
  size_t unit = 1;
  if (const size_t power = suffix.empty() ? 4 : std::string_view("kmgt").find(fold(suffix[0])); power < 4) {
    unit <<= 10 * (power + 1);
    suffix.remove_prefix(1);
  }
  if (!suffix.empty() && !same(suffix, "b") && !(unit > 1 && same(suffix, "ib"))) return false;
  result = take_decimal(value, unit).value_or(0);
  value = trimmed(value);
  return result >= 64 * kKiB && value.find_first_of("0123456789.") == std::string_view::npos;
}

bool parse_path(std::string_view value, os::Text& result) {
  result.clear();
  result.add(value);
  return !value.empty() && value.size() < PATH_MAX;
}

bool parse_signal(std::string_view value, int& result) {
  constexpr int kSignals[] = {0, SIGHUP, SIGINT, SIGQUIT, SIGUSR1, SIGUSR2, SIGTERM, SIGXCPU};
  value = trimmed(value);
  if (same(std::string_view(value.data(), std::min<size_t>(value.size(), 3)), "sig")) value.remove_prefix(3);
  size_t choice = 0;
  const bool is_known =
      parse_choice(value, {"none", "hup", "int", "quit", "usr1", "usr2", "term", "xcpu"}, choice);
  result = kSignals[choice];
  return is_known;
}

using Value = std::string_view;

constexpr Option kOptions[] = {
    {"store", "a directory", "./PROGRAM.nvstore; a temporary one for the heap alone",
     "Where persistent memory is kept. Created with mode 0700 if missing",
     [](Value value, Settings& to) { return parse_path(value, to.store); }},
    {"replica", "a directory", "none",
     "A second copy of the store, best on another disk. Each is repaired from the other",
     [](Value value, Settings& to) { return parse_path(value, to.replica); }},
    {"persist", "named, heap, none", "named with the API or files; none with views; else heap",
     "What persists: what the API allocates, all that malloc returns too, or nothing",
     [](Value value, Settings& to) {
       return parse_choice(value, {"named", "heap", "none"}, to.persist.emplace());
     }},
    {"pages", "auto, private, shared", "auto",
     "The page policy. auto is private for the API without OpenMP or smv_seal, and otherwise shared",
     [](Value value, Settings& to) {
       return parse_choice(value, {"auto", "private", "shared"}, to.pages);
     }},
    {"sync", "background, unlock", "background",
     "Whether an outermost unlock returns at once, or when its region is durable",
     [](Value value, Settings& to) {
       return parse_choice(value, {"background", "unlock"}, to.sync);
     }},
    {"interval", "seconds above 0, such as 0.5",
     "adapts, so that syncing takes about 5% of the time, or 2% of a job's",
     "The time between background syncs or group commits",
     [](Value value, Settings& to) {
       return parse_seconds(value, to.interval.emplace()) && *to.interval > 0ns;
     }},
    {"log-size", "a size from 64K, such as 64M or 1G, or unlimited",
     "64M; up to 1G for the heap alone, on a disk with room", "The size at which the log is truncated",
     [](Value value, Settings& to) { return parse_size(value, to.log_size.emplace()); }},
    {"wait", "seconds, such as 0 or 2.5", "2", "How long to wait for a store that is in use",
     [](Value value, Settings& to) { return parse_seconds(value, to.wait); }},
    {"fresh", "0, 1", "0", "Discard what the store holds",
     [](Value value, Settings& to) { return parse_switch(value, to.fresh); }},
    {"files", "globs, separated by colons", "none",
     "Files whose shared writable mappings are made failure-atomic",
     [](Value value, Settings& to) {
       return parse_path(value, to.files) && value.find_first_not_of(':') != Value::npos;
     }},
    {"resume", "0, 1", "0", "Commit the whole process, and continue from the last commit if there is one",
     [](Value value, Settings& to) { return parse_switch(value, to.resume); }},
    {"output", "a file", "none", "With resume: the job's standard output, which only its first run empties",
     [](Value value, Settings& to) { return parse_path(value, to.output); }},
    {"stop-signal", "TERM, INT, HUP, QUIT, USR1, USR2, XCPU, none", "TERM",
     "With resume: the signal on which the job commits, and exits with status 75",
     [](Value value, Settings& to) { return parse_signal(value, to.stop_signal); }},
    {"views", "off, auto, audit", "off",
     "auto gives each thread a private stack and heap. audit finds what threads must share, and allows it",
     [](Value value, Settings& to) {
       return parse_choice(value, {"off", "auto", "audit"}, to.views);
     }},
    {"policy", "a file", "none for auto; ./PROGRAM.nvpolicy for audit",
     "The allocation sites to share, which audit adds to and auto reads",
     [](Value value, Settings& to) { return parse_path(value, to.policy); }},
    {"identity", "a path", "that of the executable",
     "The program that this one counts as, in creating and entering spaces",
     [](Value value, Settings& to) { return parse_path(value, to.identity); }},
    {"nvm-delay-ns", "whole nanoseconds, up to 1000000000", "0",
     "Emulated extra latency for each 4 KiB of log, rounded up for each commit",
     [](Value value, Settings& to) { return parse_count(value, std::nano::den, to.nvm_delay_ns); }},
    {"stats", "a file", "none", "A file that gets one JSON object of statistics at exit",
     [](Value value, Settings& to) { return parse_path(value, to.stats); }},
    {"simulation", "a directory", "none",
     "Set by nvthreads crashtest: a store in this directory lies on the simulated medium",
     [](Value value, Settings& to) { return parse_path(value, to.simulation); }},
    {"patch", "0, 1", "1", "Patch hot system-call sites, so that they no longer trap",
     [](Value value, Settings& to) { return parse_switch(value, to.patch); }},
    {"checks", "0, 1", "1", "Guard objects with canaries, and check each commit for stray writes",
     [](Value value, Settings& to) { return parse_switch(value, to.checks); }},
    {"quarantine", "a size from 64K", "16M",
     "In a checked build: how much of what a thread has freed is kept from reuse",
     [](Value value, Settings& to) { return parse_size(value, to.quarantine); }},
    {"dangling", "warn, stop, off", "warn",
     "In a checked build: what a persistent pointer to volatile memory or code leads to",
     [](Value value, Settings& to) {
       return parse_choice(value, {"warn", "stop", "off"}, to.dangling);
     }},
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
  for (const Option& option : kOptions) reason.add(&option == kOptions ? "" : ", ", spell(option));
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

uint64_t Option::bit() const { return uint64_t{1} << (this - kOptions); }

bool Settings::was_given(std::string_view name) const { return (given & find_option(name)->bit()) != 0; }

std::span<const Option> options() { return kOptions; }

const Option* find_option(std::string_view name) {
  const auto* found =
      std::ranges::find_if(kOptions, [&](const Option& each) { return same(each.name, name); });
  return found == std::end(kOptions) ? nullptr : found;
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
    std::string_view value(text.data(), std::min(text.find_first_of(kSpace), text.size()));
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
    if (std::ranges::count(kNotes, variable) != 0) continue;
    std::string_view name = variable;
    name.remove_prefix(kPrefix.size());
    const Option* option = find_option(name);
    if (option == nullptr) return refuse_name(variable, reason, [](auto& each) { return each.variable(); });
    // As shells and service managers expect, an empty variable is an unset one.
    if (value.empty()) continue;
    if (!apply(*option, variable, value, settings, reason)) return false;
    settings.from_environment |= option->bit();
  }
  return true;
}

}  // namespace nv::config
