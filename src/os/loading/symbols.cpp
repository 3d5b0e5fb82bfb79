#include "os/loading/symbols.h"

#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include <span>

#include "os/files/file.h"

namespace nv::os {
namespace {

// Empty unless the file has all of them.
template <class T>
std::span<const T> part_of(ByteRange file, size_t offset, size_t size) {
  if (offset > file.size() || size > file.size() - offset) return {};
  return {at<const T>(file.begin + offset), size / sizeof(T)};
}

ByteRange find_in_file(ByteRange file, std::string_view name) {
  const auto& header = *at<const Elf64_Ehdr>(file.begin);
  const auto sections = part_of<Elf64_Shdr>(file, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
  const auto table = std::ranges::find(sections, Elf64_Word{SHT_SYMTAB}, &Elf64_Shdr::sh_type);
  if (table == sections.end() || table->sh_link >= sections.size()) return {};
  const auto names =
      part_of<char>(file, sections[table->sh_link].sh_offset, sections[table->sh_link].sh_size);
  for (const Elf64_Sym& symbol : part_of<Elf64_Sym>(file, table->sh_offset, table->sh_size)) {
    if (ELF64_ST_TYPE(symbol.st_info) == STT_OBJECT && symbol.st_shndx != SHN_UNDEF &&
        symbol.st_name + name.size() < names.size() && names[symbol.st_name + name.size()] == '\0' &&
        std::string_view(&names[symbol.st_name], name.size()) == name)
      return ByteRange::sized(symbol.st_value, symbol.st_size);
  }
  return {};
}

}  // namespace

ByteRange find_variable(const link_map& object, std::string_view name) {
  // A program that was started through the loader is not /proc/self/exe.
  const bool is_program = object.l_name[0] == '\0';
  const char* path = !is_program               ? object.l_name
                     : getauxval(AT_BASE) != 0 ? "/proc/self/exe"
                                               : program_invocation_name;
  File file;
  const long size = file.open(path, O_RDONLY) == 0 ? file.size() : 0;
  const long mapping =
      size >= static_cast<long>(sizeof(Elf64_Ehdr)) ? file.map(0, size, PROT_READ, MAP_PRIVATE, 0) : -ENOEXEC;
  if (failed(mapping)) return {};
  const ByteRange found = find_in_file(ByteRange::sized(mapping, size), name);
  sys(SYS_munmap, mapping, size);
  return found.empty() ? ByteRange{} : ByteRange::sized(object.l_addr + found.begin, found.size());
}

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
