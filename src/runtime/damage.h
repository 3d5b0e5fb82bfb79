// Telling the user which objects a damaged page holds.
#pragma once

#include "heap/layout.h"
#include "store/snapshot.h"

namespace nv::runtime {

// If the error is about a page, adds to its message what lies there. The names come from the store's files,
// so it need not be open, and any thread may call this.
void name_damaged_objects(const char* store, store::Error& error);

// The names in a store's files, and the message that some of them go into.
class StoredNames final : store::Salvager {
 public:
  explicit StoredNames(os::Text& text) : message(text) {}
  bool open(const char* path) { return snapshot_.open(path, ignored_, this, true); }

  // Of up to a page.
  bool read(Address address, void* to, size_t size);

  // Calls visit(record, the start of its name).
  template <class Visit>
  void for_each(Visit visit) {
    const auto read_range = [&](ByteRange range, void* to) { return read(range.begin, to, range.size()); };
    heap::walk_names(snapshot_.area_sizes()[store::kNameArea], read_range,
                     [&](const auto& record, std::string_view name) {
                       visit(record, name);
                       return false;
                     });
  }

  // These make a list of the first few.
  void add_name(std::string_view name);
  void end_names() const;

  os::Text& message;

 private:
  void restart() override {}
  void found(store::Damage /*damage*/, const store::Error& /*error*/) override {}

  size_t count_ = 0;
  store::Snapshot snapshot_;
  store::Error ignored_;
  std::array<store::Page, 2> pages_{};
};

}  // namespace nv::runtime
