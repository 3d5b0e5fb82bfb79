// The kernel's contexts belong to one address space, so these are the runtime's own. io_submit carries each
// request out at once, as the kernel does unless the file is open for direct I/O.
#include "process/calls/linux_aio.h"

#include <linux/aio_abi.h>
#include <linux/futex.h>
#include <linux/magic.h>
#include <sys/statfs.h>
#include <sys/uio.h>

#include <optional>
#include <span>

#include "os/futex.h"
#include "process/calls/calls.h"
#include "process/gate/interposer.h"
#include "process/life/supervisor.h"
#include "process/memory/address_space.h"
#include "process/memory/calls/map_calls.h"
#include "process/signals/delivery.h"
#include "process/user_memory.h"

namespace nv::process {
namespace {

constexpr size_t kMostEvents = 65536;  // The kernel's default for fs.aio-max-nr.
// The kernel rounds a small request up to a page of events, and programs rely on it.
constexpr size_t kFewestEvents = kPageSize / sizeof(io_event);
// Where libaio looks to see whether it may read events without a system call.
constexpr size_t kRingMagicOffset = 16;

struct AioContext {
  Address id;
  // Of the kernel's own context, from before the runtime woke, whose last requests may still be under way.
  ByteRange earlier_ring;
  ByteRange memory;  // A page of zeros for the id to point at, and then the events.
  size_t promised;   // The events that are queued, and those of requests under way.
  size_t first;
  size_t count;
  os::FutexWord changes;

  bool is_earlier() const { return !earlier_ring.empty(); }
  size_t capacity() const { return (memory.size() - kPageSize) / sizeof(io_event); }
  io_event& event(size_t index) const {
    return at<io_event>(memory.begin + kPageSize)[(first + index) % capacity()];
  }
};

struct Aio {
  static constexpr size_t kMostContexts = 1024;

  os::Lock lock;
  std::array<AioContext, kMostContexts> contexts;
  size_t contexts_used;
  // Newer kernels keep these from the other threads' processes, so only the supervisor touches them.
  std::array<ByteRange, kMostContexts> earlier_rings;
  size_t earlier_ring_count;

