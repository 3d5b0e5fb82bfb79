#include "os/symbols.h"

#include <fcntl.h>
#include <link.h>

#include "os/file.h"

namespace nv::os {

bool describe_global(Address address, Text& text) {
  File file;
  Elf64_Ehdr header{};
  if (file.open("/proc/thread-self/exe", O_RDONLY) != 0 || file.read_padded(&header, sizeof header, 0) != 0)
    return false;
  const auto section = [&](size_t index) {
    Elf64_Shdr found{};
    file.read_padded(&found, sizeof found, header.e_shoff + index * sizeof found);
    return found;
  };
  address -= _r_debug.r_map->l_addr;
  for (size_t index = 0; index < header.e_shnum; ++index) {
    const Elf64_Shdr table = section(index);
    if (table.sh_type != SHT_SYMTAB && table.sh_type != SHT_DYNSYM) continue;
    Elf64_Sym symbols[128] = {};
    for (size_t done = 0; done < table.sh_size; done += sizeof symbols) {
      const size_t size = std::min(sizeof symbols, table.sh_size - done);
      file.read_padded(symbols, size, table.sh_offset + done);
      for (const Elf64_Sym& symbol : std::span(symbols, size / sizeof *symbols)) {
        const size_t offset = address - symbol.st_value;
        if (ELF64_ST_TYPE(symbol.st_info) != STT_OBJECT || offset >= symbol.st_size) continue;
        char name[256] = {};
        file.read_padded(name, sizeof name - 1, section(table.sh_link).sh_offset + symbol.st_name);
        offset == 0 ? text.add(&name[0]) : text.add(&name[0], " + ", offset);
        return true;
      }
    }
  }
  return false;
}

}  // namespace nv::os
