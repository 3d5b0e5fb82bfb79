// The system calls that a job watches or translates, by the file that does so.
#pragma once

#include "os/text.h"
#include "process/gate/interposer.h"

namespace nv::resume {

using process::Call;
using process::Next;

// name_calls.cpp: those that take paths.
void watch_name_calls();
// data_calls.cpp: those that change a file through a descriptor, or use a stream.
void watch_data_calls();
// attribute_calls.cpp: those that change modes, owners, times and extended attributes.
void watch_attribute_calls();
// descriptor_calls.cpp: those that copy and close descriptors.
void watch_descriptor_calls();
// listings.cpp
void watch_listing_calls();
// socket_options.cpp
void watch_socket_options();
// process_calls.cpp: those that make state which cannot be brought back, or that needs to be.
void watch_process_calls();
// exec.cpp
void watch_exec();

// ids.cpp: in a process that has been resumed, those that name threads or read clocks.
void translate_ids();
// Gives a path under /proc the real id of the process or the thread that it names. Returns whether it had to.
bool translate_ids_in(os::Text& path);
// The real pid for an id that the program has. That of another program stays as it is.
pid_t real_pid(pid_t id);

}  // namespace nv::resume
