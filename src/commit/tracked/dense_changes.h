// Order among regions that have changed the same bytes, where one of them had the page open.
//
// A store to an open page takes no fault, so any change there may have been atomic. A region that then
// changes one of those bytes, atomically or in an open page, depends on it. All of this needs the log's lock.
#pragma once

#include "commit/tracked/ledger.h"

namespace nv::commit {

// The thread's region is logging these changes to a page that it has open.
void order_dense_changes(PageIndex page, uint64_t lines, const store::ByteMasks& masks);
// It is logging these bytes, which it has changed atomically.
void follow_dense_changes(const NotedBytes& bytes);

}  // namespace nv::commit
