#include "api/damage.h"

#include "heap/layout.h"
#include "store/snapshot.h"

namespace nv::api {
namespace {

constexpr size_t kMostNamed = 5;
constexpr size_t kLongestShown = 255;

// It is too large for a fault handler's stack.
class NameFinder final : store::Salvager {
 public:
  bool open(const char* path) { return snapshot_.open(path, ignored_, this, true); }

  void add_objects_in(ByteRange range, os::Text& text) {
    size_t count = 0;
    for (size_t offset = 0; offset < snapshot_.area_sizes()[store::kNameArea]; offset += sizeof records_) {
      if (!read(heap::kNameRange.begin + offset, records_.data(), sizeof records_)) continue;
      for (const heap::NameRecord& record : records_) {
        if (!record.is_plausible() || (range & ByteRange::sized(record.object, record.size)).empty())
          continue;
        if (++count <= kMostNamed) add_name(record, text.add(count == 1 ? "\"" : ", \""));
      }
    }
    if (count == 0) text.add("no named object");
    if (count > kMostNamed) text.add(" and ", count - kMostNamed, " more");
  }

 private:
  void restart() override {}
  void found(store::Damage /*damage*/, const store::Error& /*error*/) override {}

  // Of up to a page.
  bool read(Address address, void* to, size_t size) {
    const size_t count = ByteRange::sized(address, size).whole_pages().size() / kPageSize;
    std::array<uint64_t, 2> sums{};
    std::array<bool, 2> intact{};
    if (!snapshot_.read(store::page_of(address), std::span(pages_).first(count), sums, intact, ignored_))
      return false;
    std::memcpy(to, std::as_bytes(std::span(pages_)).data() + address % kPageSize, size);
    return true;
  }

  void add_name(const heap::NameRecord& record, os::Text& text) {
    char name[kLongestShown + 1] = "?";
    const size_t length = std::min<size_t>(record.length, kLongestShown);
    if (record.long_text() == 0) std::memcpy(name, record.text, length);
    if (record.long_text() != 0) read(record.long_text(), name, length);
    text.add(&name[0], "\"");
  }

  store::Snapshot snapshot_;
  store::Error ignored_;
  std::array<store::Page, 2> pages_;
  std::array<heap::NameRecord, kPageSize / sizeof(heap::NameRecord)> records_;
};

}  // namespace

void name_damaged_objects(const char* store, store::Error& error) {
  const Address page = std::exchange(error.page, 0);
  if (page == 0) return;
  constexpr const char* kContents[] = {"the allocator's books", "the names", nullptr,
                                       "part of a space or pool"};
  if (const char* contents = kContents[store::area_of(page)])
    return void(error.message.add("; it holds ", contents));
  NameFinder* finder = std::construct_at(static_cast<NameFinder*>(os::map_private(sizeof(NameFinder))));
  if (finder->open(store))
    finder->add_objects_in(ByteRange::sized(page, kPageSize), error.message.add("; it holds "));
  std::destroy_at(finder);
  os::unmap_private(finder, sizeof *finder);
}

}  // namespace nv::api
