// The files that a job has used, so that it is not resumed on others.
//
// One that it only reads is the same if its size and its time are. If only the time differs, as after a copy,
// its checksum decides. One that it has changed itself must still have what it last wrote, and unless it has
// only appended, the size that it had at the commit.
#pragma once

#include <sys/stat.h>

#include "features/resume/calls/aliases.h"
#include "features/resume/rollback/rollback.h"
#include "os/files/file.h"

namespace nv::resume {

constexpr Duration kRestingTime = 250ms;

// What the job knows of a file that it writes.
struct Output {
  Sample last_write;
  ino_t inode;
  bool has_written;  // Itself, or perhaps through a child.
  bool is_exclusive;
  bool is_overwritten;
  bool is_mapped;
  // A shared mapping of it has been writable, so all that could become so count as such; see
  // mapping_calls.cpp.
  bool is_kept_whole;
  bool is_blank;  // It has made or emptied the file, and put nothing into it.
  Duration changed_at;

  // Whether the file, which had `size` bytes at the commit, still has what the job wrote to it.
  bool is_kept_in(const os::Text& path, size_t size) const;
  // So making its next change wait for a sync costs little.
  bool is_at_rest() const { return changed_at == 0ns || os::now() - changed_at >= kRestingTime; }
  // So others may append too, and other jobs take their own bytes out.
  bool is_only_appended() const { return !is_exclusive && !is_overwritten; }
};

// The table lies in shared memory, and holds no pointers. Paths are absolute.
void create_inputs();
ByteRange used_inputs();
ByteRange room_of_inputs();

// For a file that has been opened for reading.
void note_input(const os::Text& path, const struct stat& status);
// For one that the job changes itself. The first is for writing, and returns null if the table is full.
Output* claim_output(const os::Text& path, const struct stat& status, bool is_exclusive);
void disown_input(const os::Text& path);
void note_made(const os::Text& path);
void note_renamed(const os::Text& from, const os::Text& to);
// These are empty if it has not written to that file.
Output output_at(const os::Text& path, const struct stat& status);
inline Sample last_write_to(const os::Text& path, const struct stat& status) {
  return output_at(path, status).last_write;
}

// These are for a job that is paused. The first looks at the job's own files again, and at the others too if
// a child or a renaming may have changed them.
void refresh_inputs();
// The job has the file open or mapped, so it must not be missing.
void require_input(const os::Text& path, const struct stat& status);
// Gives the portable paths that the job has made, whether or not they are still there.
void list_made_paths(os::Array<std::string_view>& paths);

struct UsedFile {
  std::string_view path;  // Portable.
  Inode shown;            // See file_ids.h.
};
// Gives those that were there when the job last looked, its own first.
void list_used_files(os::Array<UsedFile>& files);

// Takes the checksums that are still missing, as far as that reads no more bytes than allowed. Returns how
// many.
size_t sum_inputs(size_t allowance);

// Refuses to go on if a file that the table at that offset lists has changed. Before the rollback, it checks
// all that the job's later changes cannot explain, and after it the rest.
void check_inputs(const os::File& memory, Address table, Rollback& rollback, bool is_rolled_back);

}  // namespace nv::resume
