// Learning that a thread has begun to exit the program, before any of the program's handlers and destructors
// runs. One of those may unlock what the thread holds, which would commit half an update.
//
// The C library calls its own exit directly, as errx does. So a handler of ours follows each of the
// program's, and the last to be registered runs first.
#include "commit/succession/heir.h"
#include "sync.h"

using namespace nv;           // NOLINT(google-build-using-namespace): this file's own names are all global
using namespace nv::preload;  // NOLINT(google-build-using-namespace)
using Destructors = void (*)();
using Handler = void (*)(void*);

namespace {

struct ExitWatch {
  bool is_on = false;
  Destructors run_library_destructors = nullptr;
};
NV_SHARED_STATE(ExitWatch, watch, /*fork=*/os::kKept, /*resume=*/os::kKept);
// dlclose runs the handlers of one library, and ours with them.
NV_THREAD_STATE(int, unloading, /*fork=*/os::kKept, /*resume=*/os::kKept);

void note_exit(void* /*unused*/) {
  if (unloading == 0) commit::exiting_program();
}

// quick_exit runs no destructor, and calls the C library's own _exit.
void leave_quickly(void* /*unused*/) { commit::prepare_heir_to_leave(false); }

int follow(int result, void* library) {
  if (result == 0 && watch.is_on) next<"__cxa_atexit">(Handler{note_exit}, nullptr, library);
  return result;
}

void note_exit_and_destruct() {
  note_exit(nullptr);
  if (watch.run_library_destructors != nullptr) watch.run_library_destructors();
}

}  // namespace

// Handlers that were registered before this call run after the libraries' destructors.
NV_INTERPOSE int nv_libc_start_main(void* main, int count, char** arguments, void* init, void* fini,
                                    Destructors destructors, void* stack_end) {
  watch.is_on = runtime::may_open_store();
  watch.run_library_destructors = destructors;
  if (watch.is_on) next<"__cxa_at_quick_exit">(Handler{leave_quickly}, nullptr);
  return next<"__libc_start_main">(main, count, arguments, init, fini,
                                   watch.is_on ? note_exit_and_destruct : destructors, stack_end);
}

NV_INTERPOSE int nv_cxa_atexit(Handler handler, void* argument, void* library) {
  return follow(next<"__cxa_atexit">(handler, argument, library), library);
}

NV_INTERPOSE int nv_on_exit(void (*handler)(int, void*), void* argument) {
  return follow(next<"on_exit">(handler, argument), nullptr);
}

NV_INTERPOSE int nv_cxa_at_quick_exit(Handler handler, void* library) {
  const int result = next<"__cxa_at_quick_exit">(handler, library);
  if (result == 0 && watch.is_on) next<"__cxa_at_quick_exit">(Handler{note_exit}, library);
  return result;
}

// These run first at an exit, and also as a thread ends, which ends its region in any case.
NV_INTERPOSE int nv_cxa_thread_atexit(Handler destructor, void* object, void* library) {
  const int result = next<"__cxa_thread_atexit_impl">(destructor, object, library);
  if (result == 0 && watch.is_on) next<"__cxa_thread_atexit_impl">(Handler{note_exit}, nullptr, library);
  return result;
}

NV_INTERPOSE void nv_cxa_finalize(void* library) {
  ++unloading;
  next<"__cxa_finalize", void>(library);
  --unloading;
}

// The compiler's own code in this library refers to these two, and the names of interposed.ld do not serve
// that.
asm(".symver nv_cxa_atexit, __cxa_atexit@@GLIBC_2.2.5");
asm(".symver nv_cxa_finalize, __cxa_finalize@@GLIBC_2.2.5");
