#include "features/files/sharing/children.h"

#include <fcntl.h>

#include "features/files/leaving.h"
#include "features/files/live_memory.h"
#include "features/files/managed_files.h"
#include "features/files/sharing/sharing.h"
#include "os/files/own_file.h"
#include "store/checksum.h"

namespace nv::files {
namespace {

bool write_without_store(const ManagedFile& file, store::Error& error) {
  const PublishedMemory memory;
  WriteBack copy(memory, file.object, file.record().store.text, nullptr);
  OwnDescriptor own(file.inode);
  copy.go_through(own.file());
  const Verdict verdict = copy.load(error) ? copy.examine(error) : Verdict::kRefused;
  if (verdict != Verdict::kMayWrite) return verdict == Verdict::kNothingToWrite;
  os::File socket;
  if (!claim(file.inode, socket, kLongestProbe))
    return error.set(EBUSY, "another program has mapped ", copy.path());
  // If this child is killed, another can go on.
  file.record().stage = Stage::kWriting;
  if (!copy.write(copy.path(), error, at<uint64_t>(Layout(file.object, file.room).sums()))) return false;
  file.record().size_on_disk = copy.record().size;
  file.record().stage = Stage::kHeld;
  return true;
}

long write_all_without_store(Answer answer) {
  const FilesGuard guard;
  long result = 0;
  for (const ManagedFile& file : managed_files()) {
    store::Error error;
    if (file.object == 0 || (answer == Answer::kLenderHasLeft && write_without_store(file, error))) continue;
    if (answer == Answer::kLenderHasDied) error.set(EIO, "the process that mapped it has crashed");
    os::warn("what a forked child has written to ", file.record().path.view(),
             " since the last commit is lost: ", error.message);
    result = -EIO;
  }
  return result;
}

// A child may be writing to the copy, so only the file tells what it has been given.
bool note_file_as_written(const ManagedFile& file, Record& record) {
  const Layout layout(file.object, file.room);
  os::File disk;
  const char* path = record.path.text;
  if (os::open_as_owner(path, [&] { return disk.open(path, O_RDONLY | O_NONBLOCK); }) != 0) return false;
  const long size = disk.size();
  if (os::failed(size) || static_cast<size_t>(size) > file.room) return false;
  punch_file_segment({layout.sums(), layout.contents().begin});
  constexpr size_t kBatch = 256;
  const os::ScopedArray<store::Page> pages(kBatch);
  for (ByteRange left{0, align_up(size, kPageSize)}; !(left = disk.from_next_data(left)).empty();) {
    const size_t offset = align_down(left.begin, kPageSize);
    const size_t count = std::min(kBatch, (left.end - offset) / kPageSize);
    std::array<uint64_t, kBatch> sums{};
    if (disk.read_padded(pages.begin(), count * kPageSize, offset) != 0) return false;
    std::ranges::transform(std::span(pages.begin(), count), sums.begin(), store::page_checksum);
    overwrite_file_segment(ByteRange::sized(layout.sum_of(offset), count * sizeof sums[0]), &sums);
    left.begin = offset + count * kPageSize;
  }
  record.stage = Stage::kHeld;
  record.size_on_disk = size;
  const auto overwrite = [&](size_t offset, const void* field) {
    overwrite_file_segment(ByteRange::sized(file.object + offset, sizeof(uint64_t)), field);
  };
  overwrite(offsetof(Record, stage), &record.stage);
  overwrite(offsetof(Record, size_on_disk), &record.size_on_disk);
  return true;
}

}  // namespace

long sync_borrowed() {
  long result = 0;
  const Answer answer = ask_lender_to_commit(result);
  return answer == Answer::kFromLender ? result : write_all_without_store(answer);
}

long part_with_borrowed() {
  if (!has_written_borrowed()) return 0;
  const Answer answer = part_from_lender();
  return answer == Answer::kFromLender ? 0 : write_all_without_store(answer);
}

// A file that cannot be written stays, so that the exit tries again and fails.
void forget_idle_borrowed() {
  if (!is_lender_gone()) return;
  const bool has_left = part_from_lender() == Answer::kLenderHasLeft;
  const FilesGuard guard;
  for (ManagedFile& file : managed_files()) {
    if (file.object == 0 || is_in_use(file)) continue;
    if (store::Error error; !has_written_borrowed() || (has_left && write_without_store(file, error)))
      forget(file);
  }
}

void hand_files_over() {
  for (const ManagedFile& file : managed_files()) {
    if (file.object == 0 || !has_borrowers(file.segment())) continue;
    Record record{};
    peek_file_segment(ByteRange::sized(file.object, sizeof record), &record);
    if (record.has_claim() && !note_file_as_written(file, record)) return;
  }
  finish_leaving_borrowers();
}

}  // namespace nv::files
