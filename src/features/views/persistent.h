// Domains in the store. Each is one block that holds an arena: a named one in the heap, or one in a segment.
#pragma once

#include <string_view>

#include "features/views/ids.h"
#include "os/futex.h"
#include "store/extents.h"

namespace nv::views {

// What the names of their blocks begin with.
constexpr std::string_view kDomainPrefix = "nvthreads:memdom:";

// These are called as those of views.h are. The first hides the domains that a store holds, as soon as it is
// open.
void adopt_stored_domains();
long open_persistent_domain(std::string_view name);
long destroy_persistent_domain(DomainId domain);

// Those who put threads into segments, and allocate and free blocks in the calling thread's.
class DomainHost {
 public:
  // 0 for none. The second is for the threads that the calling one starts; 0 leaves them in its own.
  virtual store::SegmentId current_segment() = 0;
  virtual void start_threads_in(store::SegmentId segment) = 0;
  // Returns the address of a zeroed block, or an error.
  virtual long allocate() = 0;
  // The block is about to be emptied, and has been.
  virtual void emptying(Address block) = 0;
  virtual void deallocate(Address block) = 0;

 protected:
  ~DomainHost() = default;
};
NV_EXTERN DomainHost* domain_host;

inline store::SegmentId current_segment() {
  return domain_host != nullptr ? domain_host->current_segment() : 0;
}
inline void start_threads_in(store::SegmentId segment) {
  if (domain_host != nullptr) domain_host->start_threads_in(segment);
}

void adopt_domain_in(store::SegmentId segment, Address block);
long create_hosted_domain();
// The segment is about to be destroyed, and no thread is in it. Kills its domains and its views.
void forget_segment(store::SegmentId segment);
bool has_views_or_domains_in(store::SegmentId segment);

// 0 for none. A view is bound to its segment before it has threads.
store::SegmentId segment_of_domain(long domain);
store::SegmentId segment_of_view(long view);
void bind_view(ViewId view, store::SegmentId segment);
// Whether it lies in no segment, or in the calling thread's.
bool is_within_reach(long domain);

// While it is held, no persistent domain comes or goes. Taking it may wait at a safepoint.
class PersistentLock {
 public:
  void lock();
  void unlock() { lock_.unlock(); }

 private:
  os::Lock lock_;
};
NV_EXTERN PersistentLock persistent_lock;

}  // namespace nv::views
