// The calls that start threads, which must wake the runtime first, and those that join, name or describe
// them.
#include <aio.h>
#include <mqueue.h>
#include <netdb.h>

#include <csignal>

#include "api/entry.h"
#include "commit/segments/segment_kind.h"
#include "process/calls/cpu_time.h"
#include "process/calls/remote_calls.h"
#include "process/memory/address_space.h"
#include "process/process.h"
#include "runtime/persistence_choice.h"
#include "runtime/setting_checks.h"
#include "runtime/thread_calls.h"
#include "sync.h"

using namespace nv;           // NOLINT(google-build-using-namespace): this file's own names are all global
using namespace nv::preload;  // NOLINT(google-build-using-namespace)
using runtime::ThreadCallObserver;
using Time = const timespec*;

namespace {

// Another thread would find other bytes at that address, or none.
void refuse_in_segment(const volatile void* memory, const char* use) {
  if (!process::overlaps_segments(ByteRange::sized(address_of(memory), 1))) return;
  const commit::SegmentKind* kind = commit::kind_at(address_of(memory));
  os::fatal(use, " in ", kind != nullptr ? kind->noun : "a hidden segment", " is not supported");
}

void allow_raw_use(const volatile void* memory, size_t size, const char* use) {
  if (!commit::space.contains(address_of(memory))) return;
  process::in_runtime([&] { commit::allow_raw_use(ByteRange::sized(address_of(memory), size), use); });
}

// The C library's first choice among system calls may be one that the gate withholds.
class KeptErrno : os::Pinned {
 public:
  KeptErrno() = default;
  ~KeptErrno() { errno = saved_; }

 private:
  int saved_ = errno;
};

// Lasts for one call that may start a thread. The last refusal counts.
class ObservedCall : os::Pinned {
 public:
  ObservedCall() = default;
  ~ObservedCall() { runtime::thread_call_observers.notify(&ThreadCallObserver::call_ended); }

  template <class Question, class... Arguments>
  int ask(Question question, Arguments&&... arguments) {
    for (ThreadCallObserver* observer : runtime::thread_call_observers) {
      if (const int refusal = (observer->*question)(arguments...)) error_ = refusal;
    }
    return error_;
  }
  int error() const { return error_; }

 private:
  int error_ = 0;
};

// For work that the C library hands to threads of its own.
class Delegation : public ObservedCall {
 public:
  Delegation() { ask(&ThreadCallObserver::delegating); }

  void add_event(const sigevent* event) {
    if (event != nullptr && event->sigev_notify == SIGEV_THREAD)
      ask(&ThreadCallObserver::check_unlisted_work);
  }

  template <Name kName, Name kVersion = "", class... Arguments>
  int send(Arguments... arguments) const {
    return error() != 0 ? api::fail(error(), -1) : next<kName, int, kVersion>(arguments...);
  }
};

// Sets errno if it fails.
bool ready_for_threads() {
  if (!runtime::has_means_for_threads()) return api::fail(EAGAIN, false);
  runtime::need_threads();
  return true;
}

template <Name kName, class... Arguments>
int start_thread(Arguments... arguments) {
  process::self.is_creating_thread = true;
  const int result = next<kName>(arguments...);
  process::self.is_creating_thread = false;
  return result;
}

int create(pthread_t* thread, const pthread_attr_t* attributes, void* (*function)(void*), void* argument) {
  const KeptErrno kept;
  if (!ready_for_threads()) return EAGAIN;
  runtime::check_settings_for_threads();
  void* stack = nullptr;
  size_t size = 0;
  if (attributes != nullptr && pthread_attr_getstack(attributes, &stack, &size) == 0) {
    refuse_in_segment(stack, "a thread's stack");
    allow_raw_use(stack, size, "a thread's stack");
  }
  runtime::note_thread_function(address_of(function));
  ObservedCall call;
  if (call.ask(&ThreadCallObserver::creating, attributes, function) != 0) return call.error();
  return start_thread<"pthread_create">(thread, attributes, function, argument);
}

// Both kinds of function leave their result in the same register.
int create_c11(thrd_t* thread, void* (*function)(void*), void* argument) {
  const KeptErrno kept;
  if (!ready_for_threads()) return thrd_error;
  runtime::check_settings_for_threads();
  ObservedCall call;
  if (call.ask(&ThreadCallObserver::creating, nullptr, function) != 0) return thrd_error;
  return start_thread<"thrd_create">(thread, function, argument);
}

int get_attributes(pthread_t thread, pthread_attr_t* attributes) {
  if (const int error = next<"pthread_getattr_np">(thread, attributes)) return error;
  for (ThreadCallObserver* observer : runtime::thread_call_observers) {
    const ByteRange stack = observer->stack_of(thread);
    if (!stack.empty()) return pthread_attr_setstack(attributes, at(stack.begin), stack.size());
  }
  return 0;
}

template <Name kName, class... Arguments>
int join(pthread_t thread, Arguments... arguments) {
  const int result = next<kName>(thread, arguments...);
  if (result != 0) return result;
  commit::acquired(at(thread));
  commit::note_join();
  return 0;
}

// A thread of the C library's fills the buffer and the request, and hands them back through locks that we
// cannot see.
void prepare_request(Delegation& work, aiocb* request, int operation) {
  if (request == nullptr) return;
  work.add_event(&request->aio_sigevent);
  const ByteRange buffer = ByteRange::sized(address_of(request->aio_buf), request->aio_nbytes);
  if (operation != LIO_NOP && !buffer.empty())
    work.ask(&ThreadCallObserver::check_buffer, buffer, operation == LIO_READ);
  refuse_in_segment(request, "an asynchronous request");
  refuse_in_segment(request->aio_buf, "an asynchronous buffer");
  if (!commit::page_policy->has_private_views) return;
  allow_raw_use(request, sizeof *request, "an asynchronous request");
  allow_raw_use(request->aio_buf, request->aio_nbytes, "an asynchronous buffer");
}

template <Name kName, class... Arguments>
int submit(aiocb* request, int operation, Arguments... arguments) {
  if (!ready_for_threads()) return -1;
  Delegation work;
  prepare_request(work, request, operation);
  return work.send<kName>(arguments..., request);
}

template <Name kName, Name kVersion>
int submit_list(int mode, aiocb* const list[], int count, sigevent* event) {
  if (!ready_for_threads()) return -1;
  Delegation work;
  work.add_event(mode == LIO_NOWAIT ? event : nullptr);
  for (int i = 0; i < count; ++i)
    prepare_request(work, list[i], list[i] != nullptr ? list[i]->aio_lio_opcode : LIO_NOP);
  return work.send<kName, kVersion>(mode, list, count, event);
}

int look_up_names(int mode, gaicb* list[], int count, sigevent* event) {
  if (!ready_for_threads()) return EAI_AGAIN;
  Delegation work;
  if (work.ask(&ThreadCallObserver::check_unlisted_work) != 0) return api::fail(work.error(), EAI_SYSTEM);
  return next<"getaddrinfo_a">(mode, list, count, event);
}

template <Name kName, Name kVersion = "", class... Arguments>
int notify(const sigevent* event, Arguments... arguments) {
  const int how = event != nullptr ? event->sigev_notify : SIGEV_NONE;
  if ((how == SIGEV_THREAD || how == SIGEV_THREAD_ID) && !ready_for_threads()) return -1;
  if (how != SIGEV_THREAD) return next<kName, int, kVersion>(arguments...);
  Delegation work;
  work.add_event(event);
  return work.send<kName, kVersion>(arguments...);
}

// The kernel's timer on the process's CPU clock would miss the threads that start later.
template <Name kVersion, class Timer>
int create_timer(clockid_t clock, sigevent* event, Timer* timer) {
  const bool names_own_pid = process::pid_of_clock(clock) == process::program_pid();
  if (process::is_process_clock(names_own_pid ? process::clock_with_pid(clock, 0) : clock))
    runtime::need_threads();
  return notify<"timer_create", kVersion>(event, clock, event, timer);
}

// The kernel lets a thread be named only from within its own process.
int set_name(pthread_t thread, const char* name) {
  clockid_t clock = 0;
  if (!process::awake || thread == pthread_self() || strlen(name) >= process::kNameSize ||
      pthread_getcpuclockid(thread, &clock) != 0) {
    return next<"pthread_setname_np">(thread, name);
  }
  return process::name_thread(~(clock >> 3), name) ? 0 : ENOENT;
}

}  // namespace

