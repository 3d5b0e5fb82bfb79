#include "features/resume/kept/keeping.h"

#include "features/resume/job.h"
#include "features/resume/kept/kept_record.h"
#include "features/resume/undo/aside.h"
#include "features/resume/undo/recording.h"
#include "features/resume/undo/syncing.h"

namespace nv::resume {
namespace {

struct Keeping {
  uint64_t oldest = 0;  // No commit before it is kept.
  uint64_t wanted = 0;  // What that is to be after the commit that is under way.
  bool has_warned = false;
};
NV_SHARED_STATE(Keeping, keeping, /*fork=*/os::kKept, /*resume=*/os::kReset);

uint64_t oldest_wanted() { return std::max(keeping.oldest, job.epoch + 1 - std::min(job.keep, job.epoch)); }

// The job goes on being committed.
bool check_keeping(long result) {
  if (result != 0 && !std::exchange(keeping.has_warned, true))
    os::warn("cannot write to ", undo_directory(settings->store), ": ", os::Errno{result},
             ", so fewer commits are kept");
  return result == 0;
}

// Has change(side) done in the store and then in the mirror, and syncs their names. Returns the store's
// error.
template <class Change>
long change_durably(Change change) {
  const auto in = [&](const os::Text& side) {
    long result = 0;
    aside(Copies::kDropped, [&] {
      result = change(side.view());
      if (result == 0) result = sync_path(undo_directory(side), SYS_fsync);
    });
    return result;
  };
  const long result = in(settings->store);
  if (result == 0 && has_mirror()) check_mirror(in(settings->replica));
  return result;
}

long write_map(std::span<const store::Page> map) {
  KeptHead head{0, job.epoch, job.committed_at.count(), map.size_bytes(),
                store::checksum(std::as_bytes(map))};
  head.sum = checksum_of(head);
  return change_durably([&](std::string_view side) {
    const os::Text partial = kept_path(side, job.epoch, ".partial");
    const Opened file(partial, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    long result = file.is_open() ? write_whole(file.number(), std::span(&head, 1), 0) : file.number();
    if (result == 0) result = write_whole(file.number(), map, sizeof head);
    if (result == 0) result = file.call(SYS_fsync);
    if (result == 0)
      return os::sys(SYS_rename, partial.c_str(), kept_path(side, job.epoch, kMapEnding).c_str());
    os::sys(SYS_unlink, partial.c_str());
    return result;
  });
}

// The oldest go first. Returns false if a map may still be there.
bool drop_maps_before(uint64_t first) {
  return keeping.oldest >= first || check_keeping(change_durably([&](std::string_view side) {
           for (uint64_t number = keeping.oldest; number < first; ++number) {
             const long result = os::sys(SYS_unlink, kept_path(side, number, kMapEnding).c_str());
             if (result != 0 && result != -ENOENT) return result;
           }
           return 0L;
         }));
}

void drop_commits_before(uint64_t first) {
  if (drop_maps_before(first)) keeping.oldest = first;
  aside(Copies::kDropped, [] { discard_epochs({0, keeping.oldest}); });
}

// Without the latest commit's memory, a rollback has only this record, and those that begin histories.
void make_log_self_contained() {
  Recording().log(
      {Undo::kLease, {}, job.boot, {}, job.lease, static_cast<uint64_t>(job.committed_at.count())});
}

}  // namespace

bool read_kept_map(uint64_t number, os::Array<store::Page>& map) {
  const Opened file(kept_path(settings->store.view(), number, kMapEnding), O_RDONLY);
  const std::optional<KeptHead> head = KeptHead::read(file);
  if (!head || head->number != number) return false;
  map.resize(head->map_size / kPageSize);
  const auto bytes = std::as_writable_bytes(std::span(map));
  for (size_t done = 0; done < bytes.size();) {
    const long count = file.call(SYS_pread64, &bytes[done], bytes.size() - done, sizeof(KeptHead) + done);
    if (count <= 0) return false;
    done += count;
  }
  return store::checksum(bytes) == head->map_sum;
}

void begin_keeping() {
  job.keep = options.keep != 0 ? options.keep : std::max<uint64_t>(job.keep, 1);
  if (job.keep > 1 && job.epoch != 0) make_log_self_contained();
}

void adopt_kept_commits(Pages& pages) {
  keeping.oldest = std::max<uint64_t>(job.epoch, 1);
  if (job.epoch == 0 || job.is_blocked) return;
  os::ScopedArray<uint64_t> numbers;
  aside(Copies::kDropped, [&] { list_kept(settings->store.view(), numbers); });
  if (!numbers.empty()) keeping.oldest = numbers[0];
  uint64_t first = oldest_wanted();
  os::ScopedArray<store::Page> map;
  for (size_t index = numbers.size(); index-- > 0 && numbers[index] >= first;) {
    const uint64_t number = numbers[index];
    if (number == job.epoch) continue;
    bool is_sound = false;
    aside(Copies::kDropped, [&] { is_sound = read_kept_map(number, map); });
    if (is_sound) {
      pages.hold_slots_of(map);
    } else {
      os::warn(kept_path(settings->store.view(), number, kMapEnding), " is damaged, so the commits up to ",
               number, " are kept no more");
      first = number + 1;
    }
  }
  if (job.keep == 1 && !numbers.empty()) drop_maps_before(job.epoch + 1);
  drop_commits_before(first);
  if (job.keep > 1 && (numbers.empty() || numbers.back() != job.epoch)) check_keeping(write_map(pages.map()));
}

void keep_undo_log() {
  keeping.wanted = oldest_wanted();
  if (keeping.wanted == job.epoch) return;
  const uint64_t ended = job.epoch - 1;
  const long result = change_durably([&](std::string_view side) {
    return copy_file(UndoLog::path_of(ended), kept_path(side, ended, kLogEnding));
  });
  if (check_keeping(result)) return make_log_self_contained();
  // No earlier commit may outlast its undo log. The stashes are needed until this one is durable.
  keeping.wanted = job.epoch;
  drop_maps_before(job.epoch);
}

void keep_commit(Pages& pages) {
  if (job.keep == 1) {
    keeping.oldest = job.epoch;
  } else {
    check_keeping(write_map(pages.map()));
    drop_commits_before(keeping.wanted);
  }
  pages.release_before(keeping.oldest);
}

}  // namespace nv::resume
