// Opening a system call's buffers: the kernel answers EFAULT where the program would take a fault that we
// mend.
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include <climits>

#include "os/memory.h"
#include "process/calls/calls.h"
#include "process/gate/buffers.h"
#include "process/gate/table.h"
#include "process/guard.h"
#include "process/memory/address_space.h"
#include "process/memory/small_mapping.h"
#include "process/user_memory.h"
#include "process/zone_owner.h"

namespace nv::process {
namespace {

// A commit can close the buffers again between two attempts at the call, so each attempt must know.
NV_THREAD_STATE(bool, is_opaque, /*fork=*/os::kKept, /*resume=*/os::kKept);

bool shows_buffers() { return std::ranges::any_of(guards, &Guard::shows_buffers); }

void open_range(void* /*context*/, ByteRange range, Access access) {
  if (is_in_zone(range.begin)) {
    server_of(range.begin).open_buffer(range, access);
  } else if (Guard* guard = guard_of({range.begin, range.begin + 1});
             guard != nullptr && guard->shows_buffers) {
    guard->kernel_will_use(range.begin, access == Access::kWrite);
  } else if (access == Access::kWrite) {
    allow_deferred_writes(range);
  }
}

constexpr BufferVisitor kOpen{open_range, nullptr};

void visit_vector(long pointer, size_t count, Access access, BufferVisitor visit) {
  for (size_t i = 0; i < std::min<size_t>(count, IOV_MAX); ++i) {
    iovec part{};
    // Reading the array here also opens it.
    if (!read_user(part, pointer + static_cast<long>(i * sizeof part))) return;
    visit(os::to_word(part.iov_base), part.iov_len, access);
  }
}

void visit_messages(long pointer, size_t count, bool is_array, Access access, BufferVisitor visit) {
  for (size_t i = 0; i < std::min<size_t>(count, IOV_MAX); ++i, pointer += sizeof(mmsghdr)) {
    msghdr message{};
    if (!read_user(message, pointer)) return;
    visit(pointer, is_array ? sizeof(mmsghdr) : sizeof message, is_array ? Access::kWrite : access);
    visit(os::to_word(message.msg_name), message.msg_namelen, access);
    visit(os::to_word(message.msg_control), message.msg_controllen, access);
    visit_vector(os::to_word(message.msg_iov), message.msg_iovlen, access, visit);
  }
}

void visit_buffer(const Call& call, const Buffer& buffer, BufferVisitor visit) {
  const long pointer = call[buffer.pointer];
  const bool counted = buffer.count != kNoArgument;
  const size_t count = counted ? std::min<size_t>(call[buffer.count], UINT_MAX) : 1;
  switch (buffer.shape) {
    case Shape::kNone: return;
    case Shape::kIn: return visit(pointer, count * buffer.unit, Access::kRead);
    case Shape::kOut: return visit(pointer, count * buffer.unit, Access::kWrite);
    case Shape::kVectorIn: return visit_vector(pointer, count, Access::kRead, visit);
    case Shape::kVectorOut: return visit_vector(pointer, count, Access::kWrite, visit);
    case Shape::kMessagesIn: return visit_messages(pointer, count, counted, Access::kRead, visit);
    case Shape::kMessagesOut: return visit_messages(pointer, count, counted, Access::kWrite, visit);
    case Shape::kOutSizedAt:
      if (socklen_t size = 0; call[buffer.count] != 0 && read_user(size, call[buffer.count])) {
        visit(call[buffer.count], sizeof size, Access::kWrite);
        visit(pointer, size, Access::kWrite);
      }
      return;
  }
}

// Only the driver knows the layout of an ioctl's request, so any word in it may point at a buffer. Older
// requests do not tell their size.
void open_request(long request, size_t size) {
  constexpr size_t kUntoldSize = 128;
  constexpr size_t kBufferSize = 64 * kKiB;
  kOpen(request, size, Access::kWrite);
  long word = 0;
  for (size_t done = 0; done < (size != 0 ? size : kUntoldSize) && request >= long{kPageSize};
       done += sizeof word) {
    if (!read_user(word, request + static_cast<long>(done))) return;
    if (is_in_zone(word)) kOpen(word, kBufferSize, Access::kWrite);
  }
}

}  // namespace

void BufferVisitor::operator()(long pointer, size_t size, Access access) const {
  // The kernel moves no more than this in one call.
  if (pointer != 0 && size != 0)
    visit(context, ByteRange::sized(pointer, std::min<size_t>(size, INT_MAX)), access);
}

void for_each_buffer(const Call& call, BufferVisitor visit) {
  for (const Buffer& buffer : spec_of(call.number).buffers) visit_buffer(call, buffer, visit);
}

void open_buffers(const Call& call, const Spec& spec) {
  catch_up_mappings();
  if (!zone_in_use && !has_deferred_writes && !shows_buffers()) return;
  if (has_deferred_writes && call.number != SYS_close) move_small_mapping();
  begin_zone_buffers();
  if (is_opaque && zone_in_use) zone_owner->open_everything();
  if (is_opaque && call.number == SYS_ioctl) open_request(call[2], _IOC_SIZE(static_cast<uint32_t>(call[1])));
  for_each_buffer(call, kOpen);
  if ((spec.traits & kDescribed) != 0) return;
  for (const long argument : call.arguments) kOpen(argument, kPageSize, Access::kWrite);
}

long on_opaque_call(Call& call) {
  const bool was_opaque = std::exchange(is_opaque, true);
  const long result = pass(call);
  is_opaque = was_opaque;
  return result;
}

}  // namespace nv::process
