// A later build, which only reads, of the program in layouts.cpp. It says what becomes of the roots.
#define CHANGED
#include <cstdio>

#include "shop.hpp"

// As a program that migrates keeps them.
namespace before {
struct Ware {
  long id;
  long price;
};
class Shelf {
  nv::vector<Ware> wares_;
};
class Shop {
  nv::map<int, Shelf> shelves_;
};
}  // namespace before

template <class T>
const char* outcome(const char* name) noexcept {
  return error_of([name] { nv::find<T>(name); }) == EPROTO ? "refused" : "found";
}

// Before main, when other initialisers have yet to run.
static const char* const kShop = outcome<Shop>("shop");

int main() {
  std::printf("%s %s %s\n", kShop, outcome<before::Shop>("shop"), outcome<nv::vector<before::Ware>>("items"));
}
