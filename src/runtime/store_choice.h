// Which store a program gets, and keeping the programs that it starts out of it.
#pragma once

#include "runtime/plan.h"
#include "store/usage.h"

namespace nv::runtime {

// Puts the rank for %r, gives a program with names its default store, and makes paths absolute, since the
// program may change directory.
void complete_paths(config::Settings& settings, bool has_names);
// Its steps, for the features' paths.
void insert_rank(os::Text& path, const char* variable);
void make_absolute(os::Text& path);

// Chooses $XDG_STATE_HOME/nvthreads, or a temporary directory if that is full or cannot hold files without
// names. If none will do, the path is empty, and the store is kept in memory.
os::Text place_temporary_store();

// What the run tells the store at that path.
store::User describe_user(const Plan& plan, bool starts_afresh, const os::Text& path);

// Takes the settings that were meant for the store's owner out of the environment, and leaves a note of the
// store and its replica.
void mark_as_owner(const config::Settings& settings);
// Puts the pid of a child that has taken the store over into that note. No other thread may be running.
void renew_owners_notes();
// Reads that note in a program that the owner has become by exec.
void reclaim_store(config::Settings& settings);
// Forgets those settings in the owner's forked child.
void disown(config::Settings& settings);
// For a child that was given a copy of the environment from before that.
bool is_held_by_ancestor(const os::Text& path);

}  // namespace nv::runtime
