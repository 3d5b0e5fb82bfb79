#include "features/resume/identity/inputs.h"

#include "features/resume/calls/file_ids.h"
#include "features/resume/job.h"
#include "features/resume/paths.h"
#include "features/resume/undo/aside.h"
#include "os/futex.h"
#include "process/memory/address_space.h"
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
  bool is_read;
  bool is_made;
  Output output;
  Inode shown;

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

struct Inputs {
  InputTable* table = nullptr;
  os::Lock lock;
};
NV_SHARED_STATE(Inputs, inputs, /*fork=*/os::kKept, /*resume=*/os::kKept);

Input* find_input(const os::Text& absolute, bool adds) {
  const os::Text path = portable(absolute.view());
  uint32_t& bucket = inputs.table->buckets[sum_of(path.view()) / 2 % inputs.table->buckets.size()];
  for (uint32_t offset = bucket; offset != 0; offset = (*inputs.table)[offset].next_in_bucket) {
    if ((*inputs.table)[offset].path() == path.view()) return &(*inputs.table)[offset];
  }
  if (!adds) return nullptr;
  if (inputs.table->used + sizeof(Input) + sizeof path > kInputsRoom) {
    block(os::Text::of("the job has read more files than can be remembered"));
    return nullptr;
  }
  Input& input = (*inputs.table)[inputs.table->used];
  input = {{-1, {}}, 0, 0, bucket, static_cast<uint16_t>(path.view().size()), false, false, false, {}, {}};
  std::memcpy(static_cast<void*>(&input + 1), path.c_str(), input.path_size);
  bucket = static_cast<uint32_t>(inputs.table->used.fetch_add(input.size()));
  return &input;
}

void update(Input& input, const struct stat& status) {
  input.shown = status.st_ino != 0 ? shown_id(Inode::of(status)) : Inode{};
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
  return std::ranges::any_of(job.inherited, [&](const Given& given) {
    return given.kind == Given::kFile && given.writes && given.path.view() == input.path();
  });
}

// Whether a checksum is to be had, and says anything.
bool is_summable(const Input& input) {
  if (!input.is_disowned) return true;
  return (input.is_read || input.output.is_exclusive) && !input.output.is_only_appended() &&
         !input.output.is_mapped && input.required_in < job.epoch;
}

// No file has this sum, so one that could not be read is not read again.
constexpr uint64_t kUnreadable = 2;

void check_output(const Input& input, const os::Text& file, const struct stat& status, bool has_spawned) {
  const os::Text path = located(input.path());
  // The undo log may know it by another name.
  if (status.st_nlink > 1) return;
  const bool grew = status.st_size > input.version.size;
  if (has_spawned && status.st_size >= input.version.size) return;
  if (!input.output.is_kept_in(file, input.version.size)) refuse(path, " has lost what the job had written");
  if (input.output.is_only_appended()) return;
  const bool is_summed = is_summable(input) && input.sum != 0 && input.sum != kUnreadable;
  if (grew || (is_summed && sum_of_file(file, Version::of(status)) != input.sum))
    refuse(path, " has changed");
}

// A rollback puts the time back, so then that says nothing of an output. `file` has the input's bytes.
void check_input(const Input& input, const os::Text& file, bool only_exists, bool is_rolled_back,
                 bool has_spawned) {
  const os::Text path = located(input.path());
  struct stat status {};
  if (const long result = os::sys(SYS_stat, file.c_str(), &status); result != 0) {
    const bool is_needed = input.is_disowned ? input.output.has_written || !input.output.is_only_appended()
                                             : input.required_in == job.epoch;
    if (is_needed) refuse("it needs ", path, ": ", os::Errno{result});
    return;
  }
  if (only_exists || (Version::of(status) == input.version && !(is_rolled_back && input.is_disowned))) return;
  if (input.is_disowned) return check_output(input, file, status, has_spawned);
  if (status.st_size == input.version.size && input.sum == 0)
    refuse(path, " has another modification time, and may have changed (cp -p keeps the time)");
  if (status.st_size != input.version.size || sum_of_file(file, Version::of(status)) != input.sum)
    refuse(path, " has changed");
}

