// A private copy of an arena's stored metadata, to audit or to change.
#pragma once

#include <set>

#include "cli/audit/census.h"

namespace nv::cli {

class Metadata {
 public:
  Metadata(Reader& reader, const Memory& memory, heap::Arena arena);

  struct Audit {
    std::vector<Block> blocks;  // The live ones, by address, all as anonymous.
    Claim root{};               // The address of its block, or 0, and its size without the header.
    std::vector<Finding> findings;
  };
  // Mends the copy, which may hold any bytes. Where it is in doubt, it keeps memory allocated.
  Audit audit(const std::string& title, std::vector<Claim> claims, size_t header_size, size_t slack);

  // Needs metadata that are sound.
  void deallocate(const Block& block);

  // The pages in which the copy now differs, by the memory's addresses.
  std::vector<Edit> changes() const;

 private:
  class Auditor;

  // Whoever writes to the copy where the store has holes says so.
  void touch(uint32_t span);

  Reader& reader_;
  const Memory& memory_;
  heap::Arena arena_;
  os::ScopedArray<std::byte> bytes_;
  Address shift_;            // From the memory's addresses to the copy's.
  heap::Arena copy_;         // It has no data.
  std::set<Address> pages_;  // The others are zeros, in the store and in the copy.
};

}  // namespace nv::cli
