// The proxies of objects in mapped files, which forked children share; see proxies.h. For the files of this
// folder.
#pragma once

#include "os/range.h"

namespace nv::commit {

// Needs no scope.
void* find_file_proxy(const void* object, uint32_t size, int type);
void drop_file_proxies(ByteRange range);
// Whether a semaphore in a file has another state than the file itself has for it.
bool has_used_semaphores_in_files();

}  // namespace nv::commit
