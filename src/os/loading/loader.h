// Calling the loader behind the program's back. All of this needs the calling thread's own TLS.
#pragma once

#include <link.h>

#include <optional>
#include <span>

#include "os/pinned.h"
#include "os/range.h"

namespace nv::os {

// Every dlopen and dlsym discards the message that dlerror holds for the program, and a failure leaves one.
// While one of these exists, that message and errno are set aside.
class ErrorsAside : Pinned {
 public:
  ErrorsAside();
  ~ErrorsAside();

 private:
  int errno_;
  void** message_slot_;
  void* message_;
};

// dlopen and dlsym, with the errors set aside.
void* load_library(const char* name);
void* find_symbol(void* library, const char* name);

struct Module {
  const char* path;  // Empty for the program.
  Address bias;
  std::span<const Elf64_Phdr> segments;
};

std::optional<Module> module_containing(Address address);

}  // namespace nv::os
