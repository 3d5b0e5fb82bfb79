// The files of kept commits, in a store's directory "undo". Every release reads the names and the head.
//
// N.map has a KeptHead and the map of commit N's pages. It gets its name once that commit is durable, and
// loses it before anything else of the commit goes. N.log is undo log N, and N.M is one of its stashes.
#pragma once

#include "features/resume/status_record.h"
#include "os/files/opened.h"
#include "os/memory.h"

namespace nv::resume {

constexpr const char* kMapEnding = ".map";
constexpr const char* kLogEnding = ".log";

struct KeptHead {
  uint64_t sum;
  uint64_t number;
  int64_t committed_at;  // The time of day, in nanoseconds.
  uint64_t map_size;
  uint64_t map_sum;

  static std::optional<KeptHead> read(const os::Opened& file) {
    KeptHead head{};
    const bool is_whole = file.call(SYS_pread64, &head, sizeof head, 0) == sizeof head;
    return is_whole && head.sum == checksum_of(head) ? std::optional(head) : std::nullopt;
  }
};

// `side` is the store or the replica.
inline os::Text kept_path(std::string_view side, uint64_t number, const char* ending) {
  return os::Text::of(side, "/undo/", number, ending);
}

// The oldest first.
inline void list_kept(std::string_view side, os::Array<uint64_t>& numbers) {
  const os::Opened directory(os::Text::of(side, "/undo"), O_RDONLY | O_DIRECTORY);
  os::for_each_entry(directory, [&](std::string_view name) {
    if (const uint64_t number = os::take_number(name); name == kMapEnding) numbers.push_back(number);
  });
  std::ranges::sort(numbers);
}

}  // namespace nv::resume
