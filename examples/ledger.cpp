// A server that keeps accounts, and an auditor that reads them while it runs.
//
//   ledger <requests                        books each line "FROM TO AMOUNT", on several threads
//   NVTHREADS_READ_ONLY=1 ledger [AUDITS]   audits that many states of the books, as the server makes them
//   NVTHREADS_SNAPSHOT=NAME ledger          audits a snapshot
//
// The auditor uses the server's own types, lock and code. Neither ever waits for the other, and either may be
// killed at any moment.
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <nvthreads.hpp>

namespace {

struct Books {
  std::mutex lock;
  nv::map<nv::string, long> balances;  // They add up to 0. An empty account is closed.
  long debts = 0;                      // What the negative ones owe in all.
  long transfers = 0;
};

void add(Books& books, const char* name, long amount) {
  const auto account = books.balances.try_emplace(name).first;
  long& balance = account->second;
  books.debts += std::min(balance, 0L) - std::min(balance + amount, 0L);
  balance += amount;
  if (balance == 0) books.balances.erase(account);
}

void serve(Books& books) {
  char line[256];
  while (std::fgets(line, sizeof line, stdin) != nullptr) {
    char from[64];
    char to[64];
    int amount = 0;
    if (std::sscanf(line, "%63s %63s %9d", from, to, &amount) != 3) {
      std::fprintf(stderr, "ledger: not a transfer: %s", line);
      continue;
    }
    const nv::region transfer(books.lock);
    add(books, from, -amount);
    add(books, to, amount);
    ++books.transfers;
  }
}

void audit(Books& books) {
  const std::lock_guard locked(books.lock);
  long total = 0;
  long debts = 0;
  size_t accounts = 0;
  for (const auto& [name, balance] : books.balances) {
    total += balance;
    debts -= std::min(balance, 0L);
    ++accounts;
  }
  const bool is_right = total == 0 && debts == books.debts && accounts == books.balances.size();
  std::printf("%ld transfers, %zu accounts, debts of %ld (%s)\n", books.transfers, accounts, debts,
              is_right ? "right" : "WRONG");
  std::fflush(stdout);
  if (!is_right) std::exit(1);
}

void await_newer_state() {
  for (int moved = 0; moved == 0;) {
    usleep(10000);
    moved = nvrefresh();
    if (moved < 0) throw std::system_error(errno, std::generic_category(), "nvrefresh");
  }
}

}  // namespace

int main(int argc, char** argv) try {
  Books& books = nv::find_or_construct<Books>("books");
  audit(books);
  if (nvreadonly()) {
    for (long audits = argc > 1 ? std::atol(argv[1]) : 1; audits > 1; --audits) {
      await_newer_state();
      audit(books);
    }
    return 0;
  }
  std::thread clerks[3];
  for (std::thread& clerk : clerks) clerk = std::thread(serve, std::ref(books));
  for (std::thread& clerk : clerks) clerk.join();
  audit(books);
} catch (const std::exception& error) {
  std::fprintf(stderr, "ledger: %s\n", error.what());
  return 1;
}
