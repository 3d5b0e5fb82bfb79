// The calls that need nothing but to be made. This file is compiled without vector registers, and calls no
// function that is not, so that the gate need not save them.
#include <fcntl.h>
#include <linux/futex.h>
#include <sys/socket.h>

#include "arch/gate.h"
#include "os/files/descriptors.h"
#include "process/gate/interposer.h"
#include "process/life/supervisor.h"
#include "process/memory/address_space.h"
#include "process/memory/withheld.h"
#include "process/procfs/path_filter.h"
#include "process/safepoint.h"
#include "process/signals/signalfd.h"
#include "process/standstill.h"

namespace nv::process {
namespace {

using arch::GateFrame;
using arch::Rest;

bool in_zone(long argument) { return is_in_zone(argument); }

bool covers(const ByteRange& range, Address begin, size_t size) {
  return range.contains(begin) && size <= range.end - begin;
}

bool buffers_are_open(const Spec& spec, const long* arguments) {
  const bool deferring = has_deferred_writes.load(std::memory_order_relaxed);
  if ((spec.traits & kIndirect) != 0 && (deferring || zone_in_use.load(std::memory_order_relaxed)))
    return false;
  if ((spec.traits & kDescribed) == 0) {
    return !deferring && std::none_of(arguments, arguments + 6, in_zone);
  }
  for (const Buffer& buffer : spec.buffers) {
    if (buffer.shape == Shape::kNone) break;
    const long pointer = arguments[buffer.pointer];
    if (buffer.shape == Shape::kOutSizedAt && (in_zone(pointer) || in_zone(arguments[buffer.count])))
      return false;
    if (buffer.shape != Shape::kIn && deferring) return false;
    if (!in_zone(pointer)) continue;
    const size_t size =
        buffer.unit * (buffer.count == kNoArgument ? 1 : static_cast<size_t>(arguments[buffer.count]));
    if (!covers(buffer.shape == Shape::kIn ? self.readable : self.writable, pointer, size)) return false;
  }
  return true;
}

bool is_plain_futex(const long* arguments) {
  const long operation = arguments[1] & FUTEX_CMD_MASK;
  const bool untimed = operation == FUTEX_WAKE || (operation == FUTEX_WAIT && arguments[3] == 0);
  const bool absolute = operation == FUTEX_WAIT_BITSET && !in_zone(arguments[3]) &&
                        (arguments[3] == 0 || os::monotonic_shift == 0ns);
  return (untimed || absolute) && !in_zone(arguments[0]) &&
         !has_deferred_writes.load(std::memory_order_relaxed);
}

bool has_control_data(long message) {
  size_t size = 0;
  return !read_user(size, message + static_cast<long>(offsetof(msghdr, msg_controllen))) || size != 0;
}

// These are made before their path is looked at, since a bad pointer would cost a fault.
bool can_be_asked_again(long number) {
  return number == SYS_stat || number == SYS_lstat || number == SYS_newfstatat || number == SYS_statx ||
         number == SYS_access || number == SYS_faccessat || number == SYS_faccessat2;
}

bool handler_would_pass(long number, const long* arguments) {
  const bool no_signalfd = signalfd_count.load(std::memory_order_relaxed) == 0;
  switch (number) {
    case SYS_futex: return is_plain_futex(arguments);
    case SYS_fcntl:
      return no_signalfd && static_cast<int>(arguments[1]) != F_ADD_SEALS && !is_watched(arguments[0]);
    case SYS_dup:
    case SYS_read: return no_signalfd && !is_watched(arguments[0]);
    case SYS_write: return !may_be_name(arguments[0]);
    case SYS_pread64:
    case SYS_fstat:
    case SYS_getdents:
    case SYS_getdents64: return !is_watched(arguments[0]);
    case SYS_open:
    case SYS_openat:
    case SYS_readlink:
    case SYS_readlinkat: return !may_name_proc_entry(number, arguments);
    case SYS_sendmsg: return !has_control_data(arguments[1]);
    case SYS_close:
      return no_signalfd &&
             static_cast<int>(arguments[0]) < os::kept_descriptors.lowest.load(std::memory_order_relaxed);
    default: return can_be_asked_again(number);
  }
}

bool has_relative_timeout(const Spec& spec, const GateFrame& frame) {
  if ((spec.traits & kMilliseconds) != 0) return static_cast<int>(frame.arguments[spec.timeout]) > 0;
  return (spec.traits & kTimespec) != 0 && frame.number != SYS_futex;
}

long without_blocking(const GateFrame& frame) {
  if (frame.number == SYS_gettid) self.is_reusable = false;
  if (frame.number == SYS_getpid) return family.root.load(std::memory_order_relaxed);
  if (frame.number == SYS_getppid && self.index != kMainThread)
    return family.parent.load(std::memory_order_relaxed);
  return os::sys(frame.number, frame.arguments[0]);
}

}  // namespace

extern "C" [[gnu::flatten]] Rest nv_gate_fast() {
  GateFrame& frame = arch::nv_gate_frame;
  const Spec& spec = spec_of(frame.number);
  if ((spec.traits & kNeedsContext) != 0) return Rest::kTrap;
  if (interposer_of(frame.number) != nullptr) return Rest::kEverything;
  if ((spec.traits & kNeverBlocks) != 0) {
    frame.result = without_blocking(frame);
    return Rest::kNothing;
  }
  if ((spec.traits & kAltersThread) != 0) return Rest::kEverything;

  const bool is_futex = frame.number == SYS_futex;
  const int synchronises = is_futex && frame.stub->internal ? 0 : spec.traits & (kWakes | kWaits);
  if ((synchronises & self.interest) != 0 || self.busy != 0 || self.was_poked ||
      has_relative_timeout(spec, frame) || !buffers_are_open(spec, frame.arguments) ||
      supplier.load() != nullptr || world_changes.load() != self.changes_seen ||
      (spec.handler != nullptr && !handler_would_pass(frame.number, frame.arguments)) ||
      !((spec.traits & kRetriesWhole) != 0 ? try_enter_blocked_loosely() : try_enter_blocked())) {
    return Rest::kEverything;
  }
  note_call(frame.number, frame.arguments);
  const long operation = frame.arguments[1];
  if (is_futex) frame.arguments[1] &= ~FUTEX_PRIVATE_FLAG;
  frame.result = arch::nv_interruptible(frame.number, frame.arguments);
  frame.arguments[1] = operation;
  note_return();
  const bool behind = leave_blocked();
  if (can_be_asked_again(frame.number) && frame.result != -EFAULT &&
      may_name_proc_entry(frame.number, frame.arguments))
    return Rest::kEverything;
  const bool must_acquire = (synchronises & kWaits) != 0 && acquires_wanted.load() != 0;
  return behind || must_acquire || self.attention ? Rest::kFinish : Rest::kNothing;
}

}  // namespace nv::process
