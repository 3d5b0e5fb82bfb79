#include "features/resume/image/manifest.h"

#include "process/memory/change.h"

namespace nv::resume {
namespace {

ByteRange offsets_of(Section section) {
  constexpr size_t kRoom = 64 * kGiB;
  return ByteRange::sized(kManifestOffsets.begin + static_cast<size_t>(section) * kRoom, kRoom);
}

}  // namespace

Writer::~Writer() {
  const ByteRange offsets = offsets_of(section_);
  const size_t size = bytes_.size();
  long result = process::memfd->zero({offsets.begin + sizeof size + size, offsets.end});
  if (result == 0) result = process::memfd->write_at(&size, sizeof size, offsets.begin);
  if (result == 0) result = process::memfd->write_at(bytes_.begin(), size, offsets.begin + sizeof size);
  if (result != 0) os::fatal("cannot describe the job: ", os::Errno{result});
}

Reader::Reader(const os::File& memory, Section section) {
  const ByteRange offsets = offsets_of(section);
  size_t size = 0;
  memory.read_padded(&size, sizeof size, offsets.begin);
  bytes_.resize(std::min(size, offsets.size()));
  memory.read_padded(bytes_.begin(), bytes_.size(), offsets.begin + sizeof size);
  rest_ = {bytes_.begin(), bytes_.size()};
}

std::string_view Reader::advance(size_t size) {
  const std::string_view taken = os::before(rest_, size);
  rest_.remove_prefix(taken.size());
  return taken;
}

}  // namespace nv::resume
