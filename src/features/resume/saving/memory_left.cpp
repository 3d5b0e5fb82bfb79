#include "features/resume/saving/memory_left.h"

#include <optional>

#include "features/resume/undo/aside.h"
#include "os/range.h"

namespace nv::resume {
namespace {

class SmallFile {
 public:
  explicit SmallFile(const os::Text& path)
      : size_(std::max(Opened(path, O_RDONLY).call(SYS_read, bytes_.data(), bytes_.size()), 0L)) {}

  std::string_view text() const { return {bytes_.data(), size_}; }
  // The number after the label, in the first line that starts with it.
  std::optional<uint64_t> number(std::string_view label = "") const {
    for (std::string_view rest = text(); !rest.empty();) {
      const std::string_view line = os::take_until(rest, '\n');
      std::string_view value = os::trimmed(os::from(line, label.size()));
      if (line.starts_with(label) && value.find_first_of("0123456789") == 0) return os::take_number(value);
    }
    return std::nullopt;
  }

 private:
  std::array<char, 4 * kKiB> bytes_{};
  size_t size_;
};

// The two versions of control groups name these differently.
struct Hierarchy {
  std::string_view controller;
  const char* root;
  std::array<const char*, 2> limits;
  const char* usage;
  std::array<const char*, 2> cached;
};

constexpr Hierarchy kHierarchies[] = {
    {"",
     "/sys/fs/cgroup",
     {"/memory.max", "/memory.high"},
     "/memory.current",
     {"inactive_file ", "active_file "}},
    {"memory",
     "/sys/fs/cgroup/memory",
     {"/memory.limit_in_bytes", nullptr},
     "/memory.usage_in_bytes",
     {"total_inactive_file ", "total_active_file "}},
};

// `least` is what is left elsewhere.
size_t left_in(const Hierarchy& hierarchy, std::string_view group, size_t least) {
  const auto read = [&](const char* name) { return SmallFile(os::Text::of(hierarchy.root, group, name)); };
  uint64_t limit = UINT64_MAX;
  for (const char* name : hierarchy.limits) {
    if (name != nullptr) limit = std::min(limit, read(name).number().value_or(UINT64_MAX));
  }
  if (limit == UINT64_MAX) return least;
  uint64_t used = read(hierarchy.usage).number().value_or(0);
  if (limit >= used + least) return least;
  const SmallFile statistics = read("/memory.stat");
  for (const char* label : hierarchy.cached) used -= std::min(used, statistics.number(label).value_or(0));
  return std::min(least, limit - std::min(limit, used));
}

}  // namespace

// In a container, the root may be the job's own group, under which its path leads nowhere.
size_t memory_left() {
  size_t least = 0;
  aside(Copies::kDropped, [&] {
    least = SmallFile(os::Text::of("/proc/meminfo")).number("MemAvailable:").value_or(0) * kKiB;
    const SmallFile groups(os::Text::of("/proc/self/cgroup"));
    for (std::string_view rest = groups.text(); !rest.empty();) {
      std::string_view group = os::take_until(rest, '\n');
      os::take_until(group, ':');
      const Hierarchy* hierarchy =
          std::ranges::find(kHierarchies, os::take_until(group, ':'), &Hierarchy::controller);
      if (hierarchy == std::end(kHierarchies)) continue;
      for (; group.size() > 1; group = os::before(group, group.rfind('/')))
        least = left_in(*hierarchy, group, least);
      least = left_in(*hierarchy, "", least);
    }
  });
  return least;
}

}  // namespace nv::resume
