// The policy file: the allocation sites whose blocks all threads share. For the files of this folder.
//
// A line is MODULE@BUILD+0xOFFSET. The build id keeps a policy from sharing the wrong sites of another build.
#pragma once

#include "os/range.h"
#include "os/text.h"

namespace nv::views {

// Ends the program, with the reason, if the file is unusable. An audit creates one that it was given.
void read_policy(const os::Text& path, bool is_audit);

bool is_shared_site(Address site);
// Adds it to the file at once, so that a killed audit loses nothing. Returns false if it was there.
bool share_site(Address site);

os::Text name_of_site(Address site);

}  // namespace nv::views
