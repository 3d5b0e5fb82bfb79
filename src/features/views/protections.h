// What the program has asked for with mprotect inside volatile domains. It limits every thread, on top of the
// privileges of its view. For the files of this folder.
#pragma once

#include "features/views/ids.h"

namespace nv::views {

// These two need the table's lock. Threads apply the change as they follow their views.
// The range lies in one domain. Returns 0 or -ENOMEM.
long set_protection(ByteRange range, int protection);
void forget_protections(ByteRange range);

// Makes the calling thread's mappings of the domain obey them, where its view allows `most`.
void apply_protections(DomainId domain, int most);

}  // namespace nv::views
