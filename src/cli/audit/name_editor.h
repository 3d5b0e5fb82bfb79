// Working out the edits that remove and add hidden names, with their objects, in the heap.
#pragma once

#include "cli/audit/census.h"

namespace nv::cli {

class NameEditor {
 public:
  // The census must have no findings. It gets the edits.
  NameEditor(Reader& reader, Census& census);

  void remove(const NamedObject& name);
  // Returns the object's address.
  Address add(const std::string& name, const std::string& contents);
  // If so, what add() has done is of no use.
  bool has_lacked_room() const { return has_lacked_room_; }

 private:
  Address take_spans(heap::SpanRecord record);
  Address allocate(const std::string& contents, heap::BlockState state);

  Reader& reader_;
  Census& census_;
  // What remove() has freed is used first, and then what lies beyond all that is in use.
  std::array<std::vector<Address>, heap::kClassCount> free_blocks_;
  std::vector<Address> free_records_;
  heap::SpanIndex next_span_;
  Address next_record_;
  bool has_lacked_room_ = false;
};

}  // namespace nv::cli
