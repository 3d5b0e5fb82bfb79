#include "features/resume/rollback/rehearsal.h"

#include "features/resume/job.h"
#include "features/resume/paths.h"
#include "features/resume/rollback/file_bytes.h"

namespace nv::resume {
namespace {

constexpr std::string_view kAbsent = "-";
constexpr std::string_view kMadeAgain = "+";
// Another job that has taken its own bytes out of a file has moved this one's down.
constexpr size_t kMostMovedDown = 64 * kMiB;

os::Text directory_of_copies() { return os::Text::of(settings->store, "/undo.rehearsal"); }

uint64_t key_of(const struct stat& status) { return sum_of(bytes_of(Inode::of(status))) >> 1; }

void check_rehearsal(long result, const os::Text& path) {
  if (os::failed(result))
    refuse("it cannot try going back on a copy of ", path, " in the store: ", os::Errno{result});
}

long set_time(const Opened& file, timespec modified) {
  const timespec times[] = {{0, UTIME_OMIT}, modified};
  return file.call(SYS_utimensat, nullptr, &times[0], 0);
}

// Holes stay holes.
long copy_range(const Opened& from, const Opened& to, ByteRange range) {
  os::ScopedArray<char> bytes;
  long result = from.is_open() ? 0 : from.number();
  for (; result == 0 && !range.empty(); range.begin += kChunkSize, bytes.clear()) {
    const long data = from.call(SYS_lseek, range.begin, SEEK_DATA);
    if (data == -ENXIO || data >= static_cast<long>(range.end)) break;
    if (!os::failed(data)) range.begin = data;
    result = add_bytes(from.number(), range & ByteRange::sized(range.begin, kChunkSize), bytes);
    if (result == 0) result = write_whole(to.number(), bytes, range.begin);
  }
  return result;
}

}  // namespace

// The first node is the root directory's.
Rehearsal::Rehearsal() {
  remove_copies();
  add_node("");
}

void Rehearsal::remove_copies() { remove_flat(directory_of_copies()); }

Rehearsal::Node Rehearsal::add_node(std::string_view place) {
  const Node node = places_.size();
  add_path(places_, place);
  return node;
}

Rehearsal::Node& Rehearsal::node_at(const os::Text& path) {
  Node parent = 0;
  for (std::string_view rest = os::from(path.view(), 1);;) {
    const std::string_view name = os::take_until(rest, '/');
    Node& node = nodes_[(sum_of(name) >> 1) + parent];
    if (node == 0) node = add_node(os::Text::of(&places_[parent], "/", name).view());
    if (rest.empty()) return node;
    parent = node;
  }
}

bool Rehearsal::exists(Node node) const {
  const char* place = &places_[node];
  return place[0] == '/' ? os::link_status_at(place).st_mode != 0 : place == kMadeAgain;
}

os::Text Rehearsal::file_at(const os::Text& path, size_t from) {
  const Node node = node_at(path);
  const struct stat status = os::link_status_at(&places_[node]);
  if (places_[node] != '/' || !S_ISREG(status.st_mode)) return {};
  return copies_[key_of(status)].number != 0 ? copy_of(path, from) : os::Text::of(&places_[node]);
}

// No step so far has touched what lies below `filled_from`, so the real file still has that.
os::Text Rehearsal::copy_of(const os::Text& path, size_t from) {
  const Node node = node_at(path);
  const os::Text real = os::Text::of(&places_[node]);
  struct stat status = os::link_status_at(real.c_str());
  Copy& copy = copies_[key_of(status)];
  const bool is_new = copy.number == 0;
  if (is_new) copy = {++copy_count_, static_cast<size_t>(status.st_size)};
  if (is_new) os::sys(SYS_mkdir, directory_of_copies().c_str(), 0700);
  os::Text name = directory_of_copies().add("/", copy.number);
  const Opened file(name, O_WRONLY | O_CREAT, 0600);
  check_rehearsal(is_new ? file.call(SYS_ftruncate, status.st_size) : file.call(SYS_fstat, &status), path);
  from = std::min(from - std::min(from, kMostMovedDown), copy.filled_from);
  check_rehearsal(copy_range(Opened(open_own_file(real, O_RDONLY)), file, {from, copy.filled_from}), path);
  check_rehearsal(set_time(file, status.st_mtim), path);
  copy.filled_from = from;
  return name;
}

// As in the rollback itself, a name that is there stays.
void Rehearsal::take_back(const UndoRecord& record, uint64_t epoch) {
  const os::Text path = located(record);
  const auto move_back = [&](const os::Text& from, const os::Text& to) {
    if (exists(node_at(to))) return;
    const Node moved = std::exchange(node_at(from), add_node(kAbsent));
    node_at(to) = moved;
  };
  switch (record.kind) {
    case Undo::kCreated: node_at(path) = add_node(kAbsent); return;
    case Undo::kRemoved: return move_back(Stash{epoch, record.number}.path(), path);
    case Undo::kRenamed: return move_back(path, located(record.data));
    case Undo::kTimes:
      if (!file_at(path, SIZE_MAX).empty())
        set_time(Opened(copy_of(path, SIZE_MAX), O_WRONLY), os::to_timespec(record.time));
      return;
    default:
      if (record.changes_names() && !exists(node_at(path))) node_at(path) = add_node(kMadeAgain);
  }
}

void Rehearsal::take_back(const UndoRecord& first, const UndoLog& log, std::span<const size_t> history,
                          const Circumstances& circumstances, Treatment treatment) {
  const os::Text path = located(first);
  const size_t lowest = History(log, history, os::Text()).lowest_offset();
  const os::Text file = file_at(path, lowest);
  const History tried(log, history, file);
  os::ScopedArray<char> moved;
  const Verdict verdict = tried.judge(circumstances, treatment, moved);
  if (first.kind == Undo::kCreatedFile && (file.empty() || !verdict.keeps_size)) {
    node_at(path) = add_node(kAbsent);
  } else if (verdict.kind != Verdict::kLeave) {
    const Opened copy(copy_of(path, verdict.moves_others() ? std::min(lowest, verdict.offset) : lowest),
                      O_RDWR);
    check_rehearsal(tried.take_back_in_copy(copy, verdict, {moved.begin(), moved.size()}), path);
  }
}

}  // namespace nv::resume
