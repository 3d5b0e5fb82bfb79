// Showing change observers the bytes that a page policy has noted one by one, and finds in no page.
#include <algorithm>

#include "heap/observers.h"
#include "heap/validator.h"

namespace nv::heap {
namespace {

// The stores were checked as they were made, and their blocks may have been freed since.
void show_noted(const commit::Placement& placement, ByteRange line, const std::byte* before) {
  for (Address address = line.begin; address < line.end;) {
    const ByteRange object = find_sound_object(placement, address);
    const ByteRange part = object & ByteRange{address, line.end};
    address = align_up(part.empty() ? address + 1 : part.end, sizeof(Address));
    if (part.empty()) continue;
    const ChangedPart change{
        placement.segment, object, part, at(part.begin), before + (part.begin - line.begin), false};
    observers.of_changes.notify(&ChangeObserver::changed, change);
  }
}

}  // namespace

void watch_changes(ChangeObserver& observer) {
  observers.of_changes.add(observer);
  if (commit::validator != nullptr) commit::validator->show_noted = show_noted;
}

}  // namespace nv::heap
