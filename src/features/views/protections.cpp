#include "features/views/access.h"

namespace nv::views {
namespace {

struct Protection {
  ByteRange range;
  int protection;
};

struct Protections {
  os::Lock lock;  // It comes after the table's lock.
  size_t count;
  // In order of address, and no two overlap. The kernel allows a process as many mappings by default.
  std::array<Protection, 1 << 16> all;
};
NV_SHARED_STATE(Protections, protections, /*fork=*/os::kKept, /*resume=*/os::kKept);

std::span<Protection> protections_touching(ByteRange range) {
  const std::span all = std::span(protections.all).first(protections.count);
  const auto first = std::ranges::partition_point(
      all, [&](const Protection& each) { return each.range.end <= range.begin; });
  const auto end =
      std::ranges::partition_point(all, [&](const Protection& each) { return each.range.begin < range.end; });
  return {first, end};
}

// Returns false if the table is full.
bool replace_protections(ByteRange range, std::optional<int> protection) {
  const os::Locked locked(protections.lock);
  // Neighbours are taken along, so that equal ones merge.
  const std::span old = protections_touching({range.begin - 1, range.end + 1});
  std::array<Protection, 3> pieces{};
  size_t count = 0;
  const auto add = [&](ByteRange part, int value) {
    if (part.begin >= part.end) return;
    if (count != 0 && pieces[count - 1].protection == value && pieces[count - 1].range.end == part.begin) {
      pieces[count - 1].range.end = part.end;
    } else {
      pieces[count++] = {part, value};
    }
  };
  if (!old.empty()) add({old.front().range.begin, range.begin}, old.front().protection);
  if (protection) add(range, *protection);
  if (!old.empty()) add({range.end, old.back().range.end}, old.back().protection);
  if (protections.count - old.size() + count > protections.all.size()) return false;
  const Protection* rest = old.data() + old.size();
  std::memmove(old.data() + count, rest, (protections.all.data() + protections.count - rest) * sizeof *rest);
  std::copy_n(pieces.begin(), count, old.data());
  protections.count += count - old.size();
  return true;
}

void announce_protection(DomainId domain) {
  note_new_protection(domain);
  for (size_t view = 0; view < used_views().size(); ++view) {
    if (tables.privileges[view][domain] != 0) note_change(view);
  }
}

}  // namespace

long set_protection(ByteRange range, int protection) {
  if (!replace_protections(range, protection)) return -ENOMEM;
  announce_protection(slot_at(range.begin));
  return 0;
}

void forget_protections(ByteRange range) {
  if (protections_touching(range).empty()) return;
  replace_protections(range, std::nullopt);
  announce_protection(slot_at(range.begin));
}

void apply_protections(DomainId domain, int most) {
  const os::Locked locked(protections.lock);
  for (const Protection& each : protections_touching(slot_of(domain)))
    protect_in_thread(each.range, each.protection & most);
}

}  // namespace nv::views
