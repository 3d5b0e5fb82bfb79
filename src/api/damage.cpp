#include "api/damage.h"

#include "features/spaces/layout.h"
#include "store/snapshot.h"

namespace nv::api {
namespace {

constexpr size_t kMostNamed = 5;
constexpr size_t kLongestShown = 255;

// It is too large for a fault handler's stack.
class NameFinder final : store::Salvager {
 public:
  bool open(const char* path) { return snapshot_.open(path, ignored_, this, true); }

  void add_objects_in_heap(ByteRange range, os::Text& text) {
    for_each_name([&](const heap::NameRecord& record, std::string_view name) {
      if (range.overlaps(ByteRange::sized(record.object, record.size)) && !heap::is_hidden_name(name))
        add_name(name, text);
    });
    end_names(text);
  }

  void add_objects_in_extent(Address page, os::Text& text) {
    store::ExtentRecord extent{};
    const store::ExtentIndex index = store::extent_of(store::page_of(page));
    if (!read(store::address_of_extent_record(index), &extent, sizeof extent) || extent.segment == 0)
      return void(text.add("a table of frames, or a free one"));
    if (store::is_file_segment(extent.segment)) return void(text.add("part of a mapped file"));
    const ByteRange range = ByteRange::sized(
        spaces::kWindow.begin + extent.chunk * store::kExtentSize + page % store::kExtentSize, kPageSize);
    for_each_name([&](const heap::NameRecord& record, std::string_view name) {
      const std::optional<spaces::Entry> entry = spaces::Entry::of(name);
      spaces::PoolRecord pool{};
      spaces::ObjectRecord object{};
      if (entry && entry->kind == spaces::Kind::kPool && read(record.object, &pool, sizeof pool) &&
          pool.segment == extent.segment)
        text.add("part of the pool \"", entry->text, "\"");
      if (entry && entry->kind == spaces::Kind::kObject && entry->segment == extent.segment &&
          read(record.object, &object, sizeof object) &&
          range.overlaps(ByteRange::sized(object.address, object.size)))
        add_name(entry->text, text);
    });
    if (!spaces::is_pool(extent.segment))
      end_names(text), text.add(" in space ", spaces::space_of_segment(extent.segment));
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

  // Calls visit(record, the start of its name).
  template <class Visit>
  void for_each_name(Visit visit) {
    for (size_t offset = 0; offset < snapshot_.area_sizes()[store::kNameArea]; offset += sizeof records_) {
      if (!read(heap::kNameRange.begin + offset, records_.data(), sizeof records_)) continue;
      for (const heap::NameRecord& record : records_) {
        if (!record.is_plausible()) continue;
        char name[kLongestShown] = "?";
        const size_t length = std::min<size_t>(record.length, kLongestShown);
        const bool is_known = record.long_text() == 0 || read(record.long_text(), name, length);
        visit(record, std::string_view(record.long_text() == 0 ? record.text : name, is_known ? length : 1));
      }
    }
  }

  void add_name(std::string_view name, os::Text& text) {
    if (++count_ <= kMostNamed) text.add(count_ == 1 ? "\"" : ", \"", name, "\"");
  }

  void end_names(os::Text& text) const {
    if (count_ == 0) text.add("no named object");
    if (count_ > kMostNamed) text.add(" and ", count_ - kMostNamed, " more");
  }

  size_t count_ = 0;
  store::Snapshot snapshot_;
  store::Error ignored_;
  std::array<store::Page, 2> pages_;
  std::array<heap::NameRecord, kPageSize / sizeof(heap::NameRecord)> records_;
};

}  // namespace

void name_damaged_objects(const char* store, store::Error& error) {
  const Address page = std::exchange(error.page, 0);
  if (page == 0) return;
  constexpr const char* kContents[] = {"the allocator's books", "the names", nullptr, nullptr};
  if (const char* contents = kContents[store::area_of(page)])
    return void(error.message.add("; it holds ", contents));
  NameFinder* finder = std::construct_at(static_cast<NameFinder*>(os::map_private(sizeof(NameFinder))));
  if (finder->open(store)) {
    error.message.add("; it holds ");
    store::area_of(page) == store::kExtentArea
        ? finder->add_objects_in_extent(page, error.message)
        : finder->add_objects_in_heap(ByteRange::sized(page, kPageSize), error.message);
  }
  std::destroy_at(finder);
  os::unmap_private(finder, sizeof *finder);
}

}  // namespace nv::api
