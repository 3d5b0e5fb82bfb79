// Stand-ins for the locks that lie in persistent memory, as in commit/regions/lock_proxies.h. The index of
// those is a terabyte of the working copy's, so here each page has a list.
#include "commit/regions/lock_proxies.h"
#include "features/ordinary/ordinary.h"
#include "heap/volatile_table.h"
#include "runtime/real_functions.h"

namespace nv::ordinary {
namespace {

struct Proxy {
  alignas(8) std::byte state[56];
  Address object;
  uint32_t size;
  int type;
  Proxy* next;
};

struct Proxies {
  heap::VolatileTable<Proxy*, kProxyTable> by_page;
  size_t pages = 0;
  Proxy* free = nullptr;
  std::span<Proxy> fresh;
};
NV_SHARED_STATE(Proxies, proxies, /*fork=*/os::kKept, /*resume=*/os::kKept);

// The kernel chooses the addresses, since a sanitizer that follows this library must have shadow for them.
Proxy* take_proxy() {
  constexpr size_t kAtOnce = 1024;
  if (proxies.free != nullptr) return std::exchange(proxies.free, proxies.free->next);
  if (proxies.fresh.empty()) {
    const long memory = process::map_shared(0, kAtOnce * sizeof(Proxy));
    if (os::failed(memory)) os::fatal("there is no memory for locks: ", os::Errno{memory});
    proxies.fresh = {at<Proxy>(memory), kAtOnce};
  }
  return std::exchange(proxies.fresh, proxies.fresh.subspan(1)).data();
}

// Needs the turn. A new one starts with `bytes`.
void* find_or_make(Address object, const void* bytes, uint32_t size, int type) {
  const size_t page = store::page_of(object);
  if (!proxies.by_page.reserve(page + 1)) os::fatal("there is no memory for locks");
  proxies.pages = std::max(proxies.pages, page + 1);
  for (Proxy* proxy = proxies.by_page[page]; proxy != nullptr; proxy = proxy->next) {
    if (proxy->object == object && proxy->size == size && proxy->type == type) return proxy->state;
  }
  threads.drop_proxies(ByteRange::sized(object, 1));
  Proxy* made = take_proxy();
  *made = {{}, object, size, type, std::exchange(proxies.by_page[page], made)};
  std::memcpy(made->state, bytes, size);
  return made->state;
}

}  // namespace

void* OrdinaryThreads::find_proxy(const void* object, uint32_t size, int type) {
  const Turn turn;
  return find_or_make(address_of(object), object, size, type);
}

// One without the mark is new, or has been assigned afresh.
int* OrdinaryThreads::find_proxy_of_once(int* once) {
  constexpr int kNotRun = 0;
  if (!commit::proxied.contains(address_of(once))) return once;
  const Turn turn;
  if (*once == 0 && commit::mark_once(once)) drop_proxies(ByteRange::sized(address_of(once), 1));
  return static_cast<int*>(find_or_make(address_of(once), &kNotRun, sizeof kNotRun, 0));
}

// A sanitizer that follows this library knows a lock by its proxy, and would take the next one there for the
// same.
void OrdinaryThreads::drop_proxies(ByteRange range) {
  for (size_t page = store::page_of(range.begin);
       page < proxies.pages && page <= store::page_of(range.end - 1); ++page) {
    for (Proxy** link = &proxies.by_page[page]; *link != nullptr;) {
      Proxy* proxy = *link;
      if (!range.contains(proxy->object)) {
        link = &proxy->next;
        continue;
      }
      *link = proxy->next;
      if (runtime::is_from_c_library("pthread_mutex_lock")) proxy->next = std::exchange(proxies.free, proxy);
    }
  }
}

}  // namespace nv::ordinary
