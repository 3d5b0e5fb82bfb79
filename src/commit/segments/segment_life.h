// What becomes of a thread's vaults as it starts, exits and forks. For the files of this folder.
#pragma once

#include "commit/segments/segments.h"

namespace nv::commit {

// These do nothing until vaults have started.
void pass_window(process::ThreadIndex child);
void begin_with_vaults(bool reused);
void leave_vaults();
// All of them, or only those of the window. They come back at their next use, unless the thread is sealed.
void unmount_vaults(bool secret_too);

// Before the world stops, while it is stopped, and then on both sides.
void load_vaults_for_fork();
void copy_vaults_for_fork();
void finish_forking_vaults(bool in_child);
// In an heir, which has its parent's tables.
void restart_vaults(VaultClient& client);
// In a child that has borrowed files: lets their faults and buffers through to this layer.
void start_borrowed_vaults();

}  // namespace nv::commit
