#include "store/checksum.h"

#include "arch/pages.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace nv::store {

NV_SHARED_STATE(bool, uses_wide_vectors, /*fork=*/os::kKept, /*resume=*/os::kKept);

uint64_t checksum(std::span<const std::byte> bytes, uint64_t seed) {
  return uses_wide_vectors ? arch::wide::checksum(bytes, seed)
                           : XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

uint64_t page_checksum(const Page& page) {
  return os::is_zero(&page, sizeof page) ? 0 : checksum(std::as_bytes(std::span(page))) | 1;
}

uint64_t record_checksum(const Record& header, std::span<const RegionId> regions, uint64_t changes_checksum,
                         uint64_t generation) {
  uint64_t seed = changes_checksum + generation;
  if (!regions.empty()) seed = checksum(std::as_bytes(regions), seed);
  return XXH3_64bits_withSeed(&header.position, sizeof header - sizeof header.checksum, seed);
}

uint64_t status_checksum(const Status& status, uint64_t generation) {
  return checksum(std::as_bytes(std::span(&status, 1)).subspan(sizeof status.checksum), generation);
}

}  // namespace nv::store
