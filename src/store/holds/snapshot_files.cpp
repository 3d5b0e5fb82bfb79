#include "store/holds/snapshot_files.h"

#include <fcntl.h>

#include "store/checksum.h"
#include "store/log/change.h"

namespace nv::store {
namespace {

constexpr FileId kNew = FileId::kNewSnapshot;

bool is_snapshot_name(std::string_view name) {
  const auto is_unfit = [](unsigned char letter) { return letter < ' ' || letter == 0x7f || letter == '/'; };
  return !name.empty() && name.size() <= kLongestSnapshotName && !name.starts_with('-') &&
         std::ranges::none_of(name, is_unfit);
}

uint64_t header_checksum(const SnapshotHeader& header) {
  return checksum(std::as_bytes(std::span(&header, 1)).subspan(sizeof header.checksum));
}

bool check_named(long result, const char* action, const Directory& directory, const SnapshotFile& name,
                 Error& error) {
  return !os::failed(result) || error.set(result, "cannot ", action, " ", directory.path(), "/",
                                          name.file_name(), ": ", os::Errno{result});
}

bool report_damaged(const Directory& directory, const SnapshotFile& name, Error& error) {
  return error.set(EIO, directory.path(), "/", name.file_name(),
                   " is damaged: it does not match its checksum");
}

}  // namespace

SnapshotFile SnapshotFile::of(Epoch epoch, std::string_view name) {
  SnapshotFile file{epoch, {}};
  std::ranges::copy(name, file.name.begin());
  return file;
}

bool check_snapshot_name(std::string_view name, Error& error) {
  return is_snapshot_name(name) ||
         error.set(EINVAL, "a snapshot's name must have 1 to ", kLongestSnapshotName,
                   " bytes, with no slash or control character, and must not begin with a hyphen");
}

bool find_snapshots(const Directory& directory, SnapshotFiles& files, Error& error) {
  const auto add = [&](std::string_view file_name) {
    if (!file_name.starts_with(kSnapshotPrefix)) return;
    std::string_view rest = os::from(file_name, kSnapshotPrefix.size());
    const Epoch epoch = os::take_number(rest);
    if (epoch >= kEpochLimit || !is_snapshot_name(os::from(rest, 1))) return;
    const SnapshotFile file = SnapshotFile::of(epoch, os::from(rest, 1));
    if (file.file_name().view() == file_name) files.push_back(file);
  };
  return directory.check(directory.for_each_name(add), "read", FileId::kDirectory, error);
}

bool find_snapshot(const Directory& directory, std::string_view name, SnapshotFile& found, Error& error) {
  SnapshotFiles files;
  if (!find_snapshots(directory, files, error)) return false;
  for (const SnapshotFile& file : files) {
    if (file.name.data() != name) continue;
    found = file;
    return true;
  }
  return error.set(ENOENT, "the store ", directory.path(), " has no snapshot called ", name);
}

bool read_header(const Directory& directory, const SnapshotFile& name, os::File& file, SnapshotHeader& header,
                 Error& error) {
  if ((!file.is_open() &&
       !check_named(directory.open_named(name.file_name().c_str(), file), "open", directory, name, error)) ||
      !check_named(file.read_padded(&header, sizeof header, 0), "read", directory, name, error))
    return false;
  const Superblock& superblock = header.superblock;
  return (header.checksum == header_checksum(header) && is_plausible(superblock) &&
          superblock.phase == Phase::kIdle && superblock.keeping.epoch == name.epoch &&
          header.changes_size == file.size() - sizeof header) ||
         report_damaged(directory, name, error);
}

bool read_changes(const Directory& directory, const SnapshotFile& name, const os::File& file,
                  const SnapshotHeader& header, std::span<std::byte> changes, Error& error) {
  return check_named(file.read_padded(changes.data(), changes.size(), sizeof header), "read", directory, name,
                     error) &&
         ((checksum(changes) == header.changes_checksum && well_formed(changes)) ||
          report_damaged(directory, name, error));
}

// It may be a snapshot whose removal is not yet durable.
bool clear_new_snapshot(const Directory& directory, Error& error) {
  if (!directory.has_file(kNew)) return true;
  if (!directory.sync(error)) return false;
  directory.remove_file(kNew);
  return true;
}

bool prepare_snapshot(const Directory& directory, SnapshotHeader header, std::span<const std::byte> changes,
                      Error& error) {
  header.changes_size = changes.size();
  header.changes_checksum = checksum(changes);
  header.checksum = header_checksum(header);
  os::File file;
  if (!clear_new_snapshot(directory, error) ||
      !directory.check(directory.open_with(kNew, O_RDWR | O_CREAT | O_EXCL, file), "create", kNew, error))
    return false;
  if (directory.check(file.write_at(&header, sizeof header, 0), "write", kNew, error) &&
      directory.check(file.write_at(changes.data(), changes.size(), sizeof header), "write", kNew, error) &&
      directory.check(file.sync(), "sync", kNew, error))
    return true;
  file.close();
  directory.remove_file(kNew);
  return false;
}

bool publish_snapshot(const Directory& directory, const SnapshotFile& name, Error& error) {
  return check_named(directory.rename(name_of(kNew), name.file_name().c_str()), "create", directory, name,
                     error) &&
         directory.sync(error);
}

// Where a full disk has no room for the other name, the removal is durable a moment later than it is seen.
bool withdraw_snapshot(const Directory& directory, const SnapshotFile& name, Error& error) {
  long result = directory.rename(name.file_name().c_str(), name_of(kNew));
  if (result == -ENOSPC || result == -EDQUOT) result = directory.remove_named(name.file_name().c_str());
  if (!check_named(result, "remove", directory, name, error) || !directory.sync(error)) return false;
  directory.remove_file(kNew);
  return true;
}

bool remove_snapshot_files(const Directory& directory, Error& error) {
  SnapshotFiles files;
  return find_snapshots(directory, files, error) && std::ranges::all_of(files, [&](const SnapshotFile& file) {
           return withdraw_snapshot(directory, file, error);
         });
}

}  // namespace nv::store
