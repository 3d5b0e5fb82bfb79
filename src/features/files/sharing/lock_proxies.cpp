// Any of the processes may be killed at any time, so the table has no lock. An address keeps its entry.

#include <semaphore.h>

#include "features/files/sharing/control_block.h"

namespace nv::files {

using namespace commit;  // NOLINT(google-build-using-namespace): this file works on that layer's terms

namespace {

constexpr uint64_t kDropped = 0;
constexpr uint64_t kBeingMade = 1;

struct FileProxy {
  alignas(8) std::byte state[56];
  std::atomic<Address> object;
  std::atomic<uint64_t> shape;  // Its size and type, or one of the two above.
  uint32_t next;                // In its bucket.
};

struct FileProxyTable {
  std::atomic<uint32_t> used;
  std::array<std::atomic<uint32_t>, 1 << 18> buckets;

  static FileProxyTable& shared() { return *at<FileProxyTable>(room_for_file_proxies().begin); }
  static size_t capacity() {
    return (room_for_file_proxies().size() - sizeof(FileProxyTable)) / sizeof(FileProxy) - 2;
  }
  // Number 0 ends a bucket.
  FileProxy& operator[](uint32_t number) { return at<FileProxy>(align_up(address_of(this + 1), 8))[number]; }
  std::atomic<uint32_t>& bucket_of(Address object) {
    return buckets[(object * 0x9e3779b97f4a7c15 >> 32) % buckets.size()];
  }

  FileProxy* search(uint32_t first, Address object) {
    while (first != 0 && (*this)[first].object != object) first = (*this)[first].next;
    return first != 0 ? &(*this)[first] : nullptr;
  }

  FileProxy& find_or_add(Address object) {
    std::atomic<uint32_t>& bucket = bucket_of(object);
    uint32_t added = 0;
    for (uint32_t first = bucket;;) {
      if (FileProxy* found = search(first, object)) return *found;
      if (added == 0) added = ++used;
      if (added > capacity()) os::fatal("more than ", capacity(), " locks in mapped files have been used");
      (*this)[added].object = object;
      (*this)[added].next = first;
      if (bucket.compare_exchange_strong(first, added)) return (*this)[added];
    }
  }
};

}  // namespace

void* find_file_proxy(const void* object, uint32_t size, int type) {
  FileProxy& proxy = FileProxyTable::shared().find_or_add(address_of(object));
  const uint64_t shape = uint64_t{size} << 32 | static_cast<uint32_t>(type);
  for (uint64_t seen = 0; (seen = proxy.shape) != shape;) {
    std::byte initial[sizeof proxy.state];
    std::memcpy(initial, object, size);
    const process::RuntimeScope scope;
    if (seen != kBeingMade && proxy.shape.compare_exchange_strong(seen, kBeingMade)) {
      std::memcpy(proxy.state, initial, size);
      proxy.shape = shape;
    } else {
      os::sys(SYS_sched_yield);
    }
  }
  return proxy.state;
}

bool has_used_semaphores_in_files() {
  FileProxyTable& table = FileProxyTable::shared();
  for (uint32_t number = table.used; number != 0; --number) {
    const FileProxy& proxy = table[number];
    if (proxy.shape >> 32 != sizeof(sem_t)) continue;
    std::array<std::byte, sizeof(sem_t)> initial{};
    peek_file_segment(ByteRange::sized(proxy.object, sizeof initial), &initial);
    if (std::memcmp(&initial, proxy.state, sizeof initial) != 0) return true;
  }
  return false;
}

void drop_file_proxies(ByteRange range) {
  FileProxyTable& table = FileProxyTable::shared();
  if (range.size() == 1) {
    if (FileProxy* proxy = table.search(table.bucket_of(range.begin), range.begin)) proxy->shape = kDropped;
    return;
  }
  for (uint32_t number = table.used; number != 0; --number) {
    if (range.contains(table[number].object)) table[number].shape = kDropped;
  }
}

}  // namespace nv::files
