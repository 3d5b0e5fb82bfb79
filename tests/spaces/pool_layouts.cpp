// pool_layouts STEP...: takes a pool's root for one of several types, and prints the error of each attempt.
#include <nvpool.h>

#include <atomic>
#include <string_view>

#include "../support/check.h"
#include "../support/errors.hpp"

namespace {

// All have the same sizes, and differ two pointers away from the root.
template <class Balance, int kName = 0>
struct Bank {
  struct Account {
    Balance balance;
    nv::pool_ptr<Account> next;
  };
  struct Branch {
    nv::pool_ptr<Account> first;
    nv::pool_ptr<Account> last;
  };
  nv::pool_ptr<Branch> branch;
};

nvpool* open_or_create() {
  nvpool* pool = nvpool_open("bank");
  return pool != nullptr ? pool : nvpool_create("bank", MIB);
}

void take(std::string_view step) {
  nvpool* pool = open_or_create();
  const int error = error_of([&] {
    if (step == "first") nv::pool_root<Bank<long>>(pool);
    if (step == "renamed") nv::pool_root<Bank<long, 1>>(pool);
    if (step == "changed") nv::pool_root<Bank<double>>(pool);
    if (step == "atomic") nv::pool_root<Bank<std::atomic<long>>>(pool);
    if (step == "accept") nv::accept_pool_layout<Bank<double>>(pool);
    if (step == "untyped") CHECK(nvpool_root(pool, sizeof(Bank<long>)) != NVPOOL_NULL);
  });
  CHECK(nvpool_close(pool) == 0);
  if (step == "destroy") CHECK(nvpool_destroy("bank") == 0);
  printf("%s ", error == 0 ? "ok" : strerrorname_np(error));
}

}  // namespace

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  for (int i = 1; i < argc; ++i) take(argv[i]);
}
