// Bytes that a rollback has taken out of a file, and that nothing proves to be the job's.
//
// A power failure may lose the records of the job's last writes, and a child's have none. The store keeps
// such bytes until the job claims them, by putting the same bytes into the same place again. What is left
// when the job ends goes to FILE.unclaimed.
#pragma once

#include "os/text.h"

namespace nv::resume {

// Once the undo logs have been opened.
void find_unclaimed();

// For a rollback. The path is portable, or the name of a stash.
void add_unclaimed(std::string_view path, size_t offset, std::string_view bytes);
void sync_unclaimed();

// Before the job shortens, renames or removes the file. The path is absolute.
void claim_bytes_in(const os::Text& path);
bool has_unclaimed();

// At the job's end. Returns false, having said why, if it cannot.
bool hand_out_unclaimed();

}  // namespace nv::resume
