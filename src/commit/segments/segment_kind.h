// What a feature tells this layer about its segments, and what it hears of in return.
#pragma once

#include "commit/validator.h"
#include "process/threads.h"
#include "process/zone_owner.h"

namespace nv::commit {

using store::SegmentId;

struct Reached;

// One constant object stands for each kind. It is called as a process observer is, and only while segments
// are started.
class SegmentKind {
 public:
  constexpr SegmentKind(ByteRange addresses, const char* name) : zone(addresses), noun(name) {}

  // The part of os::kSegmentZone in which the program uses segments of this kind. Where zones overlap, the
  // kind that was added first has the addresses.
  const ByteRange zone;
  const char* const noun;  // For messages, with its article.
  // What the kinds that were added earlier leave of a range. They may take either end of it.
  ByteRange part_left_of(ByteRange range) const;

  // For a range that starts in the zone. Shows the segment that lies there, if the calling thread may use it
  // in that way.
  virtual Reached reach(ByteRange range, process::Access access) const = 0;
  // The segment that reach() would find, if it has metadata. This shows nothing, and needs no scope.
  virtual Placement find(Address /*address*/) const { return {}; }
  // The program, the kernel or the runtime is about to write there, where it could not.
  virtual void opening(Address /*address*/, bool /*is_runtimes*/) const {}
  // nvwrite() is about to write there with no fault. If this says no, it makes an ordinary copy.
  virtual bool accepts_declared_write() const { return true; }
  // For a kind that keeps its locks' proxies itself; see lock_proxies.h. These work before segments start
  // too. The first two say whether they have done the work, and the third whether one of its proxies lies
  // there.
  virtual void* find_proxy(const void* /*object*/, uint32_t /*size*/, int /*type*/) const { return nullptr; }
  virtual bool drop_proxies(ByteRange /*range*/) const { return false; }
  virtual bool holds_proxy(Address /*address*/) const { return false; }
  // For a fault anywhere in os::kSegmentZone that nothing could serve: what to tell the user, if anything.
  virtual void explain(Address /*address*/, process::Access /*access*/, os::Text& /*line*/) const {}

  // How much of a segment of that size a thread maps, when it needs that much.
  virtual size_t size_to_map(size_t size, size_t /*needed*/) const { return size; }
  // Where the calling thread keeps such a mapping while it is hidden: footprint_of(mapped) bytes. An empty
  // range makes another hidden mapping of this kind give way.
  virtual ByteRange find_home(SegmentId segment, size_t mapped) const = 0;
  // Whether a protection key should lock it there.
  virtual bool wants_key() const { return false; }

  virtual void thread_spawning(process::ThreadIndex /*child*/) const {}
  virtual void thread_started(bool /*reused*/) const {}
  // The thread is exiting, or else is being confined.
  virtual void thread_leaving(bool /*is_exiting*/) const {}
  virtual void follow() const {}

  // Before the world stops for a fork. The child gets a volatile copy of each segment that the thread then
  // shows, if its kind is copied.
  virtual void before_fork() const {}
  virtual bool is_copied_at_fork() const { return true; }
  // While the world is stopped.
  virtual void forking() const {}
  // In an heir that wakes: for each of those copies, and then once.
  virtual void show_inherited(SegmentId segment, Address address, bool is_writable) const;
  virtual void inherited() const {}

 protected:
  ~SegmentKind() = default;
};

// Callers take turns. A kind stays for good, in forked children too. Needs no scope.
void add_segment_kind(const SegmentKind& kind);
// Null if no kind has the address.
const SegmentKind* kind_at(Address address);

}  // namespace nv::commit
