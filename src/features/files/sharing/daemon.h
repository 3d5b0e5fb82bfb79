// Taking managed files along through daemon().
//
// A child that shares a managed file has no store once its parent has gone. So the parent writes the files
// back and lets them go, the child takes the store over as any heir does, and then holds them again at the
// same addresses. The program must run no code in between. These need no scope.
#pragma once

namespace nv::files {

// Before the fork. Does nothing if another thread or a child could use the files meanwhile, or a region is
// open.
void set_files_down();
bool are_files_set_down();
// In the child, or in the parent if there is none. Ends the program if that fails.
void take_files_up();

}  // namespace nv::files
