// The volatile index of the names' records: each one in use is on a chain by its name and on one by its
// object.
#pragma once

#include <string_view>

#include "heap/allocator.h"
#include "heap/volatile_table.h"
#include "os/futex.h"

namespace nv::heap {

inline NameRecord& record_at(Link link) { return at<NameRecord>(kNameRange.begin)[link - 1]; }
std::string_view name_of(const NameRecord& record);
// What carries the dependence of those who look for the name. It is odd for a hidden one.
commit::Key key_of(std::string_view name);

// All but size() need the lock.
class NameIndex {
 public:
  void lock();
  void unlock();
  // By the calling thread.
  bool is_held() const;

  // Indexes the first `count` records.
  void recover(size_t count);
  // Instead of that: indexes that many records afresh, after the first `skipped`. None is listed as free.
  void follow(size_t skipped, size_t count);
  Link size() const { return links_used_; }

  Link find(std::string_view name, commit::Key key) const;
  Link find(const void* object) const;
  // Of the name that the record has, or had last.
  commit::Key key_at(Link link) const { return nodes_[link].key; }
  bool is_hidden(Link link) const { return nodes_[link].key % 2 != 0; }

  // Adding takes the name and the object from the record. Neither minds being repeated.
  void add(Link link);
  void remove(Link link);

  // Returns a free record, or 0 if there is no room.
  Link take_link();
  void give_link(Link link);

 private:
  struct Node {
    commit::Key key;
    Address object;     // 0 while it is on no chain.
    Link next_by_name;  // Or the next free record.
    Link next_by_object;
  };

  Link& name_chain(commit::Key key) const;
  Link& object_chain(Address object) const;
  bool reserve(size_t count);
  void chain(Link link);
  // Returns false if the record is free.
  bool add_stored(Link link);

  os::Lock lock_;
  VolatileTable<Node, 3> nodes_;
  VolatileTable<Link, 4> buckets_;
  int bucket_bits_ = 0;
  Link links_used_ = 0;
  Link free_links_ = 0;
};

NV_EXTERN NameIndex name_index;

}  // namespace nv::heap
