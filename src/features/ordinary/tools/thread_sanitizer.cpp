// ThreadSanitizer, for which persistent addresses are not the program's. It works there all the same:
//
//   - It finds an address's shadow by masking off the top bits. So persistent memory shares the shadow of its
//   alias, which
//     lies kBase lower, and reports show that. The alias is kept unmapped.
//   - It keeps records of locks, atomics and blocks in a table at kBase, by half of the masked address. Those
//   of
//     the heap's first gigabyte fall into the upper part of the names' area. Any more would fall into the
//     heap.
//   - The rest of that table's first 2 GiB is for addresses that are unmapped too, or for a program that is
//   not
//     position-independent, whose records lie past those spans that a gigabyte has.
#include <sys/mman.h>

#include "arch/tools.h"
#include "features/ordinary/ordinary.h"
#include "features/ordinary/tools/tool.h"
#include "heap/layout.h"
#include "os/futex.h"

extern "C" {
[[gnu::weak]] void __tsan_acquire(void* address);
[[gnu::weak]] void __tsan_release(void* address);
[[gnu::weak]] void __tsan_func_entry(const void* caller);
[[gnu::weak]] void __tsan_func_exit();
[[gnu::weak]] void __tsan_write_range(void* address, size_t size);
// These are for any heap that is not malloc's.
[[gnu::weak]] void __tsan_java_init(nv::Address heap, size_t size);
[[gnu::weak]] void __tsan_java_alloc(nv::Address block, size_t size);
[[gnu::weak]] void __tsan_java_free(nv::Address block, size_t size);
[[gnu::weak]] int __interceptor_pthread_once(int* once, void (*function)());
[[gnu::weak]] void __sanitizer_print_stack_trace();
}

namespace nv::ordinary {
namespace {

constexpr Address alias_of(Address address) { return address - store::kBase; }
constexpr Address record_of(Address address) { return store::kBase + alias_of(address) / 2; }

constexpr ByteRange kUsableHeap = ByteRange::sized(heap::kHeapRange.begin, kGiB);
constexpr ByteRange kUsableNames{heap::kNameRange.begin, record_of(kUsableHeap.begin)};
constexpr ByteRange kUsableSpans = ByteRange::sized(store::kBase, kMiB);
static_assert(record_of(kUsableHeap.end) <= kUsableHeap.begin);
// All whose shadow or records would be persistent memory's.
constexpr ByteRange kKeptUnmapped{2 * alias_of(kUsableNames.begin), 2 * alias_of(kUsableHeap.end)};
// A byte for each name's key, by which the tool knows that name.
constexpr size_t kNameKeysSize = 64 * kMiB;

long reserve(Address address, size_t size) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (address != 0 ? MAP_FIXED_NOREPLACE : 0);
  return os::sys(SYS_mmap, address, size, PROT_NONE, flags, -1, 0);
}

// The tool's own keeps its state in the object and never calls this library, so a once would stay done in the
// store. Any that it has run before the start hold a small number.
int run_once(int* once, void (*function)()) {
  constexpr uint32_t kDone = 1;
  constexpr uint32_t kRunning = 1 << 16;
  auto& state = *reinterpret_cast<os::FutexWord*>(threads.find_proxy_of_once(once));
  for (uint32_t seen = 0; !state.compare_exchange_strong(seen, kRunning); seen = 0) {
    if (seen != kRunning) {
      __tsan_acquire(once);
      return 0;
    }
    os::futex_wait(state, kRunning);
  }
  function();
  __tsan_release(once);
  state = kDone;
  os::futex_wake(state);
  return 0;
}

class ThreadSanitizer final : public Tool {
  const char* name() const override { return "ThreadSanitizer"; }

  void start() override {
    name_keys_ = reserve(0, kNameKeysSize);
    if (os::failed(name_keys_) || os::failed(reserve(kKeptUnmapped.begin, kKeptUnmapped.size()))) {
      os::fatal("under ThreadSanitizer, the addresses from ", os::Hex{kKeptUnmapped.begin}, " to ",
                os::Hex{kKeptUnmapped.end}, " must be free: link the program with -pie");
    }
    // The last is reserved by the tool only so that nothing else comes to lie there.
    for (const ByteRange range :
         {kUsableSpans, kUsableNames, kUsableHeap, ByteRange{os::kPrivateZone.begin, kTables.end}})
      os::sys(SYS_munmap, range.begin, range.size());
    __tsan_java_init(alias_of(kUsableHeap.begin), kUsableHeap.size());
    // A call of it may have been bound when the program was linked.
    const ByteRange code = ByteRange::sized(address_of(&__interceptor_pthread_once), 16);
    protect_loaded(code, PROT_READ | PROT_WRITE | PROT_EXEC);
    arch::divert_function(code.begin, address_of(&run_once));
    protect_loaded(code, PROT_READ | PROT_EXEC);
  }

  bool admits(const store::AreaSizes& sizes, store::Error& error) override {
    return (sizes[store::kHeapArea] <= kUsableHeap.size() &&
            sizes[store::kNameArea] <= kUsableNames.size()) ||
           error.set(ENOMEM,
                     "under ThreadSanitizer, persistent memory cannot exceed 1 GiB or 6 million names");
  }

  void entering(const void* caller) override {
    if (caller != nullptr) __tsan_func_entry(caller);
  }
  void leaving(const void* caller) override {
    if (caller != nullptr) __tsan_func_exit();
  }
  void print_stack() override { __sanitizer_print_stack_trace(); }

  // This makes it forget the accesses of the block's last owner, and orders nothing.
  void allocated(ByteRange block, ByteRange object) override {
    __tsan_java_alloc(alias_of(block.begin), align_up(std::max<size_t>(object.size(), 1), 8));
  }
  void was_allocated(ByteRange /*block*/, ByteRange /*object*/) override {}

  // Freeing races with any other use, as it does for malloc's blocks.
  void freed(ByteRange block) override {
    __tsan_write_range(at(block.begin), std::min(block.size(), kKiB));
    __tsan_java_free(alias_of(block.begin), block.size());
  }

  void name_changed(commit::Key key) override { __tsan_release(at(name_keys_ + key % kNameKeysSize)); }
  void name_sought(commit::Key key) override { __tsan_acquire(at(name_keys_ + key % kNameKeysSize)); }

  long name_keys_ = 0;
};
NV_SHARED_STATE(ThreadSanitizer, thread_sanitizer, /*fork=*/os::kKept, /*resume=*/os::kKept);

}  // namespace

Tool* find_thread_sanitizer() { return &__tsan_acquire != nullptr ? &thread_sanitizer : nullptr; }

}  // namespace nv::ordinary