  void forget_contexts() {
    lock.reset();
    contexts_used = earlier_ring_count = 0;
  }
};
NV_SHARED_STATE(Aio, aio, /*fork=*/&Aio::forget_contexts, /*resume=*/os::kKept);

ByteRange earlier_aio_ring_at(Address id) {
  for (const ByteRange& ring : std::span(aio.earlier_rings).first(aio.earlier_ring_count)) {
    if (ring.begin == id) return ring;
  }
  return {};
}

AioContext* find_aio_context(Address id) {
  for (size_t i = 0; i < aio.contexts_used; ++i) {
    if (aio.contexts[i].id == id) return &aio.contexts[i];
  }
  return nullptr;
}

// The holder may be waiting for this thread to follow a change of mappings.
class AioLocked : os::Pinned {
 public:
  AioLocked() {
    while (!aio.lock.try_lock_for(200us)) catch_up_mappings();
    catch_up_mappings();
  }
  ~AioLocked() { aio.lock.unlock(); }
};

AioContext* make_aio_context(size_t events) {
  AioContext* context = find_aio_context(0);
  if (context == nullptr && aio.contexts_used == aio.contexts.size()) return nullptr;
  const size_t size = kPageSize + align_up(2 * std::max(events, kFewestEvents) * sizeof(io_event), kPageSize);
  const long memory = map_shared(0, size);
  if (os::failed(memory)) return nullptr;
  if (context == nullptr) context = &aio.contexts[aio.contexts_used++];
  context->id = memory;
  context->earlier_ring = {};
  context->memory = ByteRange::sized(memory, size);
  context->promised = context->first = context->count = 0;
  return context;
}

void announce_change(AioContext& context) {
  ++context.changes;
  os::futex_wake(context.changes);
}

// Moves the events of the kernel's context over. Returns whether there is such a context.
bool collect_earlier_events(Address id, AioContext* context) {
  struct Batch {
    long count;
    std::array<io_event, 8> events;
  };
  for (;;) {
    const size_t room = context != nullptr ? context->capacity() - context->promised : 0;
    const Batch batch = on_supervisor([id, room] {
      Batch taken{};
      const timespec no_wait{};
      taken.count = os::sys_retrying(SYS_io_getevents, id, 0, std::min(room, taken.events.size()),
                                     &taken.events, &no_wait);
      return taken;
    });
    if (batch.count <= 0 || context == nullptr) return batch.count >= 0;
    for (long i = 0; i < batch.count; ++i) context->event(context->count++) = batch.events[i];
    context->promised += batch.count;
  }
}

AioContext* aio_context_of(Address id) {
  if (id == 0) return nullptr;
  if (AioContext* known = find_aio_context(id)) return known;
  const ByteRange ring = earlier_aio_ring_at(id);
  if (ring.empty() || !collect_earlier_events(id, nullptr)) return nullptr;
  AioContext* context = make_aio_context(ring.size() / sizeof(io_event));
  if (context == nullptr) return nullptr;
  context->id = id;
  context->earlier_ring = ring;
  on_supervisor([id] { return *at<uint32_t>(id + kRingMagicOffset) = 0; });
  return context;
}

// As if the program had made the call, so that the layers above see it.
long make_for_program(Call call) {
  const Next next = spec_of(call.number).handler != nullptr ? spec_of(call.number).handler : pass;
  const Interposer interposer = interposer_of(call.number);
  return interposer != nullptr ? interposer(call, next) : next(call);
}

long transfer(const iocb& request, long number, bool is_vector) {
  const iovec single{at(request.aio_buf), request.aio_nbytes};
  Call call = make_call(number, request.aio_fildes, is_vector ? request.aio_buf : address_of(&single),
                        is_vector ? request.aio_nbytes : 1, request.aio_offset, 0, request.aio_rw_flags);
  const long result = make_for_program(call);
  // A pipe or a socket has no offset.
  call[3] = -1;
  return result == -ESPIPE ? make_for_program(call) : result;
}

// Returns nothing if the request is malformed.
std::optional<long> carry_out(const iocb& request) {
  if (request.aio_reserved2 != 0 || request.aio_offset < 0 || static_cast<long>(request.aio_nbytes) < 0)
    return std::nullopt;
  switch (request.aio_lio_opcode) {
    case IOCB_CMD_PREAD: return transfer(request, SYS_preadv2, false);
    case IOCB_CMD_PREADV: return transfer(request, SYS_preadv2, true);
    case IOCB_CMD_PWRITE: return transfer(request, SYS_pwritev2, false);
    case IOCB_CMD_PWRITEV: return transfer(request, SYS_pwritev2, true);
    case IOCB_CMD_FSYNC: return make_for_program(make_call(SYS_fsync, request.aio_fildes));
    case IOCB_CMD_FDSYNC: return make_for_program(make_call(SYS_fdatasync, request.aio_fildes));
    default: return std::nullopt;
  }
}

// Returns 0, or the error with which io_submit refuses the request.
long submit_request(Address id, long address) {
  iocb request{};
  if (!read_user(request, address)) return -EFAULT;
  const bool notifies = (request.aio_flags & IOCB_FLAG_RESFD) != 0;
  if (notifies) {
    // The count must not be written to anything that holds data.
    struct statfs file_system {};
    if (os::sys(SYS_fstatfs, request.aio_resfd, &file_system) == -EBADF) return -EBADF;
    if (file_system.f_type != ANON_INODE_FS_MAGIC) return -EINVAL;
  }
  {
    const AioLocked locked;
    AioContext* context = aio_context_of(id);
    if (context == nullptr) return -EINVAL;
    if (context->promised == context->capacity()) return -EAGAIN;
    ++context->promised;
  }
  const std::optional<long> result = carry_out(request);
  const long refusal = !result                                                                    ? -EINVAL
                       : *result == -EBADF || *result == -EOPNOTSUPP || *result == kRestartAlways ? *result
                                                                                                  : 0;
  {
    const AioLocked locked;
    AioContext* context = find_aio_context(id);
    if (context == nullptr) return refusal;
    if (refusal != 0) {
      --context->promised;
      return refusal;
    }
    context->event(context->count++) = {request.aio_data, static_cast<uint64_t>(address),
                                        was_interrupted(*result) ? -EINTR : *result, 0};
    announce_change(*context);
  }
  const uint64_t one = 1;
  if (notifies) os::sys(SYS_write, request.aio_resfd, &one, sizeof one);
  return 0;
}

// Returns how many it has given, or an error.
long give_events(AioContext& context, long events, size_t most) {
  size_t given = 0;
  for (; given < std::min(most, context.count); ++given) {
    if (!write_user(events + static_cast<long>(given * sizeof(io_event)), context.event(given))) break;
  }
  if (given == 0 && std::min(most, context.count) != 0) return -EFAULT;
  context.first += given;
  context.count -= given;
  context.promised -= given;
  return static_cast<long>(given);
}

long await_events(const Call& call, Duration timeout) {
  constexpr Duration kEarlierPeriod = 10ms;
  const Duration deadline = os::now() + timeout;
  for (long given = 0;;) {
    Call sleep;
    Duration left = deadline - os::now();
    {
      const AioLocked locked;
      AioContext* context = aio_context_of(call[0]);
      if (context == nullptr) return given != 0 ? given : -EINVAL;
      if (context->is_earlier()) collect_earlier_events(context->id, context);
      const long more = give_events(*context, call[3] + given * long{sizeof(io_event)}, call[2] - given);
      if (more < 0) return given != 0 ? given : more;
      given += more;
      if (given >= call[1] || left <= 0ns) return given;
      if (context->is_earlier()) left = std::min(left, kEarlierPeriod);
      sleep = make_call(SYS_futex, &context->changes, FUTEX_WAIT, context->changes.load());
    }
    if (self.attention && self.busy == 0 && claim_signal()) return given != 0 ? given : -EINTR;
    const timespec time = os::to_timespec(left);
    sleep[3] = os::to_word(&time);
    sleep_in(sleep);
  }
}

}  // namespace

long on_io_setup(Call& call) {
  const auto events = static_cast<uint32_t>(call[0]);
  Address id = 0;
  if (!read_user(id, call[1])) return -EFAULT;
  if (id != 0 || events == 0 || events > 0x10000000U / sizeof(io_event)) return -EINVAL;
  const AioLocked locked;
  const AioContext* context = events <= kMostEvents ? make_aio_context(events) : nullptr;
  if (context == nullptr) return -EAGAIN;
  return write_user(call[1], context->id) ? 0 : -EFAULT;
}

long on_io_destroy(Call& call) {
  const AioLocked locked;
  AioContext* context = aio_context_of(call[0]);
  if (context == nullptr) return -EINVAL;
  if (context->is_earlier()) {
    // The kernel unmaps the ring, and nothing may take its place before the table knows.
    AddressSpaceChange change;
    on_supervisor([id = context->id] { return os::sys(SYS_io_destroy, id); });
    unmap(change, context->earlier_ring, Removal::kLazy);
  }
  context->id = 0;
  announce_change(*context);
  unmap_shared(context->memory);
  return 0;
}

long on_io_submit(Call& call) {
  if (const AioLocked locked; call[1] < 0 || aio_context_of(call[0]) == nullptr) return -EINVAL;
  for (long done = 0; done < call[1]; ++done) {
    long address = 0;
    const long result = read_user(address, call[2] + done * long{sizeof address})
                            ? submit_request(call[0], address)
                            : -EFAULT;
    if (result != 0) return done != 0 ? done : result;
  }
  return call[1];
}

// No request is under way for long enough.
long on_io_cancel(Call& call) {
  iocb request{};
  return read_user(request, call[1]) ? -EINVAL : -EFAULT;
}

long on_io_getevents(Call& call) {
  timespec limit = os::to_timespec(os::kForever);
  if (call[4] != 0 && !read_user(limit, call[4])) return -EFAULT;
  std::array<long, 2> mask_place{};
  if (call.number == SYS_io_pgetevents && call[5] != 0 && !read_user(mask_place, call[5])) return -EFAULT;
  SignalSet mask = 0;
  if (call[1] < 0 || call[2] < call[1] || (mask_place[0] != 0 && mask_place[1] != sizeof mask))
    return -EINVAL;
  if (mask_place[0] != 0 && !read_user(mask, mask_place[0])) return -EFAULT;
  if (mask_place[0] != 0) begin_temporary_mask(mask);
  const long result = await_events(call, os::to_duration(limit));
  if (mask_place[0] != 0) end_temporary_mask();
  return result;
}

void note_earlier_aio_ring(ByteRange ring) {
  if (aio.earlier_ring_count < aio.earlier_rings.size()) aio.earlier_rings[aio.earlier_ring_count++] = ring;
}

bool is_earlier_aio_ring(Address address) { return !earlier_aio_ring_at(address).empty(); }

}  // namespace nv::process
