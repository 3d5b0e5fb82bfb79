// What the kernel keeps for a paused job, written into spare offsets of the memfd.
//
// Only the library that wrote a manifest reads it, which Head makes sure of. So items are stored as they are.
#pragma once

#include "features/resume/threads/saved_thread.h"
#include "os/files/file.h"
#include "os/memory.h"

namespace nv::resume {

enum class Section : uint8_t {
  kHead,
  kEnvironment,
  kOutputs,
  kDescriptors,
  kMappings,
  kContents,
  kAttachments,
  kTemporaries,
  kFileIds,
};

// Every release reads this much.
struct Head {
  uint64_t library_sum;
  Address job;
  Address inputs;
  Address entry;
  ByteRange vdso;
  int memory_descriptor;
};

// No mapping uses these offsets of the memfd. The sections leave the second to listings.cpp.
constexpr ByteRange kManifestOffsets{kSavedThreads.end, os::kPrivateZone.end};
constexpr ByteRange kListingOffsets{kManifestOffsets.begin + kTiB, kManifestOffsets.end};

// Replaces the section when it is destroyed.
class Writer {
 public:
  explicit Writer(Section section) : section_(section) {}
  ~Writer();
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;

  template <class T>
  void put(const T& item) {
    static_assert(std::is_trivially_copyable_v<T> && !std::is_same_v<T, os::Text>);
    append(&item, sizeof item);
  }
  void put_bytes(std::string_view bytes) {
    put(bytes.size());
    append(bytes.data(), bytes.size());
  }

 private:
  void append(const void* bytes, size_t size);

  Section section_;
  os::ScopedArray<char> bytes_;
};

class Reader {
 public:
  Reader(const os::File& memory, Section section);

  bool is_done() const { return rest_.empty(); }
  template <class T>
  T take() {
    T item{};
    const std::string_view bytes = advance(sizeof item);
    std::memcpy(static_cast<void*>(&item), bytes.data(), bytes.size());
    return item;
  }
  // They last as long as the reader.
  std::string_view take_bytes() { return advance(take<size_t>()); }

 private:
  std::string_view advance(size_t size);

  os::ScopedArray<char> bytes_;
  std::string_view rest_;
};

}  // namespace nv::resume
