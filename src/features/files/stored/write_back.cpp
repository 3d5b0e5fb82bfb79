#include "features/files/stored/write_back.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "features/files/stored/claim.h"
#include "os/files/own_file.h"
#include "os/files/paths.h"
#include "snapshot/changed_pages.h"
#include "store/simulated_medium.h"

namespace nv::files {
namespace {

// As many as one page has checksums for.
constexpr size_t kBatchPages = kPageSize / sizeof(uint64_t);
constexpr size_t kBatchSize = kBatchPages * kPageSize;

bool check_call(long result, const char* action, const os::Text& path, store::Error& error) {
  return !os::failed(result) || error.set(result, "cannot ", action, " ", path, ": ", os::Errno{result});
}

}  // namespace

struct WriteBack::Batch {
  size_t offset;
  std::span<store::Page> pages;  // With zeros after the copy's end.
  snapshot::ChangedPages<kBatchPages> changed;

  void update(uint64_t* sums) const {
    for (size_t page = 0; page < pages.size(); ++page) {
      if (changed.contains(page)) sums[offset / kPageSize + page] = changed.now[page];
    }
  }
};

// The first in which the copy, its checksums or the file has data.
size_t WriteBack::next_batch(ByteRange offsets, const os::File* file) const {
  if (offsets.empty()) return offsets.begin;
  const Layout layout(object_, record().room);
  const Address contents = layout.contents().begin;
  const ByteRange sums = ByteRange{layout.sum_of(offsets.begin), layout.sum_of(offsets.end)}.whole_pages();
  size_t next = std::min(memory_.next_data({contents + offsets.begin, contents + offsets.end}) - contents,
                         layout.offset_of(memory_.next_data(sums)));
  if (const ByteRange data = file != nullptr ? file->from_next_data(offsets) : ByteRange{}; !data.empty())
    next = std::min(next, data.begin);
  return next >= offsets.end ? offsets.end : align_down(next, kBatchSize);
}

// Covers both the copy and the file. A batch is left out if it is a hole in the copy, in the checksums, and
// in `file` unless that is null.
template <class Visit>
bool WriteBack::for_each_batch(const os::File* file, store::Error& error, Visit visit) const {
  const Layout layout(object_, record().room);
  const size_t end = align_up(std::max(record().size, record().size_on_disk), kPageSize);
  const os::ScopedArray<store::Page> pages(kBatchPages);
  for (Batch batch{}; (batch.offset = next_batch({batch.offset, end}, file)) < end;
       batch.offset += kBatchSize) {
    const size_t size = std::min(kBatchSize, end - batch.offset);
    batch.pages = {pages.begin(), size / kPageSize};
    if (!memory_.read(ByteRange::sized(layout.contents().begin + batch.offset, size), pages.begin(), error) ||
        !memory_.read(ByteRange::sized(layout.sum_of(batch.offset), kPageSize), &batch.changed.before, error))
      return false;
    const size_t used = std::clamp(record().size, batch.offset, batch.offset + size) - batch.offset;
    std::ranges::fill(std::as_writable_bytes(batch.pages).subspan(used), std::byte{});
    batch.changed.find(batch.pages);
    if (!visit(batch)) return false;
  }
  return true;
}

bool WriteBack::load(store::Error& error) {
  if (!memory_.read(ByteRange::sized(object_, header_.size() * kPageSize), header_.begin(), error))
    return false;
  const Record& found = record();
  path_ = os::Text::of(found.path.view());
  const Address limit =
      heap::kHeapRange.contains(object_) ? heap::kHeapRange.end : object_ + store::kLargestSegment;
  return (found.stage <= Stage::kDone && found.room % Layout::kGranule == 0 &&
          found.room < store::kLargestSegment && std::max(found.size, found.size_on_disk) <= found.room &&
          Layout(object_, found.room).whole().end <= limit &&
          (found.room == 0 || found.path.view().starts_with('/'))) ||
         error.set(EIO, "the store ", store_, " is damaged: the record of a file is invalid");
}

os::File* WriteBack::open(const os::Text& path, os::File& own, store::Error& error) const {
  struct stat given {};
  if (given_ != nullptr && given_->call(SYS_fstat, &given) == 0 &&
      Inode::at(path.c_str()) == Inode::of(given))
    return given_;
  const long result =
      os::open_as_owner(path.c_str(), [&] { return own.open(path.c_str(), O_RDWR | O_NONBLOCK); });
  return check_call(result, "open", path, error) ? &own : nullptr;
}

// In a copy of a directory that has both, the store must not reach back for the original's file.
os::Text WriteBack::follow_store(std::string_view path) const {
  std::string_view then = record().store.view();
  std::string_view now = store_;
  const auto cut_last = [](std::string_view& directory) {
    directory = os::before(directory, directory.rfind('/'));
  };
  const auto leads_to_path = [&] {
    return path.starts_with(then) && os::from(path, then.size()).starts_with('/');
  };
  for (; then.starts_with('/') && !leads_to_path(); cut_last(then)) cut_last(now);
  const os::Text moved = os::Text::of(now, os::from(path, then.size()));
  return os::sys(SYS_access, moved.c_str(), F_OK) == 0 ? moved : os::Text::of(path);
}

// Contents decide, and not times or inodes, so that a file can be moved, or restored from a backup.
bool WriteBack::is_untouched(const os::Text& path, store::Error& error) const {
  os::File own;
  const os::File* const file = open(path, own, error);
  struct stat status {};
  if (file == nullptr || !check_call(file->call(SYS_fstat, &status), "read", path, error)) return false;
  const auto refuse = [&] { return error.set(ESTALE, "something else has changed ", path); };
  const bool was_begun = record().stage == Stage::kWriting;
  const size_t other_size = was_begun ? record().size : record().size_on_disk;
  const auto size = static_cast<size_t>(status.st_size);
  if (!S_ISREG(status.st_mode) || size < std::min(other_size, record().size_on_disk) ||
      size > std::max(other_size, record().size_on_disk))
    return refuse();
  const os::ScopedArray<store::Page> found(kBatchPages);
  return for_each_batch(file, error, [&](const Batch& batch) {
    if (!check_call(file->read_padded(found.begin(), batch.pages.size_bytes(), batch.offset), "read", path,
                    error))
      return false;
    for (size_t page = 0; page < batch.pages.size(); ++page) {
      if (store::page_checksum(found[page]) != batch.changed.before[page] &&
          !(was_begun && batch.changed.contains(page)))
        return refuse();
    }
    return true;
  });
}

Verdict WriteBack::examine(store::Error& error) {
  if (!record().has_claim()) return Verdict::kNothingToWrite;
  bool differs = record().size != record().size_on_disk;
  if (!differs &&
      !for_each_batch(nullptr, error, [&](const Batch& batch) { return !(differs = batch.changed.any()); }) &&
      !differs)
    return Verdict::kRefused;
  if (!differs) return Verdict::kNothingToWrite;
  path_ = follow_store(record().path.view());
  if (is_untouched(path_, error)) return Verdict::kMayWrite;
  if (error.code != ENOENT && error.code != ESTALE) return Verdict::kRefused;
  if (store::Error ignored; !record().other_path.view().empty()) {
    const os::Text other = follow_store(record().other_path.view());
    if (is_untouched(other, ignored)) return path_ = other, Verdict::kMayWrite;
  }
  return record().is_unlinked != 0 ? Verdict::kNothingToWrite : Verdict::kRefused;
}

bool WriteBack::write_pages(const os::File& file, const os::Text& path, bool is_new, uint64_t* sums,
                            store::Error& error) const {
  const auto write_batch = [&](const Batch& batch) {
    const auto is_wanted = [&](size_t page) {
      return batch.offset + page * kPageSize < record().size &&
             (is_new ? batch.changed.now[page] != 0 : batch.changed.contains(page));
    };
    const auto write_run = [&](size_t first, size_t count) {
      const size_t offset = batch.offset + first * kPageSize;
      const size_t size = std::min(count * kPageSize, record().size - offset);
      return check_call(file.write_at(&batch.pages[first], size, offset), "write", path, error);
    };
    if (!snapshot::for_each_run(batch.pages.size(), is_wanted, write_run)) return false;
    if (sums != nullptr) batch.update(sums);
    return true;
  };
  return for_each_batch(nullptr, error, write_batch) &&
         check_call(file.resize(record().size), "resize", path, error) &&
         check_call(file.sync(), "sync", path, error);
}

bool WriteBack::write(const os::Text& path, store::Error& error, uint64_t* sums) const {
  os::File own;
  os::File* const file = open(path, own, error);
  if (file == nullptr) return false;
  file->set_tap(tap_, static_cast<uint8_t>(store::kMappedFile));
  const bool is_written = write_pages(*file, path, false, sums, error);
  file->set_tap(nullptr, 0);
  return is_written;
}

bool WriteBack::extract(const os::Text& path, store::Error& error) const {
  os::File file;
  if (!check_call(file.open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL, 0600), "create", path, error))
    return false;
  if (write_pages(file, path, true, nullptr, error) &&
      check_call(sync_directory_of(path.view()), "sync", path, error))
    return true;
  os::sys(SYS_unlink, path.c_str());
  return false;
}

bool WriteBack::update_sums(uint64_t* sums, store::Error& error) const {
  return for_each_batch(nullptr, error, [&](const Batch& batch) {
    batch.update(sums);
    return true;
  });
}

// A directory that may not be read cannot be synced, by the program either.
long sync_directory_of(std::string_view path) {
  os::File directory;
  const long result =
      directory.open(os::Text::of(os::directory_of(path), ".").c_str(), O_RDONLY | O_DIRECTORY);
  return result == 0 ? directory.call(SYS_fsync) : result == -EACCES ? 0 : result;
}

}  // namespace nv::files
