// What the gate knows about each system call.
#pragma once

#include "process/gate/call.h"
#include "process/self.h"

namespace nv::process {

enum class Shape : uint8_t {
  kNone,
  kIn,  // `unit` bytes, times the argument `count` if there is one.
  kOut,
  kOutSizedAt,  // `count` points at the size, which is written back.
  // The rest hold pointers to further buffers.
  kVectorIn,
  kVectorOut,
  kMessagesIn,  // An array of mmsghdr, or one msghdr if there is no count.
  kMessagesOut,
};

constexpr uint8_t kNoArgument = 0xff;

struct Buffer {
  Shape shape = Shape::kNone;
  uint8_t pointer = 0;
  uint8_t count = kNoArgument;
  uint16_t unit = 1;
};

enum Trait : uint16_t {
  kWakes = kReleases,
  kWaits = kAcquires,
  // Its buffers are all listed. Otherwise any argument may point at up to a page that the kernel writes.
  kDescribed = 1 << 2,
  kIndirect = 1 << 3,      // It has buffers that no argument points at.
  kNeedsContext = 1 << 4,  // Its handler needs every register, so it always traps.
  kNeverBlocks = 1 << 5,
  // With these two, `timeout` is the argument that holds a relative time, which a retry must shorten.
  kMilliseconds = 1 << 6,
  kTimespec = 1 << 7,
  kRetriesWhole = 1 << 8,  // Making it again hides an interruption completely.
  kAltersThread = 1 << 9,  // It can change what a new thread inherits from its creator.
};

struct Spec {
  long (*handler)(Call&) = nullptr;
  uint16_t traits = 0;
  uint8_t timeout = 0;
  Buffer buffers[3];
};

constexpr size_t kSyscallCount = 512;
NV_EXTERN const std::array<Spec, kSyscallCount + 1> syscall_table;

[[gnu::always_inline]] inline const Spec& spec_of(long number) {
  return syscall_table[std::min(static_cast<size_t>(number), kSyscallCount)];
}

// Lets the kernel use the call's buffers wherever the program could.
void open_buffers(const Call& call, const Spec& spec);

}  // namespace nv::process
