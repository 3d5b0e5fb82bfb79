// Reading persistent memory from a snapshot of a store.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "store/snapshot.h"

namespace nv::cli {

// Calls `work` with a new snapshot, and again if a writer has overtaken that one. Returns false, with an
// error, if the snapshot cannot be taken or `work` fails.
bool read_consistently(const std::string& path, store::Error& error,
                       const std::function<bool(const store::Snapshot&)>& work,
                       store::Salvager* salvager = nullptr);

// A run of pages as recovery would leave them.
struct Run {
  static constexpr size_t kMostPages = 256;

  // Returns false if a page is damaged.
  bool read(const store::Snapshot& snapshot, ByteRange range, store::Error& error);
  std::byte* bytes() { return reinterpret_cast<std::byte*>(pages.data()); }

  std::vector<store::Page> pages;
  std::array<uint64_t, kMostPages> sums{};
  std::array<bool, kMostPages> intact{};
};

// Calls `visit` for ranges, of up to a Run each, that cover all but the holes of a range of whole pages in
// one area. Stops if it returns false.
bool for_each_data(const store::Snapshot& snapshot, ByteRange range,
                   const std::function<bool(ByteRange)>& visit);
ByteRange used_part(const store::Snapshot& snapshot, size_t area);
// Whether their checksums alone show that two runs of pages, of up to a Run each, are the same.
bool have_same_pages(const store::Snapshot& a, Address in_a, const store::Snapshot& b, Address in_b,
                     size_t count);

// Reads bytes of any area. A damaged page is given as it is, and the first is remembered.
class Reader {
 public:
  explicit Reader(const store::Snapshot& snapshot) : snapshot_(snapshot) {}

  const store::Snapshot& snapshot() const { return snapshot_; }
  void read(Address address, void* to, size_t size);
  template <class T>
  T read(Address address) {
    T value{};
    read(address, &value, sizeof value);
    return value;
  }
  bool is_sound(store::Error& error) const { return sound_ || (error = error_, false); }

 private:
  const store::Snapshot& snapshot_;
  ByteRange loaded_;
  Run run_;
  bool sound_ = true;
  store::Error error_;
};

}  // namespace nv::cli
