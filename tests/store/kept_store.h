// Tests that start from the store that is kept in tests/fixtures, which keepsake.c wrote and can verify.
#pragma once

#include <fstream>

#include "support/store_fixture.h"

namespace nvtest {

class KeptStore : public StoreFixture {
 protected:
  KeptStore() { unpack_store("format-1"); }

  Command verify() const { return program({"store/keepsake", "verify"}); }

  void flip(const std::string& file, size_t offset, int bit = 0) const {
    std::fstream stream(store_ / file, std::ios::in | std::ios::out | std::ios::binary);
    const int byte = stream.seekg(static_cast<std::streamoff>(offset)).get();
    ASSERT_TRUE(stream.seekp(static_cast<std::streamoff>(offset)).put(static_cast<char>(byte ^ 1 << bit)));
  }

  uint64_t address_of(const std::string& name) const {
    return std::stoull(json_string(output_of(tool({"inspect", "--json", "--dump", name, store_})), "address"),
                       nullptr, 16);
  }
};

}  // namespace nvtest
