// The system calls that a job watches or translates, by the file that does so.
#pragma once

#include "features/resume/descriptors/marks.h"
#include "os/range.h"
#include "process/file_operations/file_operation.h"

namespace nv::resume {

using process::Call;
using process::FileOperation;
using process::handle_file_operations;
using process::Next;
struct Subject;

// name_calls.cpp: those that take paths, or change attributes.
void watch_name_calls();
// data_calls.cpp: those that change a file through a descriptor, or use a stream.
void watch_data_calls();
// Makes a call that may change the bytes in the range, and make the size up to `size`.
long reshape(const FileOperation& operation, const Subject& subject, ByteRange range, size_t size);
// An ioctl on anything else changes no file.
bool is_file_or_directory(int descriptor);
// mapping_calls.cpp: those that let a file be written through memory.
void watch_mapping_calls();
// descriptor_calls.cpp: those that copy and close descriptors.
void watch_descriptor_calls();
// socket_options.cpp
void watch_socket_options();
// process_calls.cpp: those that make state which cannot be brought back, or that needs to be.
void watch_process_calls();
// exec.cpp
void watch_exec();

// ids.cpp: in a process that has been resumed, those that name threads or read clocks.
void translate_ids();
// The real pid for an id that the program has. That of another program stays as it is.
pid_t real_pid(pid_t id);

// inheriting_locks.cpp: those futex calls, in the kernel's place.
long emulate_inheriting_lock(Call& call);

// listings.cpp: reading directories from the job's own memory.
//
// A position in a directory means nothing once entries have been made again by a rollback, or on another file
// system. So the first read takes the whole listing, and positions are offsets in that.

void watch_listing_calls();
// Before a descriptor is duplicated, so that a directory's two have one position.
void share_listing(int descriptor);
// The descriptor that had this mark has been closed.
void release_listing(const Mark& mark);

}  // namespace nv::resume
