// AddressSanitizer, and LeakSanitizer with it or alone. Persistent addresses are plain ones to both.
#include "features/ordinary/blocks.h"
#include "features/ordinary/tools/tool.h"
#include "heap/layout.h"

extern "C" {
[[gnu::weak]] void __asan_get_shadow_mapping(size_t* scale, size_t* offset);
[[gnu::weak]] void __asan_set_error_report_callback(void (*callback)(const char*));
[[gnu::weak]] void* __asan_get_report_address();
[[gnu::weak]] void __lsan_register_root_region(const void* begin, size_t size);
[[gnu::weak]] void __sanitizer_print_stack_trace();
[[gnu::weak]] void __sanitizer_symbolize_pc(const void* code, const char* format, char* text, size_t size);

// It insists on being the first library, and takes these options only from one that is before it, as a
// preloaded one is.
[[gnu::visibility("default")]] const char* __asan_default_options() { return "verify_asan_link_order=0"; }
}

namespace nv::ordinary {
namespace {

class LeakSanitizer : public Tool {
 protected:
  const char* name() const override { return "LeakSanitizer"; }
  // A volatile block to which only persistent memory points has not leaked.
  void start() override { __lsan_register_root_region(at(heap::kHeapRange.begin), heap::kHeapRange.size()); }
  void print_stack() override { __sanitizer_print_stack_trace(); }
  ~LeakSanitizer() = default;
};

class LeakSanitizerAlone final : public LeakSanitizer {};
NV_SHARED_STATE(LeakSanitizerAlone, leak_sanitizer, /*fork=*/os::kKept, /*resume=*/os::kKept);

// Its own reports know only the blocks of malloc.
void explain_report(const char* /*report*/) {
  const Address address = address_of(__asan_get_report_address());
  if (!heap::kHeapRange.contains(address)) return;
  os::Text line;
  std::array<char, 1024> place{};
  if (const void* caller = describe_block(address, line))
    __sanitizer_symbolize_pc(caller, " %F %L", place.data(), place.size());
  os::warn(line, place.data());
}

// It writes the shadow itself, since the interface has only one kind of poison, which reports call
// use-after-poison.
class AddressSanitizer final : public LeakSanitizer {
  enum Poison : uint8_t { kNone = 0, kRedZone = 0xfa, kFreed = 0xfd };
  static constexpr size_t kGranule = 8;
  // The middle of a vast range stays unpoisoned, so that its shadow takes no memory.
  static constexpr size_t kPoisonedEnd = 32 * kMiB;

  const char* name() const override { return "AddressSanitizer"; }

  void start() override {
    size_t scale = 0;
    __asan_get_shadow_mapping(&scale, &offset_);
    __asan_set_error_report_callback(explain_report);
    if (&__lsan_register_root_region != nullptr) LeakSanitizer::start();
  }

  void forbid(ByteRange range) override { poison(range, kRedZone); }
  void freed(ByteRange block) override { poison(block, kFreed); }
  void was_freed(ByteRange range) override { poison(range, kFreed); }

  void allocated(ByteRange block, ByteRange object) override {
    // A new slab, amid a range that was too vast to poison.
    if (const Address span = align_down(block.begin, heap::kSpanSize);
        span != block.begin && *at<uint8_t>(shadow_of(span)) == kNone)
      poison(ByteRange::sized(span, heap::kSpanSize), kRedZone);
    const Address whole = align_down(object.end, kGranule);
    allow({object.begin, whole});
    poison({align_up(object.end, kGranule), block.end}, kRedZone);
    if (whole != object.end) *at<uint8_t>(shadow_of(whole)) = object.end - whole;
  }

  Address shadow_of(Address address) const { return address / kGranule + offset_; }
  void fill(ByteRange range, Poison value) const {
    std::memset(at(shadow_of(range.begin)), value, range.size() / kGranule);
  }

  void allow(ByteRange range) const {
    if (range.size() > kPoisonedEnd) {
      // Such a block starts a span, and so a page of shadow.
      const Address end = align_down(range.end, kGranule * kPageSize);
      process::discard_shared({shadow_of(range.begin), shadow_of(end)});
      range.begin = end;
    }
    fill(range, kNone);
  }

  void poison(ByteRange range, Poison kind) const {
    if (range.size() > 2 * kPoisonedEnd) {
      fill(ByteRange::sized(range.begin, kPoisonedEnd), kind);
      range.begin = range.end - kPoisonedEnd;
    }
    fill(range, kind);
  }

  size_t offset_ = 0;
};
NV_SHARED_STATE(AddressSanitizer, address_sanitizer, /*fork=*/os::kKept, /*resume=*/os::kKept);

}  // namespace

Tool* find_address_sanitizer() {
  if (&__asan_get_shadow_mapping != nullptr) return &address_sanitizer;
  return &__lsan_register_root_region != nullptr ? &leak_sanitizer : nullptr;
}

}  // namespace nv::ordinary
