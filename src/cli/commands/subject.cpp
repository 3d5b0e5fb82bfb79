#include "cli/commands/subject.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/random.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <mutex>
#include <stdexcept>
#include <thread>

#include "nvthreads.h"
#include "os/range.h"

namespace nv::cli {
namespace {

// The two lie in different pages, and are equal outside a region.
struct Twins {
  long first;
  char gap[kPageSize];
  long second;
};

constexpr long kCommitted = 42;

void insist(bool holds, const std::string& otherwise) {
  if (!holds) throw std::runtime_error(otherwise);
}

// The command is not linked with the library.
template <class Function>
Function* from_library(const char* name) {
  void* found = dlsym(RTLD_DEFAULT, name);
  insist(found != nullptr, "the library was not loaded");
  return reinterpret_cast<Function*>(found);
}

Twins& open_twins() {
  void* twins = from_library<decltype(nvmalloc)>("nvmalloc")(sizeof(Twins), "twins");
  insist(twins != nullptr, "cannot allocate a named object");
  return *static_cast<Twins*>(twins);
}

void share_with_thread() {
  from_library<decltype(nvsync)>("nvsync");
  std::string text = "from main";
  std::thread([&] { text.append(kPageSize, '!'); }).join();
  insist(text.starts_with("from main!"), "what a thread wrote was lost");
}

void commit_and_crash() {
  Twins& twins = open_twins();
  std::mutex outer;
  std::mutex inner;
  std::thread([&] {
    const std::lock_guard region(outer);
    twins.first = kCommitted;
    twins.second = kCommitted;
  }).join();
  const bool synced = from_library<decltype(nvsync)>("nvsync")() == 0;
  insist(synced, std::string("cannot commit: ") + std::strerror(errno));

  const std::lock_guard region(outer);
  // Its unlock puts the write in the log, from where recovery must drop it.
  inner.lock();
  twins.first = kCommitted + 1;
  inner.unlock();
  kill(getpid(), SIGKILL);
}

void check_recovery() {
  const Twins& twins = open_twins();
  insist(from_library<decltype(nvcrashed)>("nvcrashed")(), "the kill was not noticed");
  insist(twins.second == kCommitted, "a commit was lost");
  insist(twins.first == kCommitted, "half of a region was recovered");
}

int zero_device() {
  static const int device = open("/dev/zero", O_RDWR);
  return device;
}

char one_byte = 0;

// The C library takes another path where a thread cannot be cancelled, as in a program with only one.
void read_without_cancellation() {
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, nullptr);
  std::ignore = read(zero_device(), &one_byte, 1);
}

constexpr CommonCall kCommonCalls[] = {
    {"read", [] { std::ignore = read(zero_device(), &one_byte, 1); }},
    {"write", [] { std::ignore = write(zero_device(), &one_byte, 1); }},
    {"poll", [] { poll(nullptr, 0, 0); }},
    {"getrandom", [] { std::ignore = getrandom(&one_byte, 1, 0); }},
    {"getpid", [] { std::ignore = getpid(); }},
    {"read in a lone thread", read_without_cancellation},
};

void repeat_in_thread(const std::string& name) {
  const auto* call = std::ranges::find(kCommonCalls, name, &CommonCall::name);
  insist(call != std::end(kCommonCalls), "there is no trial " + name);
  std::thread([call] {
    for (int round = 0; round < kCommonCallRounds; ++round) call->make();
  }).join();
}

}  // namespace

std::span<const CommonCall> common_calls() { return kCommonCalls; }

void be_subject(const std::string& part) {
  if (part == "threads") return share_with_thread();
  if (part == "crash") return commit_and_crash();
  if (part == "recover") return check_recovery();
  repeat_in_thread(part);
}

}  // namespace nv::cli