// The checks read nothing before this.
size_t first_byte_checked(const Input& input) {
  if (input.sum != 0) return 0;
  return input.output.last_write.range.empty() ? SIZE_MAX : input.output.last_write.range.begin;
}

bool has_other_names(const Input& input) {
  const struct stat status = os::link_status_at(located(input.path()).c_str());
  return S_ISREG(status.st_mode) && status.st_nlink > 1;
}

// Returns whether the file has other names, under which it may have been changed.
bool refresh(Input& input, bool may_have_changed_unseen) {
  struct stat status = os::link_status_at(located(input.path()).c_str());
  const bool is_file = S_ISREG(status.st_mode);
  if (!is_file) status.st_size = -1;
  Output& output = input.output;
  output.has_written |= job.has_spawned && status.st_size != input.version.size;
  if (job.has_spawned && status.st_size > 0) output.is_blank = false;
  if (may_have_changed_unseen || status.st_ino != output.inode || status.st_nlink > 1 ||
      std::cmp_less(status.st_size, output.last_write.range.end))
    output.last_write = {};
  if (is_given_output(input)) status.st_size = -1;
  update(input, status);
  return is_file && status.st_nlink > 1;
}

// Another file has its name now.
void forget_contents(Output& output) {
  output.last_write = {};
  output.is_kept_whole = false;
}

// Its name is about to lead to other contents.
Input* disown(const os::Text& path) {
  Input* input = find_input(path, true);
  if (input == nullptr) return nullptr;
  input->is_disowned = true;
  input->sum = 0;
  input->output = {};
  input->output.is_overwritten = true;
  return input;
}

}  // namespace

bool Output::is_kept_in(const os::Text& path, size_t size) const {
  std::optional<RollbackTurn> turn;
  if (is_only_appended()) turn.emplace(path);
  struct stat status {};
  const bool has_shrunk =
      os::sys(SYS_stat, path.c_str(), &status) != 0 || std::cmp_less(status.st_size, size);
  if (!is_only_appended() && has_shrunk) return false;
  const Opened file(open_own_file(path, O_RDONLY));
  if (last_write.range.empty() || !file.is_open()) return !has_written || !has_shrunk;
  return last_write.is_in_place(file.number()) ||
         (is_only_appended() && last_write.find_below(file.number(), 0));
}

void create_inputs() {
  const long address = process::map_shared(0, kInputsRoom);
  if (os::failed(address)) os::fatal("cannot map a job's tables (see ulimit -v): ", os::Errno{address});
  inputs.table = at<InputTable>(address);
  inputs.table->used = sizeof(InputTable);
}

ByteRange room_of_inputs() { return ByteRange::sized(used_inputs().begin, kInputsRoom); }

ByteRange used_inputs() { return ByteRange::sized(address_of(inputs.table), inputs.table->used); }

// What describes the machine may well differ on the next.
void note_input(const os::Text& path, const struct stat& status) {
  if (is_synthetic(path.view()) || path.view().starts_with("/etc/") || path.view().starts_with("/run/"))
    return;
  const os::Locked locked(inputs.lock);
  Input* input = find_input(path, true);
  if (input == nullptr) return;
  input->is_read = true;
  update(*input, status);
}

void require_input(const os::Text& path, const struct stat& status) {
  Input* input = find_input(path, true);
  if (input == nullptr) return;
  if (input->version.size < 0 && !is_given_output(*input)) update(*input, status);
  input->required_in = job.epoch + 1;
}

Output* claim_output(const os::Text& path, const struct stat& status, bool is_exclusive) {
  const os::Locked locked(inputs.lock);
  Input* input = find_input(path, true);
  if (input == nullptr) return nullptr;
  input->is_disowned = true;
  input->sum = 0;
  Output& output = input->output;
  if (std::exchange(output.inode, status.st_ino) != status.st_ino) forget_contents(output);
  output.is_exclusive |= is_exclusive;
  return &output;
}

Output output_at(const os::Text& path, const struct stat& status) {
  const os::Locked locked(inputs.lock);
  const Input* input = find_input(path, false);
  if (input == nullptr) return {};
  Output output = input->output;
  if (output.inode != status.st_ino) forget_contents(output);
  return output;
}

