// Finding memory for the stubs of stores, each within a window of addresses that its site decides.
#pragma once

#include "arch/stores.h"
#include "os/range.h"

namespace nv::process {

// The stub whose slot holds this address, if any. It takes no lock.
const arch::StoreStub* store_stub_containing(Address address);

// Whether it lies in a page of stubs, even between them.
bool is_among_stubs(Address address);

// The lowest page of stubs in the range. The program has no way to know that it is there.
std::optional<Address> first_stub_page_in(ByteRange range);

// Callers of the rest take turns.
// Returns a free slot in the window, or 0. A slot beyond the program's break needs `may_limit_break`.
Address find_stub_slot(ByteRange window, bool may_limit_break);
bool fill_stub_slot(Address slot, const arch::StoreStub& stub);
// Makes sure that a jump to this address faults, now and later. Returns false if it would not.
bool keep_faulting(Address address);

// In a forked child. They stay mapped unless `unmaps`.
void forget_stub_pages(bool unmaps);

}  // namespace nv::process
