// Describing a paused job for the manifest.
#pragma once

#include "features/resume/image/manifest.h"
#include "features/resume/image/pages.h"
#include "os/hash_map.h"

namespace nv::resume {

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
