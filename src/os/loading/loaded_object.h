// The program or one of its libraries, as the loader has mapped it.
//
// Unlike dlsym, this takes no lock, allocates nothing and leaves dlerror alone. It calls no other library, so
// it works even while the loader is relocating.
#pragma once

#include <link.h>

#include <span>

#include "os/range.h"

namespace nv::os {

class LoadedObject {
 public:
  explicit LoadedObject(const link_map& map) : map_(map) {}

  // Of an entry of the dynamic section, or 0 without one.
  uint64_t value(long tag) const;
  Address address(long tag) const;
  const char* string(size_t offset) const { return at<const char>(address(DT_STRTAB)) + offset; }
  bool is_c_library() const;

  // The symbols that it defines, and perhaps some that it only uses.
  std::span<Elf64_Sym> symbols() const;
  const char* name_of(const Elf64_Sym& symbol) const { return string(symbol.st_name); }
  // Null if it has none.
  const char* version_of(const Elf64_Sym& symbol) const;
  // Whether it is the one that a program linked today would get.
  bool is_default(const Elf64_Sym& symbol) const;
  Address location_of(const Elf64_Sym& symbol) const;

  // Null unless it defines the name. A definition without a version serves for any. Without `version`, this
  // finds the default one.
  Elf64_Sym* find(const char* name, const char* version = nullptr) const;
  // The same, as an address or 0.
  Address locate(const char* name) const;

  // Only for a library.
  std::span<const Elf64_Phdr> segments() const;
  Address bias() const { return map_.l_addr; }

 private:
  bool matches(const Elf64_Sym& symbol, const char* name, const char* version) const;

  const link_map& map_;
};

bool is_same_text(const char* a, const char* b);

// Null while the loader has yet to copy its list of objects into a program that uses that itself.
const link_map* find_c_library();

// The default version of one of the C library's or the loader's symbols, or null if this glibc lacks it.
void* find_in_glibc(const char* name);

}  // namespace nv::os
