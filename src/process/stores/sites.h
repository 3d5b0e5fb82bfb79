// The table of the sites whose stores have faulted, and their stubs. For this folder.
#pragma once

#include "process/stores/stores.h"

namespace nv::process {

// Only of sites that the calling thread, or one before it, has found.
std::optional<SiteNumber> site_at(Address address);
size_t count_sites();
size_t length_of_site(SiteNumber number);

// Finds or makes a stub within the window, for the instruction that find_faulting_store() has just read. Null
// if there is none to be had.
const arch::StoreStub* stub_within(SiteNumber number, arch::StubWindow window, bool may_limit_break);
// See keep_faulting().
bool keep_faulting_at(Address address);

// In a forked child.
void forget_sites(bool unmaps_stubs);

}  // namespace nv::process
