// layouts NAME: one check each of how a root's layout is kept. A pair of types stands for one type in two
// builds.
#include <atomic>

#include "../support/check.h"
#include "shop.hpp"

namespace {

struct Item {
  long id;
  long price;
};
struct Renamed {
  long long number;
  std::atomic<long> cost;
};
struct Longer {
  long id;
  long flags;
  long price;
};
struct Retyped {
  long id;
  double price;
};
struct Versioned {
  static constexpr unsigned layout_version = 2;
  long id;
  long price;
};
struct WithConstructor {
  explicit WithConstructor(long number = 0) : id(number) {}
  long id;
  long price = 0;
};

template <int kFirst>
struct Texts {
  char first[kFirst];
  char second[64 - kFirst];
};

template <class T>
struct BehindArray {
  std::mutex lock;
  char name[5000];
  std::optional<nv::list<T>> items;
};

template <class T>
struct Tree {
  nv::vector<Tree> children;
  nv::deque<T> items;
};

template <class T>
struct Derived : Tree<T> {
  int more;
};

template <class Old, class New>
int error_after_change() {
  nv::destroy(nv::find<Old>("root"));
  const Old* old = &nv::find_or_construct<Old>("root");
  const int error = error_of([] { nv::find<New>("root"); });
  CHECK(nv::find<Old>("root") == old);
  nv::destroy(nv::find<Old>("root"));
  return error;
}

template <template <class> class Root>
void check_root() {
  CHECK((error_after_change<Root<Item>, Root<Longer>>() == EPROTO));
  CHECK((error_after_change<Root<Item>, Root<Retyped>>() == EPROTO));
  CHECK((error_after_change<Root<Item>, Root<Renamed>>() == 0));
}

template <class T>
using Nested = nv::vector<nv::list<nv::vector<T>>>;
template <class T>
using Values = nv::unordered_map<long, T>;
template <class T>
using Keys = nv::map<T, long>;
template <class T>
using Either = std::tuple<int, std::variant<long, std::array<nv::array<T>, 2>>>;
template <class T>
using Owned = nv::forward_list<nv::unordered_multimap<long, nv::unique_ptr<T>>>;

void changes_are_refused_at_any_depth() {
  check_root<nv::vector>();
  check_root<Nested>();
  check_root<Values>();
  check_root<Keys>();
  check_root<Either>();
  check_root<BehindArray>();
  check_root<Derived>();
  check_root<Owned>();
  CHECK((error_after_change<nv::multimap<long, Item>, nv::map<long, Item>>() == EPROTO));
  CHECK((error_after_change<nv::unordered_multiset<long>, nv::unordered_set<long>>() == EPROTO));
  CHECK((error_after_change<nv::vector<Item>, nv::vector<Versioned>>() == EPROTO));
  CHECK((error_after_change<nv::vector<Item>, nv::list<Item>>() == EPROTO));
  CHECK((error_after_change<nv::vector<Texts<16>>, nv::vector<Texts<24>>>() == EPROTO));
  CHECK((error_after_change<nv::vector<WithConstructor>, nv::vector<Longer>>() == EPROTO));
  CHECK((error_after_change<nv::vector<Item>, nv::vector<WithConstructor>>() == 0));
  CHECK((error_after_change<nv::vector<WithConstructor>, nv::vector<Item>>() == 0));
}

void a_layout_follows_its_object() {
  nv::find_or_construct<nv::vector<Item>>("items");
  nv::find_or_construct<nv::vector<Longer>>("migrated");
  CHECK(nvrename("migrated", "items") == 0);
  CHECK(error_of([] { nv::find<nv::vector<Item>>("items"); }) == EPROTO);
  nvbegin();
  nv::destroy(nv::find<nv::vector<Longer>>("items"));
  nvabort();
  CHECK(error_of([] { nv::find<nv::vector<Item>>("items"); }) == EPROTO);
  CHECK(nv::accept_layout<nv::vector<Item>>("items") == nv::find<nv::vector<Item>>("items"));
  CHECK(error_of([] { nv::find<nv::vector<Longer>>("items"); }) == EPROTO);
  void* const freed = nvlookup("items");
  nvfree(freed);
  CHECK(nvmalloc(sizeof(nv::vector<Longer>), "items") == freed && nv::find<nv::vector<Longer>>("items"));
  size_t cursor = 0;
  nvobject listed;
  CHECK(nvlist(&cursor, &listed) == 1);
  CHECK(nvlist(&cursor, &listed) == 0);
}

struct Undefined;
struct Branch {
  nv::unique_ptr<Branch> left;
  nv::unique_ptr<const Branch> right;
  nv::multiset<int> values;
};

// Stores keep this text, so every compiler and release must give it.
void descriptions_are_fixed() {
  CHECK(nv::detail::layout_of<Derived<BehindArray<Texts<16>>>>() ==
        "struct:112(struct:104(vector:24(enclosing:1) deque:80(struct:5072(class:40 array:1024(int:1) "
        "optional:32(list:24(struct:64(array:16(int:1) array:48(int:1))))))) int:4)");
  CHECK((nv::detail::layout_of<nv::map<nv::string, std::tuple<Versioned*, Versioned, WithConstructor>>>() ==
         "map:48(pair:72(basic_string:32(int:1) tuple:40(pointer?:8 struct:16v2(int:8 int:8) class?:16)))"));
  CHECK(nv::detail::layout_of<Branch>() ==
        "struct:64(unique_ptr:8(enclosing:1) unique_ptr:8(target:0) multiset:48(int:4))");
  CHECK(nv::detail::layout_of<nv::unique_ptr<Undefined>>() == "class?:8");
}

void write_roots() {
  nv::find_or_construct<nv::vector<Item>>("items").push_back({1, 100});
  nv::find_or_construct<Shop>("shop").shelf().add(7);
  nv::find_or_construct<Derived<BehindArray<Texts<16>>>>("deep");
}

void read_roots() {
  CHECK(nv::find<nv::vector<Item>>("items")->at(0).price == 100 &&
        nv::find<Derived<BehindArray<Texts<16>>>>("deep"));
  CHECK(nv::find<Shop>("shop")->shelf().last() == 7);
}

void read_changed_roots() {
  CHECK(error_of([] { nv::find<nv::vector<Retyped>>("items"); }) == EPROTO);
}

}  // namespace

int main(int argc, char** argv) {
  static const test_case cases[] = {CASE(changes_are_refused_at_any_depth),
                                    CASE(a_layout_follows_its_object),
                                    CASE(write_roots),
                                    CASE(read_roots),
                                    CASE(read_changed_roots),
                                    CASE(descriptions_are_fixed)};
  return run_case(argc > 1 ? argv[1] : nullptr, cases, COUNT(cases));
}
