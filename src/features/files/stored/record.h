// The format in which a store holds a file. The command reads stores with this header too.
#pragma once

#include <climits>
#include <string_view>

#include "heap/layout.h"
#include "os/files/paths.h"
#include "store/extents.h"

namespace nv::files {

// A named object whose name is this and a number. Such a name always lies in its record.
constexpr std::string_view kNamePrefix = "nvthreads:file:";
// With this layout version the object is the file's copy itself. Such a one is only ever recovered.
constexpr uint32_t kCopyInHeap = 1;
// With this one it is a Listing, and the copy starts its segment.
constexpr uint32_t kCopyInSegment = 2;

// Copies have the highest numbers that segments can have.
constexpr store::SegmentId kFileSegments = 1024;
constexpr store::SegmentId kFirstFileSegment = store::kSegmentLimit - kFileSegments;
constexpr bool is_file_segment(uint64_t segment) { return segment - kFirstFileSegment < kFileSegments; }

struct Listing {
  uint64_t segment;

  constexpr bool is_plausible() const { return is_file_segment(segment); }
};

constexpr bool is_file_object(std::string_view name, uint32_t version) {
  return name.starts_with(kNamePrefix) && (version == kCopyInHeap || version == kCopyInSegment);
}

enum class Stage : uint64_t {
  kHeld,     // The file is as its checksums say.
  kWriting,  // Its size, and the pages that differ from their checksums, may be old, new or torn.
  kDone,     // The store has no further claim on it.
};

struct Path {
  char text[PATH_MAX];

  std::string_view view() const { return {text, strnlen(text, sizeof text)}; }
  void assign(std::string_view path) {
    path = os::before(path, sizeof text - 1);
    *std::ranges::copy(path, text).out = '\0';
  }
};

// The copy starts with this. Then come a checksum for each page of the file as it lies on the disk, and the
// contents as the program sees them.
struct Record {
  Stage stage;
  uint64_t size;
  uint64_t size_on_disk;
  uint64_t room;         // The most that it can grow to.
  uint64_t is_unlinked;  // The program has removed or replaced it, or is about to.
  Path path;
  Path other_path;  // Empty, or a name that the program has given it, or is about to.
  Path store;       // Where the store lay, so that the two can move together.

  // A segment that is being given back loses its record first.
  bool has_claim() const { return stage != Stage::kDone && room != 0; }
};

class Layout {
 public:
  static constexpr size_t kGranule = heap::kSpanSize;

  constexpr Layout(Address object, size_t room) : object_(object), room_(room) {}

  // Of a copy that may take that many bytes in all.
  static constexpr size_t room_in(size_t size) {
    return align_down((size - 2 * kGranule) / (kPageSize + sizeof(uint64_t)) * kPageSize, kGranule);
  }
  static constexpr size_t size_for(size_t room) {
    return Layout(0, room + 2 * kGranule).whole().size() + kGranule;
  }

  constexpr Address sums() const { return object_ + kGranule; }
  // Where the checksum of the page at that offset in the file lies, and the reverse.
  constexpr Address sum_of(size_t offset) const { return sums() + offset / kPageSize * sizeof(uint64_t); }
  constexpr size_t offset_of(Address sum) const { return (sum - sums()) / sizeof(uint64_t) * kPageSize; }
  constexpr ByteRange contents() const {
    return ByteRange::sized(sums() + align_up(room_ / kPageSize * sizeof(uint64_t), kGranule), room_);
  }
  constexpr ByteRange whole() const { return {object_, contents().end}; }

 private:
  Address object_;
  size_t room_;
};

}  // namespace nv::files
