// The system calls that this layer takes over, by family. For the files of this folder.
#pragma once

#include "features/files/files.h"
#include "process/file_operations/file_operation.h"

namespace nv::files {

using process::Call;
using process::FileOperation;
using process::handle_file_operations;
using process::Next;

long resize_named(const FileOperation& operation);

void watch_data_calls();
void watch_descriptor_calls();
void watch_mapping_calls();
void watch_name_calls();

// Prints that the call is not supported on the file, and returns the error.
template <class... Parts>
long refuse(long error, std::string_view path, const Parts&... what) {
  os::warn(what..., " is refused for ", path, " (NVTHREADS_FILES)");
  return -error;
}

}  // namespace nv::files
