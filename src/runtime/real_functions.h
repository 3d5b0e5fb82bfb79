// The functions that this library hides, and making sure that the program gets only ours.
//
// Coming first in the loader's order is not enough: a plug-in that is loaded with RTLD_DEEPBIND looks in the
// C library first, and so do dlsym on its handle and dlsym(RTLD_NEXT) in a later library, which is how
// jemalloc finds pthread_create. So the C library's own table of symbols is changed to lead here.
#pragma once

namespace nv::runtime {

// Finds them all. It is called while the loader relocates this library, before any code of the program's.
void resolve_real_functions();
// Once the loader has taken its own copies of what it uses.
void redirect_remaining_functions();

// The definition that follows ours. Without `version`, the default one.
void* real_function(const char* name, const char* version = nullptr);
// Whether that is the C library's.
bool is_from_c_library(const char* name);

}  // namespace nv::runtime
