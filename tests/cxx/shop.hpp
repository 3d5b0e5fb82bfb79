// Classes whose members the checks cannot see. A program that defines CHANGED is a later build.
#pragma once

#include <nvthreads.hpp>

#include "../support/errors.hpp"

struct Ware {
  long id;
#ifdef CHANGED
  double price;
#else
  long price;
#endif
};

class Shelf {
 public:
  void add(long id) { wares_.push_back({id, 5}); }
  long last() const { return wares_.back().id; }

 private:
  nv::vector<Ware> wares_;
};

class Shop {
 public:
  Shelf& shelf() { return shelves_[0]; }

 private:
  nv::map<int, Shelf> shelves_;
};
