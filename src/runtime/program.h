// What can be learnt about the program from the objects that are loaded.
#pragma once

#include <link.h>

#include <string_view>

namespace nv::runtime {

struct Program {
  bool is_linked;  // And not only preloaded.
  bool uses_api;
  bool uses_tbb;
  bool pins_memory;  // In a way that cannot be repeated once the memory has moved.
  bool has_other_allocator;
  bool has_sanitizer;  // Its runtime replaces threads, malloc and signals, as the process layer does.
};

// Ends the program, with the reason, if the library cannot work in it.
Program examine_program();

// Whether the library at that path is such a runtime.
bool is_openmp(std::string_view path);
bool is_tbb(std::string_view path);

bool is_linked_with_library(const link_map& object);
// Whether it calls anything by which it could be a wrapper for another program.
bool may_start_programs();

}  // namespace nv::runtime
