// nvthreads.hpp and nvabort(). The cases that crash check what they recover in a second run.
#include <algorithm>
#include <atomic>
#include <nvthreads.hpp>

#include "../support/check.h"
#include "../support/errors.hpp"

namespace {

constexpr long kWorkers = 3;

struct Tree {
  nv::string label;
  nv::vector<Tree> children;
};

struct Link {
  nv::string text;
  nv::unique_ptr<Link> next;
};

// All have the same few entries, each of them twice where they can.
struct Digest {
  nv::multimap<long, nv::string> ordered_pairs;
  nv::multiset<nv::string> ordered;
  nv::unordered_multimap<nv::string, long> hashed_pairs;
  nv::unordered_multiset<nv::string> hashed;
  nv::forward_list<nv::unique_ptr<const long>> numbers;
  nv::unique_ptr<Link> chain;
};

struct Ledger {
  static constexpr unsigned layout_version = 4;

  std::mutex lock;
  nv::vector<long> entries;
  nv::map<long, nv::string> texts;
  nv::unordered_map<nv::string, long> numbers;
  nv::deque<std::pair<long, std::optional<nv::string>>> recent;
  nv::string marks;
  Tree tree;
  nv::unique_ptr<Digest> digest = nv::make_unique<Digest>();
};

Ledger& ledger() { return nv::find_or_construct<Ledger>("ledger"); }

nv::string text_of(long number) {
  return nv::string(std::to_string(number)) + nv::string((number + 100) % 50, '.');
}

constexpr long kDigested = 10;

void add_to(nv::unique_ptr<Digest>& digest, long number) {
  if (number % kDigested == 0) digest = nv::make_unique<Digest>();
  for (int twice = 0; twice < 2; ++twice) {
    digest->ordered_pairs.emplace(number, text_of(number));
    digest->ordered.insert(text_of(number));
    digest->hashed_pairs.emplace(text_of(number), number);
    digest->hashed.insert(text_of(number));
  }
  digest->numbers.push_front(nv::make_unique<long>(number));
  digest->chain = nv::make_unique<Link>(text_of(number), std::move(digest->chain));
}

void audit(const Digest& digest, long last) {
  const Link* link = digest.chain.get();
  long number = last;
  for (const auto& kept : digest.numbers) {
    CHECK(*kept == number && link->text == text_of(number));
    const std::string_view text = link->text;
    CHECK(digest.ordered_pairs.count(number) == 2 && digest.ordered.count(text) == 2);
    CHECK(digest.hashed_pairs.count(text) == 2 && digest.hashed.count(text) == 2);
    link = link->next.get();
    --number;
  }
  CHECK(link == nullptr && last - number == last % kDigested + 1);
  CHECK(std::ssize(digest.hashed) == 2 * (last - number));
}

// One entry in seven is thrown out half way.
void enter(Ledger& ledger, bool throws) {
  const nv::region update(ledger.lock);
  const long number = static_cast<long>(ledger.entries.size());
  ledger.entries.push_back(number);
  ledger.texts[number] = text_of(number);
  ledger.numbers.erase(text_of(number - 100));
  add_to(ledger.digest, number);
  if (throws) throw std::runtime_error("half way");
  ledger.texts.erase(number - 100);
  ledger.numbers[text_of(number)] = number;
  ledger.recent.emplace_back(number, text_of(number));
  if (ledger.recent.size() > 100) ledger.recent.pop_front();
  ledger.marks += 'x';
}

void audit(const Ledger& ledger) {
  const size_t count = ledger.entries.size();
  const size_t kept = std::min<size_t>(count, 100);
  CHECK(ledger.marks == nv::string(count, 'x') && ledger.texts.size() == kept &&
        ledger.numbers.size() == kept && ledger.recent.size() == kept);
  for (size_t i = 0; i < count; ++i) CHECK(ledger.entries[i] == static_cast<long>(i));
  for (const auto& [number, text] : ledger.recent)
    CHECK(ledger.texts.at(number) == *text && ledger.numbers.at(*text) == number);
  audit(*ledger.digest, static_cast<long>(count) - 1);
}

void audit_only() { audit(ledger()); }

void keep_entering(bool with_exceptions) {
  audit(ledger());
  std::vector<std::thread> workers;
  workers.reserve(kWorkers);
  for (long i = 0; i < kWorkers; ++i) {
    workers.emplace_back([=] {
      for (long round = 1;; ++round) {
        try {
          enter(ledger(), with_exceptions && round % 7 == 0);
        } catch (const std::runtime_error&) {
          CHECK(with_exceptions);
        }
        if (round == 300) puts("working"), fflush(stdout);
      }
    });
  }
  workers[0].join();
}

void racing_threads_get_one_object() {
  for (int round = 0; round < 50; ++round) {
    const std::string name = "race " + std::to_string(round);
    std::atomic<nv::string*> found[2] = {};
    const auto race = [&](int who) {
      found[who] = &nv::find_or_construct<nv::string>(name, 1000, 'r');
      CHECK(*found[who] == nv::string(1000, 'r'));
    };
    std::thread other(race, 1);
    race(0);
    other.join();
    CHECK(found[0] == found[1]);
  }
}

void mismatches_and_failed_constructors_throw() {
  struct Fragile {
    nv::string text = nv::string(100, 'f');
    Fragile() { throw std::system_error(EDOM, std::generic_category()); }
  };
  CHECK(nvmalloc_versioned(sizeof(Ledger), "ledger", 3) && nv::find_or_construct<long>("long", 5) == 5 &&
        !nv::find<long>("none"));
  CHECK(error_of(ledger) == EPROTO && error_of([] { nv::find<char>("long"); }) == EEXIST);
  CHECK(error_of([] { nv::find_or_construct<Fragile>("fragile"); }) == EDOM && !nvlookup("fragile"));
  CHECK(error_of([] { nv::find_or_construct<long>(""); }) == EINVAL);
}

void aborts_nest() {
  auto& words = nv::find_or_construct<std::array<long, 3>>("words");
  if (nvcrashed())
    return CHECK(words[0] == 1 && words[1] == 2 && words[2] == 0 && nvlookup("kept") && !nvlookup("made"));
  void* kept = nvmalloc(MIB, "kept");
  fill_pattern(kept, MIB, 1);
  std::mutex inner;
  words[0] = 1;
  nvbegin();
  words[1] = 2;
  nvbegin();
  inner.lock(), words[1] = words[2] = 3, inner.unlock();
  nvfree(kept);
  fill_pattern(nvmalloc(MIB, "made"), MIB, 2);
  CHECK(nvmalloc(8, "kept"));
  nvabort();
  CHECK(words[1] == 2 && nvlookup("kept") == kept && has_pattern(kept, MIB, 1) && !nvlookup("made"));
  nvend();
  CHECK(nvsync() == 0);
  crash();
}

// Neither what was allocated nor what came and went may pile up.
void aborted_memory_is_used_again() {
  uintptr_t highest = 0;
  for (int i = 0; i < 2000; ++i) {
    nvbegin();
    for (int j = 0; j < 10; ++j) nvfree(nvmalloc(MIB / 8, nullptr));
    highest = std::max({highest, reinterpret_cast<uintptr_t>(nvmalloc(MIB / 8, nullptr)),
                        reinterpret_cast<uintptr_t>(nvmalloc(9000, "name"))});
    nvabort();
  }
  CHECK(highest < 0x300040000000 + 4 * MIB);
}

void an_array_checks_its_bounds() {
  if (nvlookup("items") != nullptr) puts("found");
  auto& items = nv::find_or_construct<nv::array<long>>("items", std::size_t{3}, 7L);
  bool has_thrown = false;
  try {
    const nv::region update;
    for (std::size_t index = 0; index <= items.size(); ++index) items[index] = 0;
  } catch (const std::out_of_range&) {
    has_thrown = true;
  }
  CHECK(has_thrown && std::count(items.begin(), items.end(), 7) == 3 && std::as_const(items)[2] == 7);
}

// Ends the program, in both runs at its last line.
void abort_after(void (*show)(long&)) {
  long& word = nv::find_or_construct<long>("word", 1);
  CHECK(word == 1 && nvsync() == 0);
  nvbegin();
  word = 2;
  show(word);
  nvabort();
  puts("undone");
}

void seen_by_a_new_thread() {
  abort_after([](long& word) { std::thread([&] { CHECK(word == 2); }).join(); });
}

void seen_through_a_lock() {
  static std::mutex lock;
  static std::atomic<int> stage;
  std::thread([] {
    while (stage == 0) std::this_thread::yield();
    lock.lock(), lock.unlock();
    stage = 2;
  }).detach();
  abort_after([](long&) {
    lock.lock(), lock.unlock();
    for (stage = 1; stage != 2;) std::this_thread::yield();
  });
}

}  // namespace

int main(int argc, char** argv) {
  static const test_case cases[] = {{"enter", [] { keep_entering(false); }},
                                    {"enter_and_throw", [] { keep_entering(true); }},
                                    {"unseen", [] { abort_after([](long&) {}); }},
                                    CASE(audit_only),
                                    CASE(racing_threads_get_one_object),
                                    CASE(mismatches_and_failed_constructors_throw),
                                    CASE(aborts_nest),
                                    CASE(an_array_checks_its_bounds),
                                    CASE(aborted_memory_is_used_again),
                                    CASE(seen_by_a_new_thread),
                                    CASE(seen_through_a_lock)};
  return run_case(argc > 1 ? argv[1] : nullptr, cases, COUNT(cases));
}
