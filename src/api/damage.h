// Telling the user which objects a damaged page holds.
#pragma once

#include "store/error.h"

namespace nv::api {

// If the error is about a page, adds to its message what lies there. The names come from the store's files,
// so it need not be open, and any thread may call this.
void name_damaged_objects(const char* store, store::Error& error);

}  // namespace nv::api
