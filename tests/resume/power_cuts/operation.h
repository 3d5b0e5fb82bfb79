// What the recorder writes down about a run: each change under one directory, each sync, and each step.
#pragma once

#include <cstdint>
#include <ctime>
#include <iosfwd>
#include <string>
#include <vector>

#include "store/simulated_medium.h"

namespace nvtest {

struct Operation {
  enum Kind : uint8_t {
    kStep,  // The job has reached `step`.
    kContents,
    kAttributes,
    kCreate,  // At `to`, unless the file has no name.
    kLink,    // At `to`.
    kRemove,  // At `from`.
    kRename,
    kSync,
    kSyncData,
    kSyncAll,
  };
  // Files and directories go by their inode numbers.
  struct Name {
    uint64_t directory = 0;  // 0 for no name.
    std::string entry;

    auto operator<=>(const Name&) const = default;
  };

  Kind kind = kStep;
  uint64_t step = 0;
  std::string path;  // From the recorded directory.
  Name from;
  Name to;
  // The file as the call left it.
  uint64_t inode = 0;
  uint32_t mode = 0;
  timespec modified{};
  // With kContents, an event and its bytes. With kCreate, a symbolic link's target. With kRename, the
  // old path.
  std::string data;

  bool is_sync() const { return kind >= kSync; }
  bool changes_names() const { return kind >= kCreate && kind <= kRename; }
  const nv::store::Event& event() const { return *reinterpret_cast<const nv::store::Event*>(data.data()); }
  void set_event(nv::store::EventKind what, uint64_t offset, uint64_t size);
};

using Operations = std::vector<Operation>;

void write_operation(std::ostream& stream, const Operation& operation);
Operations read_operations(const std::string& path);
// One line, for a failure's report.
std::string describe(const Operation& operation);

}  // namespace nvtest
