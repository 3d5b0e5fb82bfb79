// What the kernel keeps for a paused job, written into spare offsets of the memfd.
//
// Only the library that wrote a manifest reads it, which Head makes sure of. So items are stored as they are.
#pragma once

#include "features/resume/image/pages.h"
#include "features/resume/paths.h"
#include "features/resume/threads/saved_thread.h"
#include "os/files/file.h"
#include "os/hash_map.h"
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
  kDeferrable,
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
class Writer : os::Pinned {
 public:
  explicit Writer(Section section) : section_(section) {}
  ~Writer();

  template <class T>
  void put(const T& item) {
    static_assert(std::is_trivially_copyable_v<T> && !std::is_same_v<T, os::Text>);
    add_text(bytes_, {reinterpret_cast<const char*>(&item), sizeof item});
  }
  void put_bytes(std::string_view bytes) {
    put(bytes.size());
    add_text(bytes_, bytes);
  }

 private:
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

// In Section::kOutputs, for each file that is open for writing. Its portable path follows.
struct OpenOutput {
  size_t size;
  Duration modified;
  bool is_exclusive;
  bool is_at_rest;
};

using Attach = void (*)(int descriptor, Reader& reader);

struct Description {
  Writer outputs{Section::kOutputs};
  Writer descriptors{Section::kDescriptors};
  Writer mappings{Section::kMappings};
  Writer contents{Section::kContents};
  Writer attachments{Section::kAttachments};
  // The descriptors of files whose bytes are saved, by their number in keys_of_file().
  os::ScopedArray<int> saved_files;
  // The pipes and the nameless files whose contents have been described.
  os::HashMap<bool> described;
  bool is_possible = true;
  bool watches_own_memory = false;  // It has a file such as /proc/self/mem open.

  void cannot_resume(const os::Text& what);
  // Has attach(descriptor, item) called once all descriptors are in place, and the program's clocks run
  // again. That is done by this very copy of the library, at the same addresses.
  template <auto attach, class Item>
  void attach_later(int descriptor, const Item& item) {
    attachments.put<Attach>([](int number, Reader& reader) { attach(number, reader.take<Item>()); });
    attachments.put(descriptor);
    attachments.put(item);
  }
};

}  // namespace nv::resume
