#include "resume/inputs.h"

#include "os/futex.h"
#include "process/memory/address_space.h"
#include "resume/aside.h"
#include "resume/job.h"
#include "resume/paths.h"
#include "store/checksum.h"

namespace nv::resume {
namespace {

constexpr size_t kInputsRoom = 128 * kMiB;

struct Version {
  off_t size;  // Negative if there is no such file.
  Duration modified;

  static Version of(const struct stat& status) { return {status.st_size, os::to_duration(status.st_mtim)}; }
  bool operator==(const Version&) const = default;
};

// Its portable path follows it.
struct Input {
  Version version;
  uint64_t sum;  // 0 until it is known.
  uint64_t required_in;
  uint32_t next_in_bucket;
  uint16_t path_size;
  bool is_disowned;
  bool may_grow;

  std::string_view path() const { return {reinterpret_cast<const char*>(this + 1), path_size}; }
  size_t size() const { return align_up(sizeof(Input) + path_size, alignof(Input)); }
};

// Inputs follow it, and are known by their offsets.
struct InputTable {
  std::atomic<size_t> used;
  std::array<uint32_t, 4096> buckets;

  Input& operator[](size_t offset) { return *at<Input>(address_of(this) + offset); }
  template <class Visit>
  void for_each(Visit visit) {
    for (size_t offset = sizeof(InputTable); offset < used; offset += (*this)[offset].size())
      visit((*this)[offset]);
  }
};

constinit InputTable* inputs = nullptr;
constinit os::Lock inputs_lock;

Input* find_input(const os::Text& absolute, bool adds) {
  const os::Text path = portable(absolute.view());
  uint32_t& bucket = inputs->buckets[sum_of(path.view()) / 2 % inputs->buckets.size()];
  for (uint32_t offset = bucket; offset != 0; offset = (*inputs)[offset].next_in_bucket) {
    if ((*inputs)[offset].path() == path.view()) return &(*inputs)[offset];
  }
  if (!adds) return nullptr;
  if (inputs->used + sizeof(Input) + sizeof path > kInputsRoom)
    return block(os::Text::of("the job has read more files than can be remembered")), nullptr;
  Input& input = (*inputs)[inputs->used];
  input = {{-1, {}}, 0, 0, bucket, static_cast<uint16_t>(path.view().size()), false, false};
  std::memcpy(static_cast<void*>(&input + 1), path.c_str(), input.path_size);
  bucket = static_cast<uint32_t>(inputs->used.fetch_add(input.size()));
  return &input;
}

void update(Input& input, const struct stat& status) {
  if (std::exchange(input.version, Version::of(status)) != input.version) input.sum = 0;
}

// Returns 0 unless the file is of that version throughout.
uint64_t sum_of_file(const os::Text& path, Version version) {
  const Opened file(path, O_RDONLY | O_NONBLOCK);
  const os::ScopedArray<std::byte> buffer(256 * kKiB);
  uint64_t sum = 0;
  long count = 0;
  while ((count = file.call(SYS_read, buffer.begin(), buffer.size())) > 0)
    sum = store::checksum({buffer.begin(), static_cast<size_t>(count)}, sum);
  struct stat status {};
  return count == 0 && file.call(SYS_fstat, &status) == 0 && Version::of(status) == version ? sum | 1 : 0;
}

// Those have rules of their own.
bool is_given_output(const Input& input) {
  return std::ranges::any_of(job.gifts, [&](const Given& given) {
    return given.kind == Given::kFile && given.writes && given.path.view() == input.path();
  });
}

void check_input(const Input& input, bool only_exists, bool has_spawned) {
  const os::Text path = located(input.path());
  const bool is_open = input.required_in == job.epoch;
  struct stat status {};
  if (const long result = os::sys(SYS_stat, path.c_str(), &status); result != 0) {
    if (is_open || input.is_disowned) refuse("it needs ", path, ": ", os::Errno{result});
    return;
  }
  if (only_exists || Version::of(status) == input.version) return;
  if (input.is_disowned) {
    // The undo log may know it by another name.
    if (status.st_nlink > 1) return;
    if (status.st_size < input.version.size) refuse(path, " has lost what the job had written");
    if (status.st_size == input.version.size || has_spawned || (is_open && input.may_grow)) return;
  }
  if (status.st_size == input.version.size && input.sum == 0)
    refuse(path, " has another modification time, and may have changed (cp -p keeps the time)");
  if (status.st_size != input.version.size || sum_of_file(path, Version::of(status)) != input.sum)
    refuse(path, " has changed");
}

}  // namespace

void create_inputs() {
  const long address = process::map_shared(0, kInputsRoom);
  if (os::failed(address)) os::fatal("cannot map a job's tables (see ulimit -v): ", os::Errno{address});
  inputs = at<InputTable>(address);
  inputs->used = sizeof(InputTable);
}

ByteRange used_inputs() { return ByteRange::sized(address_of(inputs), inputs->used); }

// What describes the machine may well differ on the next.
void note_input(const os::Text& path, const struct stat& status) {
  if (is_synthetic(path.view()) || path.view().starts_with("/etc/") || path.view().starts_with("/run/"))
    return;
  const os::Locked locked(inputs_lock);
  if (Input* input = find_input(path, true)) update(*input, status);
}

void require_input(const os::Text& path, const struct stat& status, bool may_grow) {
  Input* input = find_input(path, true);
  if (input == nullptr) return;
  input->is_disowned |= may_grow;
  if (input->version.size < 0 && !is_given_output(*input)) update(*input, status);
  input->may_grow = may_grow || (input->may_grow && input->required_in == job.epoch + 1);
  input->required_in = job.epoch + 1;
}

void disown_input(const os::Text& path) {
  const os::Locked locked(inputs_lock);
  if (Input* input = find_input(path, true)) input->is_disowned = true;
}

void refresh_inputs(bool all) {
  inputs->for_each([&](Input& input) {
    if (!all && !input.is_disowned) return;
    struct stat status {};
    if (is_given_output(input) || os::sys(SYS_lstat, located(input.path()).c_str(), &status) != 0 ||
        !S_ISREG(status.st_mode))
      status.st_size = -1;
    update(input, status);
  });
}

size_t sum_inputs(size_t allowance) {
  // Opening a file costs about as much as reading this.
  constexpr size_t kOpening = 64 * kKiB;
  size_t spent = 0;
  const auto is_due = [&](const Input& input) {
    return input.sum == 0 && !input.is_disowned && input.version.size >= 0 &&
           spent + kOpening + input.version.size <= allowance;
  };
  bool any = false;
  inputs->for_each([&](const Input& input) { any |= is_due(input); });
  if (!any) return 0;
  aside(Copies::kDropped, [&] {
    inputs->for_each([&](Input& input) {
      if (!is_due(input)) return;
      const Version version = input.version;
      spent += kOpening + version.size;
      const uint64_t sum = sum_of_file(located(input.path()), version);
      const os::Locked locked(inputs_lock);
      // No file has this sum, so one that could not be read is neither read again nor taken for the same.
      constexpr uint64_t kUnreadable = 2;
      if (input.version == version) input.sum = sum != 0 ? sum : kUnreadable;
    });
  });
  return spent;
}

void check_inputs(const os::File& memory, Address table, const LaterChanges& changes, bool is_rolled_back) {
  size_t size = 0;
  memory.read_padded(&size, sizeof size, table);
  const os::ScopedArray<std::byte> copy(std::clamp(size, sizeof(InputTable), kInputsRoom));
  memory.read_padded(copy.begin(), copy.size(), table);
  reinterpret_cast<InputTable*>(copy.begin())->for_each([&](const Input& input) {
    const LaterChanges::Kind change = changes.of(input.path());
    if (input.version.size >= 0 && change != (is_rolled_back ? LaterChanges::kNone : LaterChanges::kName))
      check_input(input, !is_rolled_back && change == LaterChanges::kContents, changes.has_spawned());
  });
}

}  // namespace nv::resume
