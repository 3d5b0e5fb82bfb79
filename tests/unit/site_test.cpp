// How each kind of system-call site may be patched.
#include "arch/x86_64/library/site.h"

#include <gtest/gtest.h>

#include <vector>

namespace nv::arch {
namespace {

using Bytes = std::vector<uint8_t>;

Form form_of(const Bytes& before, const Bytes& after, long number = 1) {
  Bytes code(kSiteContext, 0x90);
  for (const Bytes& part : {before, Bytes{0x0f, 0x05}, after, Bytes(kSiteContext, 0xc3)}) {
    code.insert(code.end(), part.begin(), part.end());
  }
  return recognise_site(&code[kSiteContext + before.size()], number).form;
}

TEST(Sites, TheUsualShapesAreRecognised) {
  EXPECT_EQ(form_of({}, {0x48, 0x3d, 0x00, 0xf0, 0xff, 0xff}), Form::kCompare64);
  EXPECT_EQ(form_of({}, {0x3d, 0x00, 0xf0, 0xff, 0xff}), Form::kCompare32);
  EXPECT_EQ(form_of({0xb8, 1, 0, 0, 0}, {}), Form::kMove);
  EXPECT_EQ(form_of({0xbe, 0x81, 0, 0, 0, 0xb8, 202, 0, 0, 0}, {}, 202), Form::kMove);
}

TEST(Sites, TheCancellableCallsOfNewerGlibcAreRecognised) {
  EXPECT_EQ(form_of({0x4c, 0x8b, 0x4c, 0x24, 0x10, 0x4c, 0x89, 0x5c, 0x24, 0x08}, {}), Form::kMove);
  EXPECT_EQ(form_of({0x49, 0x89, 0xca, 0x48, 0x8b, 0x44, 0x24, 0x20}, {}), Form::kMove);
  EXPECT_EQ(form_of({0xc7, 0x47, 0x48, 0x8b, 0x44, 0x24, 0x08}, {}), Form::kOverlap)
      << "movl $0x824448b,0x48(%rdi)";
}

TEST(Sites, TheEndOfALongerInstructionIsNotTakenForALoad) {
  EXPECT_EQ(form_of({0x41, 0xb8, 1, 0, 0, 0}, {}), Form::kOverlap) << "mov $1,%r8d";
  EXPECT_EQ(form_of({0xc7, 0x45, 0xb8, 1, 0, 0, 0}, {}), Form::kOverlap) << "movl $1,-0x48(%rbp)";
  EXPECT_EQ(form_of({0xc7, 0x44, 0x24, 0xb8, 1, 0, 0, 0}, {}), Form::kOverlap) << "movl $1,-0x48(%rsp)";
  EXPECT_EQ(form_of({0x48, 0x8d, 0xb8, 1, 0, 0, 0}, {}), Form::kOverlap) << "lea 1(%rax),%rdi";
  EXPECT_EQ(form_of({0x48, 0xbf, 0, 0, 0, 0xb8, 1, 0, 0, 0}, {}), Form::kOverlap)
      << "movabs $0x1b8000000,%rdi";
  EXPECT_EQ(form_of({0xb8, 2, 0, 0, 0}, {}), Form::kOverlap)
      << "another call's number, so control came from elsewhere";
}

}  // namespace
}  // namespace nv::arch
