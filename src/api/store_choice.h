// Which store a program gets, and keeping the programs that it starts out of it.
#pragma once

#include "config/settings.h"
#include "store/error.h"

namespace nv::api {

// Gives a program with names its default store, and makes paths absolute, since the program may change directory.
void complete_paths(config::Settings& settings, bool has_names);

// Makes an empty directory under $XDG_STATE_HOME/nvthreads, or under the temporary directory if that is unwritable.
bool make_temporary_store(os::Text& path, store::Error& error);

// Notes in the environment that this process has used its store settings.
void mark_as_owner();
// Undoes the settings that the environment meant for such an owner.
void drop_inherited(config::Settings& settings, const config::Settings& defaults);
// The same in its forked child.
void disown(config::Settings& settings);
// For a child that was given a copy of the environment from before the note.
bool is_held_by_ancestor(const os::Text& path);

}  // namespace nv::api
