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

// A program that was started through the loader is not what /proc names.
const char* path_of(const link_map& object) {
  if (object.l_name[0] != '\0') return object.l_name;
  return getauxval(AT_BASE) != 0 ? "/proc/thread-self/exe" : program_invocation_name;
}

// Maps nothing, since the addresses of a running program are all spoken for. What cannot be read is zeros.
class ObjectFile {
 public:
  explicit ObjectFile(const link_map& object) {
    if (file_.open(path_of(object), O_RDONLY) == 0) header_ = read<Elf64_Ehdr>(0, 0);
  }

  // Addresses are as the file has them.
  bool loads(Address address) const {
    for (size_t index = 0; index < header_.e_phnum; ++index) {
      const auto segment = read<Elf64_Phdr>(header_.e_phoff, index);
      if (segment.p_type == PT_LOAD && address - segment.p_vaddr < segment.p_memsz) return true;
    }
    return false;
  }

  // Appends the name of the symbol of that type which holds the address, and returns the offset in it.
  std::optional<size_t> name_symbol(Address address, int type, Text& text) const {
    for (size_t index = 0; index < header_.e_shnum; ++index) {
      const auto table = read<Elf64_Shdr>(header_.e_shoff, index);
      if (table.sh_type != SHT_SYMTAB && table.sh_type != SHT_DYNSYM) continue;
      Elf64_Sym symbols[128] = {};
      for (size_t done = 0; done < table.sh_size; done += sizeof symbols) {
        const size_t size = std::min(sizeof symbols, table.sh_size - done);
        file_.read_padded(symbols, size, table.sh_offset + done);
        for (const Elf64_Sym& symbol : std::span(symbols, size / sizeof *symbols)) {
          const size_t offset = address - symbol.st_value;
          if (ELF64_ST_TYPE(symbol.st_info) != type || offset >= symbol.st_size) continue;
          char name[256] = {};
          const size_t names = read<Elf64_Shdr>(header_.e_shoff, table.sh_link).sh_offset;
          file_.read_padded(name, sizeof name - 1, names + symbol.st_name);
          text.add(&name[0]);
          return offset;
        }
      }
    }
    return std::nullopt;
  }

 private:
  template <class Entry>
  Entry read(size_t table, size_t index) const {
    Entry entry{};
    file_.read_padded(&entry, sizeof entry, table + index * sizeof entry);
    return entry;
  }

  File file_;
  Elf64_Ehdr header_{};
};

}  // namespace

ByteRange find_variable(const link_map& object, std::string_view name) {
  File file;
  const long size = file.open(path_of(object), O_RDONLY) == 0 ? file.size() : 0;
  const long mapping =
      size >= static_cast<long>(sizeof(Elf64_Ehdr)) ? file.map(0, size, PROT_READ, MAP_PRIVATE, 0) : -ENOEXEC;
  if (failed(mapping)) return {};
  const ByteRange found = find_in_file(ByteRange::sized(mapping, size), name);
  sys(SYS_munmap, mapping, size);
  return found.empty() ? ByteRange{} : ByteRange::sized(object.l_addr + found.begin, found.size());
}

bool describe_global(Address address, Text& text) {
  const link_map& program = *_r_debug.r_map;
  const std::optional<size_t> offset =
      ObjectFile(program).name_symbol(address - program.l_addr, STT_OBJECT, text);
  if (offset.value_or(0) != 0) text.add(" + ", *offset);
  return offset.has_value();
}

CodePlace locate_code(Address address) {
  const link_map* nearest = _r_debug.r_map;
  for (const link_map* object = nearest->l_next; object != nullptr; object = object->l_next) {
    if (address - object->l_addr < address - nearest->l_addr) nearest = object;
  }
  CodePlace place{.address = address};
  const ObjectFile file(*nearest);
  if (!file.loads(address - nearest->l_addr)) return place;
  place.object = nearest->l_name[0] != '\0' ? nearest->l_name : program_invocation_name;
  place.address -= nearest->l_addr;
  place.offset = file.name_symbol(place.address, STT_FUNC, place.function);
  return place;
}

}  // namespace nv::os
