#include "os/loading/loader.h"

#include <dlfcn.h>

#include <cerrno>

#include "os/loading/loaded_object.h"

namespace nv::os {
namespace {

// It is thread-local, in the same block as errno.
void** find_message_slot() {
  const LoadedObject c_library(*find_c_library());
  const Elf64_Sym* number = c_library.find("errno");
  const Elf64_Sym* message = c_library.find("__libc_dlerror_result");
  if (number == nullptr || message == nullptr) return nullptr;
  return at<void*>(address_of(&errno) - number->st_value + message->st_value);
}

}  // namespace

ErrorsAside::ErrorsAside()
    : errno_(errno),
      message_slot_(find_message_slot()),
      message_(message_slot_ != nullptr ? std::exchange(*message_slot_, nullptr) : nullptr) {}

ErrorsAside::~ErrorsAside() {
  // The call after the one that returns a message frees it.
  while (dlerror() != nullptr) {
  }
  if (message_slot_ != nullptr) *message_slot_ = message_;
  errno = errno_;
}

void* load_library(const char* name) {
  const ErrorsAside aside;
  return dlopen(name, RTLD_NOW | RTLD_LOCAL);
}

void* find_symbol(void* library, const char* name) {
  const ErrorsAside aside;
  return dlsym(library, name);
}

std::optional<Module> module_containing(Address address) {
  struct Search {
    Address address;
    std::optional<Module> found;
  } search{address, std::nullopt};
  const auto visit = [](dl_phdr_info* object, size_t /*size*/, void* data) {
    auto& [wanted, found] = *static_cast<Search*>(data);
    const Module module{object->dlpi_name, object->dlpi_addr, {object->dlpi_phdr, object->dlpi_phnum}};
    for (const Elf64_Phdr& segment : module.segments) {
      const ByteRange range = ByteRange::sized(module.bias + segment.p_vaddr, segment.p_memsz);
      if (segment.p_type == PT_LOAD && range.contains(wanted)) found = module;
    }
    return found ? 1 : 0;
  };
  dl_iterate_phdr(visit, &search);
  return search.found;
}

}  // namespace nv::os
