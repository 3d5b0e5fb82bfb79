// A std::map with its usual allocator. Compiled a second time with NV_MAP, it is an nv::map.
#include <cstdint>
#include <map>
#include <new>
#ifdef NV_MAP
#include <nvthreads.hpp>
#endif

extern "C" {
#include "table.h"
}

namespace {

#ifdef NV_MAP
using Map = nv::map<uint64_t, value>;
#else
using Map = std::map<uint64_t, value, std::less<> >;
#endif

Map* map;

}  // namespace

void table_open(uint64_t /*keys*/, uint64_t /*entries*/) { map = new (open_root(sizeof(Map), 0)) Map; }

void table_add(uint64_t key, uint64_t amount) {
  value& found = (*map)[key];
  found = added(found, amount);
}

uint64_t table_digest() {
  uint64_t digest = 0;
  for (const auto& [key, found] : *map) digest += entry_digest(key, found);
  return digest;
}
