// Naming the state of the program's own store.
#pragma once

#include "store/error.h"

namespace nv::commit {

// Of what is durable. The store must be open. Needs a RuntimeScope, which keeps a fork from copying the
// locks.
bool take_named_snapshot(const char* name, store::Error& error);

}  // namespace nv::commit
