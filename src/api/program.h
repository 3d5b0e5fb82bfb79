// What can be learnt about the program from the objects that are loaded.
#pragma once

namespace nv::api {

struct Program {
  bool uses_api;
  bool uses_views;
  bool uses_spaces;
  bool is_checked;
  bool seals_views;
  bool uses_openmp;
  bool has_other_allocator;
};

// Ends the program, with the reason, if the library cannot work in it.
Program examine_program();

}  // namespace nv::api
