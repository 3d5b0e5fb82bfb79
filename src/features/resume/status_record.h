// The file "job.status" in a job's store, for `nvthreads inspect` and for the next run. Every release reads
// it.
//
// It is never synced, and nothing that is committed depends on it.
#pragma once

#include <fcntl.h>

#include <array>
#include <optional>
#include <string_view>

#include "os/files/file.h"
#include "store/checksum.h"

namespace nv::resume {

constexpr const char* kStatusFile = "job.status";

struct StatusRecord {
  using Line = std::array<char, 1024>;  // It ends with a zero.

  uint64_t sum;
  int64_t committed_at;      // The time of day of the last commit's snapshot, in nanoseconds; or 0.
  int32_t failure;           // The status of the last run that failed, or 128 more than its signal.
  uint32_t has_used_output;  // 1 if the job has written to a standard output that it was given.
  Line command;
  Line obstacle;  // What stops commits, if anything.

  uint64_t checksum() const { return store::checksum(std::as_bytes(std::span(this, 1)).subspan(sizeof sum)); }

  static std::optional<StatusRecord> read(const os::File& file) {
    StatusRecord record{};
    if (file.read_padded(&record, sizeof record, 0) != 0 || record.sum != record.checksum())
      return std::nullopt;
    record.command.back() = record.obstacle.back() = '\0';
    return record;
  }
  static std::optional<StatusRecord> of_store(std::string_view store) {
    os::File file;
    file.open(os::Text::of(store, "/", kStatusFile).c_str(), O_RDONLY | O_NONBLOCK);
    return read(file);
  }
};

}  // namespace nv::resume
