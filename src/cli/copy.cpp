#include "cli/copy.h"

#include <fcntl.h>

#include "store/checksum.h"
#include "store/holds/snapshot_files.h"

namespace nv::cli {

using store::FileId;

bool Copy::update_run(const store::Snapshot& snapshot, ByteRange range, bool as_they_are,
                      store::Error& error) {
  const store::PageIndex first = store::page_of(range.begin);
  const size_t count = range.size() / kPageSize;
  std::vector<uint64_t> ours(count);
  std::vector<uint64_t> theirs(count);
  if (!image_.read_sums(first, ours, error)) return false;
  const bool is_blank = std::ranges::count(ours, 0) == std::ssize(ours);
  if (!is_blank && snapshot.peek_sums(first, theirs) && ours == theirs) return true;
  if (!run_.read(snapshot, range, error) && !as_they_are) return false;
  for (size_t begin = 0, end = 0; begin < count; begin = end) {
    const auto differs = [&](size_t i) { return run_.sums[i] != ours[i]; };
    end = begin + 1;
    if (!differs(begin)) continue;
    const bool is_zero = run_.sums[begin] == 0;
    while (end < count && differs(end) && (run_.sums[end] == 0) == is_zero) ++end;
    const bool done =
        is_zero
            ? image_.discard(first + begin, end - begin, error)
            : image_.write(first + begin, std::span(run_.pages).subspan(begin, end - begin), error) &&
                  image_.write_sums(first + begin, std::span(run_.sums).subspan(begin, end - begin), error);
    if (!done) return false;
    bytes_written_ += is_zero ? 0 : (end - begin) * kPageSize;
  }
  return true;
}

bool Copy::update(const store::Snapshot& snapshot, bool as_they_are, store::Error& error) {
  if (superblock_.version == 0) {
    superblock_ = store::empty_superblock();
    directory_.assume_superblock(superblock_);
    if (!image_.open(directory_, error)) return false;
  }
  superblock_.area_sizes = snapshot.area_sizes();
  superblock_.running = snapshot.directory().superblock().running;
  superblock_.disposable = snapshot.directory().superblock().disposable;
  superblock_.usage = snapshot.directory().superblock().usage;
  superblock_.holds_job = snapshot.directory().superblock().holds_job;
  for (size_t area = 0; area < store::kAreaCount; ++area) {
    for (ByteRange left = used_part(snapshot, area); !left.empty();) {
      left.begin = std::min(snapshot.next_data(left), image_.next_data(left));
      const ByteRange run = ByteRange::sized(left.begin, Run::kMostPages * kPageSize) & left;
      if (!run.empty() && !update_run(snapshot, run, as_they_are, error)) return false;
      left.begin = run.end;
    }
  }
  return image_.fit(superblock_.area_sizes, true, error);
}

bool Copy::apply(const Edit& edit, store::Error& error) {
  const store::PageIndex index = store::page_of(edit.address);
  const size_t area = store::area_of(edit.address);
  store::Page page{};
  if (!image_.read(index, {&page, 1}, error)) return false;
  std::memcpy(reinterpret_cast<char*>(&page) + edit.address % kPageSize, edit.bytes.data(),
              edit.bytes.size());
  const uint64_t sum = store::page_checksum(page);
  uint64_t& size = superblock_.area_sizes[area];
  size = std::max(size, store::address_of_page(index + 1) - store::kAreas[area].range.begin);
  return image_.write(index, {&page, 1}, error) && image_.write_sums(index, {&sum, 1}, error);
}

bool Copy::finish(store::Error& error) {
  return image_.sync(error) && directory_.sync(error) && directory_.create_superblock(superblock_, error) &&
         directory_.sync_parent(error);
}

namespace {

bool copy_file(const store::Directory& from, const store::Directory& to, const std::string& name,
               store::Error& error) {
  const auto check = [&](long result, const char* action, const store::Directory& directory) {
    return !os::failed(result) ||
           error.set(result, "cannot ", action, " ", directory.path(), "/", name, ": ", os::Errno{result});
  };
  std::vector<std::byte> buffer(kMiB);
  os::File source;
  os::File target;
  const os::Text path = os::Text::of(to.path(), "/", name);
  if (!check(from.open_named(name.c_str(), source), "open", from) || !check(source.size(), "read", from) ||
      !check(target.open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL, 0600), "create", to) ||
      !check(target.resize(source.size()), "write", to))
    return false;
  for (ByteRange data; !(data = source.next_data({data.end, static_cast<size_t>(source.size())})).empty();) {
    data.end = std::min(data.end, data.begin + buffer.size());
    long result = source.read_padded(buffer.data(), data.size(), data.begin);
    if (result != 0) {
      data.end = std::min(data.end, data.begin + kPageSize);
      result = source.read_padded(buffer.data(), data.size(), data.begin);
    }
    if (result != 0 && result != -EIO) return check(result, "read", from);
    if (result == 0 && !check(target.write_at(buffer.data(), data.size(), data.begin), "write", to))
      return false;
  }
  return check(target.sync(), "sync", to);
}

}  // namespace

bool copy_files(const store::Directory& from, const store::Directory& to, store::Error& error) {
  for (size_t number = 0; number < store::kFileCount; ++number) {
    const auto id = static_cast<FileId>(number);
    if (id != FileId::kLock && from.has_file(id) && !copy_file(from, to, name_of(id), error)) return false;
  }
  store::SnapshotFiles snapshots;
  const auto copy = [&](const store::SnapshotFile& file) {
    return copy_file(from, to, file.file_name().c_str(), error);
  };
  return find_snapshots(from, snapshots, error) && std::ranges::all_of(snapshots, copy) && to.sync(error) &&
         to.sync_parent(error);
}

bool open_new_directory(const std::string& path, store::Directory& directory, store::Error& error) {
  return directory.open(path.c_str(), store::Access::kCreate, {}, nullptr, error) &&
         (directory.is_empty() || error.set(EEXIST, path, " exists, and is not empty"));
}

}  // namespace nv::cli