// clang-format off
NV_INTERPOSE int nv_pthread_create(pthread_t* t, const pthread_attr_t* a, void* (*f)(void*), void* x) { return create(t, a, f, x); }
NV_INTERPOSE int nv_thrd_create(thrd_t* t, void* (*f)(void*), void* x) { return create_c11(t, f, x); }

NV_INTERPOSE int nv_pthread_join(pthread_t t, void** r) { return join<"pthread_join">(t, r); }
NV_INTERPOSE int nv_pthread_tryjoin_np(pthread_t t, void** r) { return join<"pthread_tryjoin_np">(t, r); }
NV_INTERPOSE int nv_pthread_timedjoin_np(pthread_t t, void** r, Time l) { return join<"pthread_timedjoin_np">(t, r, l); }
NV_INTERPOSE int nv_pthread_clockjoin_np(pthread_t t, void** r, clockid_t k, Time l) { return join<"pthread_clockjoin_np">(t, r, k, l); }
NV_INTERPOSE int nv_thrd_join(thrd_t t, int* r) { return join<"thrd_join">(t, r); }

NV_INTERPOSE int nv_pthread_setname_np(pthread_t t, const char* name) { return set_name(t, name); }
NV_INTERPOSE int nv_pthread_getattr_np(pthread_t t, pthread_attr_t* a) { return get_attributes(t, a); }

// The C library starts threads of its own for these.
NV_INTERPOSE int nv_aio_read(aiocb* r) { return submit<"aio_read">(r, LIO_READ); }
NV_INTERPOSE int nv_aio_write(aiocb* r) { return submit<"aio_write">(r, LIO_WRITE); }
NV_INTERPOSE int nv_aio_fsync(int how, aiocb* r) { return submit<"aio_fsync">(r, LIO_NOP, how); }
NV_INTERPOSE int nv_lio_listio(int m, aiocb* const l[], int n, sigevent* e) { return submit_list<"lio_listio", "GLIBC_2.4">(m, l, n, e); }
NV_INTERPOSE int nv_old_lio_listio(int m, aiocb* const l[], int n, sigevent* e) { return submit_list<"lio_listio", "GLIBC_2.2.5">(m, l, n, e); }
NV_INTERPOSE int nv_getaddrinfo_a(int m, gaicb* l[], int n, sigevent* e) { return look_up_names(m, l, n, e); }
NV_INTERPOSE int nv_timer_create(clockid_t k, sigevent* e, timer_t* t) { return create_timer<"GLIBC_2.3.3">(k, e, t); }
NV_INTERPOSE int nv_old_timer_create(clockid_t k, sigevent* e, int* t) { return create_timer<"GLIBC_2.2.5">(k, e, t); }
NV_INTERPOSE int nv_mq_notify(mqd_t q, const sigevent* e) { return notify<"mq_notify">(e, q, e); }
// clang-format on
