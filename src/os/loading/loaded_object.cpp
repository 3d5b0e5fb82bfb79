#include "os/loading/loaded_object.h"

#include <atomic>

#include "os/state.h"

namespace nv::os {
namespace {

constexpr Elf64_Half kHiddenVersion = 0x8000;

// The symbols are sorted by bucket. `chain` has each one's hash, whose lowest bit is set for a bucket's last.
struct GnuHash {
  uint32_t bucket_count;
  uint32_t first_symbol;
  uint32_t filter_words;
  uint32_t filter_shift;

  const uint32_t* buckets() const {
    return at<const uint32_t>(address_of(this + 1) + filter_words * sizeof(uint64_t));
  }
  uint32_t chain(uint32_t symbol) const { return buckets()[bucket_count + symbol - first_symbol]; }
  bool is_last(uint32_t symbol) const { return (chain(symbol) & 1) != 0; }

  static uint32_t of(const char* name) {
    uint32_t hash = 5381;
    for (; *name != '\0'; ++name) hash = hash * 33 + static_cast<unsigned char>(*name);
    return hash;
  }
};

}  // namespace

bool is_same_text(const char* a, const char* b) {
  for (; *a == *b; ++a, ++b) {
    if (*a == '\0') return true;
  }
  return false;
}

uint64_t LoadedObject::value(long tag) const {
  for (const Elf64_Dyn* entry = map_.l_ld; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == tag) return entry->d_un.d_val;
  }
  return 0;
}

// The loader relocates some of these in place, unless the section is read-only.
Address LoadedObject::address(long tag) const {
  const uint64_t found = value(tag);
  return found != 0 && found < map_.l_addr ? found + map_.l_addr : found;
}

bool LoadedObject::is_c_library() const {
  return value(DT_SONAME) != 0 && is_same_text(string(value(DT_SONAME)), "libc.so.6");
}

std::span<Elf64_Sym> LoadedObject::symbols() const {
  auto* all = at<Elf64_Sym>(address(DT_SYMTAB));
  const auto* table = at<const GnuHash>(address(DT_GNU_HASH));
  if (table == nullptr) {
    const auto* old_table = at<const Elf64_Word>(address(DT_HASH));
    return {all, old_table != nullptr ? old_table[1] : 0};
  }
  uint32_t last = 0;
  for (const uint32_t first : std::span(table->buckets(), table->bucket_count)) last = std::max(last, first);
  if (last == 0) return {};
  while (!table->is_last(last)) ++last;
  return {all + table->first_symbol, all + last + 1};
}

const char* LoadedObject::version_of(const Elf64_Sym& symbol) const {
  const auto* versions = at<const Elf64_Half>(address(DT_VERSYM));
  if (versions == nullptr) return nullptr;
  const int index = versions[&symbol - at<const Elf64_Sym>(address(DT_SYMTAB))] & ~kHiddenVersion;
  for (Address next = index > VER_NDX_GLOBAL ? address(DT_VERDEF) : 0; next != 0;) {
    const auto& version = *at<const Elf64_Verdef>(next);
    if (version.vd_ndx == index) return string(at<const Elf64_Verdaux>(next + version.vd_aux)->vda_name);
    next = version.vd_next != 0 ? next + version.vd_next : 0;
  }
  return nullptr;
}

bool LoadedObject::is_default(const Elf64_Sym& symbol) const {
  const auto* versions = at<const Elf64_Half>(address(DT_VERSYM));
  return versions == nullptr ||
         (versions[&symbol - at<const Elf64_Sym>(address(DT_SYMTAB))] & kHiddenVersion) == 0;
}

Address LoadedObject::location_of(const Elf64_Sym& symbol) const {
  const Address location = map_.l_addr + symbol.st_value;
  return ELF64_ST_TYPE(symbol.st_info) == STT_GNU_IFUNC ? reinterpret_cast<Address (*)()>(location)()
                                                        : location;
}

bool LoadedObject::matches(const Elf64_Sym& symbol, const char* name, const char* version) const {
  if (symbol.st_shndx == SHN_UNDEF || !is_same_text(name_of(symbol), name)) return false;
  if (version == nullptr) return is_default(symbol);
  const char* own = version_of(symbol);
  return own == nullptr || is_same_text(own, version);
}

Elf64_Sym* LoadedObject::find(const char* name, const char* version) const {
  const auto* table = at<const GnuHash>(address(DT_GNU_HASH));
  if (table == nullptr) {
    for (Elf64_Sym& symbol : symbols()) {
      if (matches(symbol, name, version)) return &symbol;
    }
    return nullptr;
  }
  const uint32_t hash = GnuHash::of(name);
  for (uint32_t index = table->buckets()[hash % table->bucket_count]; index != 0; ++index) {
    if ((table->chain(index) | 1) == (hash | 1)) {
      Elf64_Sym& symbol = at<Elf64_Sym>(address(DT_SYMTAB))[index];
      if (matches(symbol, name, version)) return &symbol;
    }
    if (table->is_last(index)) break;
  }
  return nullptr;
}

Address LoadedObject::locate(const char* name) const {
  const Elf64_Sym* symbol = find(name);
  return symbol != nullptr ? location_of(*symbol) : 0;
}

// A library is linked at 0, with its header first.
std::span<const Elf64_Phdr> LoadedObject::segments() const {
  const auto& header = *at<const Elf64_Ehdr>(map_.l_addr);
  return {at<const Elf64_Phdr>(map_.l_addr + header.e_phoff), header.e_phnum};
}

// It is remembered, since the search reads the vDSO, which a process that is being resumed may have to move.
NV_SHARED_STATE(std::atomic<const link_map*>, c_library_map, /*fork=*/kKept, /*resume=*/kKept);

const link_map* find_c_library() {
  const link_map* object = c_library_map.load(std::memory_order_relaxed);
  if (object != nullptr) return object;
  object = _r_debug.r_map;
  while (object != nullptr && !LoadedObject(*object).is_c_library()) object = object->l_next;
  c_library_map.store(object, std::memory_order_relaxed);
  return object;
}

// Both were there from the start, so nothing that this walks over can be unloaded.
void* find_in_glibc(const char* name) {
  if (const Address found = LoadedObject(*find_c_library()).locate(name)) return at(found);
  const link_map* loader = _r_debug.r_map;
  while (loader != nullptr && loader->l_addr != _r_debug.r_ldbase) loader = loader->l_next;
  return loader != nullptr ? at(LoadedObject(*loader).locate(name)) : nullptr;
}

}  // namespace nv::os
