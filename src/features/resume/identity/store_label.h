// Which store a job has. Each has a label, the file "job", that tells whose it is.
#pragma once

#include "os/text.h"

namespace nv::resume {

// The store of a job that has been given none: the one that it has already, or else the first name that no
// other job has. It stays the job's until the store is removed.
os::Text choose_store();
// Marks the store as a new job's, whoever chose it.
void label_store();
// For a job that goes on, perhaps with another standard output. Returns whether that has changed the label.
bool update_label();
os::Text label_path();

}  // namespace nv::resume
