// Each diff kernel against a comparison of bytes, and the encoding of what it finds.
#include "arch/pages.h"
#include "os/cpu.h"
#include "store/log/change.h"

#include <gtest/gtest.h>

#include <random>

namespace nv::commit {
namespace {

using store::Page;

uint8_t& byte_of(Page& page, size_t offset) { return reinterpret_cast<uint8_t*>(&page)[offset]; }

class Diff : public testing::TestWithParam<os::Simd> {
 protected:
  void SetUp() override {
    if (GetParam() > os::widest_simd()) GTEST_SKIP() << "this CPU lacks " << name_of(GetParam());
  }

  // The write must carry the changed bytes, and only those, onto a page that differs everywhere else.
  void check() {
    store::ByteMasks masks{};
    const uint64_t lines = arch::differ_for(GetParam())(page_, twin_, masks);
    alignas(store::Change) std::byte buffer[store::kMaxChangeSize];
    const store::Change& write = store::encode_write(buffer, 0, page_, lines, masks);
    ASSERT_TRUE(store::well_formed({buffer, write.size}));
    Page other{};
    std::ranges::transform(page_, other.begin(), std::bit_not());
    store::apply_write(write, other);
    for (size_t offset = 0; offset < kPageSize; ++offset) {
      const uint8_t ours = byte_of(page_, offset);
      ASSERT_EQ(byte_of(other, offset), ours != byte_of(twin_, offset) ? ours : static_cast<uint8_t>(~ours))
          << offset;
    }
  }

  alignas(kPageSize) Page page_{};
  alignas(kPageSize) Page twin_{};
};

TEST_P(Diff, FindsEachSingleByte) {
  for (size_t offset = 0; offset < kPageSize && !HasFatalFailure(); ++offset) {
    byte_of(page_, offset) = 1 << offset % 8;
    check();
    byte_of(page_, offset) = 0;
  }
}

TEST_P(Diff, FindsRandomChangesFromNoneToAll) {
  std::mt19937_64 random(2);
  for (size_t changes = 0; changes < 40 * kPageSize && !HasFatalFailure(); changes += 1 + changes / 4) {
    std::ranges::generate(twin_, std::ref(random));
    page_ = twin_;
    for (size_t i = 0; i < changes; ++i) byte_of(page_, random() % kPageSize) = random();
    check();
  }
}

INSTANTIATE_TEST_SUITE_P(Kernels, Diff, testing::Values(os::Simd::kSse2, os::Simd::kAvx2, os::Simd::kAvx512),
                         [](const auto& each) { return std::string(name_of(each.param)); });

}  // namespace
}  // namespace nv::commit
