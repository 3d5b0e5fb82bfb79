// Taking the image's disk blocks before a page is logged. A full disk then stops the log while all that it
// holds can still be applied, and the store opens again without anybody making room.
#pragma once

#include "commit/state.h"

namespace nv::commit {

// If there is no room, the log fails.
void reserve_image(PageIndex page);
// The image is going to give these pages' blocks back.
void unreserve_image(PageIndex first, size_t count);
// Another process has had the store.
void forget_reservations();

}  // namespace nv::commit