void disown_input(const os::Text& path) {
  const os::Locked locked(inputs.lock);
  disown(path);
}

void note_made(const os::Text& path) {
  const os::Locked locked(inputs.lock);
  Input* input = disown(path);
  if (input == nullptr) return;
  input->is_made = true;
  input->output = {};
}

void note_renamed(const os::Text& from, const os::Text& to) {
  const os::Locked locked(inputs.lock);
  const Input* source = find_input(from, false);
  const Output moved = source != nullptr ? source->output : Output{};
  disown(from);
  Input* target = disown(to);
  if (target == nullptr) return;
  target->is_made = true;
  target->output.is_exclusive = moved.is_exclusive;
  target->output.is_mapped = moved.is_mapped;
}

void refresh_inputs() {
  const bool has_unseen_changes = job.has_spawned || job.has_aliased_paths;
  bool has_links = false;
  inputs.table->for_each([&](Input& input) {
    if (input.is_disowned) has_links |= refresh(input, has_unseen_changes);
  });
  if (!has_unseen_changes && !has_links) return;
  inputs.table->for_each([&](Input& input) {
    if (!input.is_disowned) refresh(input, true);
  });
}

void list_made_paths(os::Array<std::string_view>& paths) {
  inputs.table->for_each([&](const Input& input) {
    if (input.is_made) paths.push_back(input.path());
  });
}

void list_used_files(os::Array<UsedFile>& files) {
  for (const bool is_own : {true, false}) {
    inputs.table->for_each([&](const Input& input) {
      if (input.is_disowned == is_own && input.shown.number != 0)
        files.push_back({input.path(), input.shown});
    });
  }
}

size_t sum_inputs(size_t allowance) {
  // Opening a file costs about as much as reading this.
  constexpr size_t kOpening = 64 * kKiB;
  size_t spent = 0;
  const auto is_due = [&](const Input& input) {
    return input.sum == 0 && is_summable(input) && input.version.size >= 0 &&
           spent + kOpening + input.version.size <= allowance;
  };
  bool any = false;
  inputs.table->for_each([&](const Input& input) { any |= is_due(input); });
  if (!any) return 0;
  aside(Copies::kDropped, [&] {
    inputs.table->for_each([&](Input& input) {
      if (!is_due(input)) return;
      const Version version = input.version;
      spent += kOpening + version.size;
      const uint64_t sum = sum_of_file(located(input.path()), version);
      const os::Locked locked(inputs.lock);
      if (input.version == version) input.sum = sum != 0 ? sum : kUnreadable;
    });
  });
  return spent;
}

void check_inputs(const os::File& memory, Address table, Rollback& rollback, bool is_rolled_back) {
  size_t size = 0;
  memory.read_padded(&size, sizeof size, table);
  const os::ScopedArray<std::byte> copy(std::clamp(size, sizeof(InputTable), kInputsRoom));
  memory.read_padded(copy.begin(), copy.size(), table);
  reinterpret_cast<InputTable*>(copy.begin())->for_each([&](const Input& input) {
    if (!is_rolled_back && !input.is_disowned && input.version.size >= 0 &&
        rollback.change_of(input.path()) == Rollback::kNone && has_other_names(input))
      rollback.note_linked(input.path());
    const Rollback::Change change = rollback.change_of(input.path());
    if (input.output.is_blank && input.version.size >= 0 && change != Rollback::kName &&
        rollback.treatment_of(input.path()) == Treatment::kUsual) {
      check_input(input, located(input.path()), true, false, false);
      rollback.treat(input.path(), Treatment::kBlank);
    }
    if (input.version.size < 0 || change == (is_rolled_back ? Rollback::kNone : Rollback::kName) ||
        rollback.treatment_of(input.path()) != Treatment::kUsual)
      return;
    // It gets its bytes from the commit, which is not rehearsed.
    if (rollback.is_rehearsing() && input.output.is_mapped) return;
    check_input(input, rollback.file_at(located(input.path()), first_byte_checked(input)),
                !is_rolled_back && change == Rollback::kContents, is_rolled_back,
                rollback.circumstances().has_spawned);
  });
}

}  // namespace nv::resume
