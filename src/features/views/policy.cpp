#include "features/views/sites.h"

#include <fcntl.h>
#include <link.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "os/files/line_reader.h"
#include "os/files/paths.h"
#include "os/futex.h"
#include "os/loading/loader.h"

namespace nv::views {
namespace {

constexpr std::string_view kHexDigits = "0123456789abcdef";

struct Site {
  uint64_t module;  // A hash of its name.
  uint64_t build;   // The start of its build id, or 0 if it has none.
  uint64_t offset;

  // A program may run under any name.
  bool is(const Site& other) const {
    return offset == other.offset && build == other.build && (build != 0 || module == other.module);
  }
};

struct PolicyFile {
  os::Text path;
  os::Lock lock;
  std::atomic<size_t> count;
  std::atomic<bool> has_warned_of_build;
  std::array<Site, 1 << 16> sites;
};
NV_SHARED_STATE(PolicyFile, policy_file, /*fork=*/os::kKept, /*resume=*/os::kKept);

std::span<const Site> all_shared() { return {policy_file.sites.data(), policy_file.count.load()}; }

uint64_t hash_of(std::string_view name) {
  uint64_t hash = 0;
  for (const char letter : name) hash = (hash ^ static_cast<unsigned char>(letter)) * 0x9e3779b97f4a7c15;
  return hash;
}

uint64_t build_id_of(const os::Module& object) {
  for (const Elf64_Phdr& segment : object.segments) {
    const ByteRange notes =
        ByteRange::sized(object.bias + segment.p_vaddr, segment.p_type == PT_NOTE ? segment.p_memsz : 0);
    for (Address next = notes.begin; next + sizeof(Elf64_Nhdr) < notes.end;) {
      const Elf64_Nhdr& note = *at<const Elf64_Nhdr>(next);
      const size_t alignment = std::max<size_t>(segment.p_align, 4);
      const Address contents = align_up(next + sizeof note + note.n_namesz, alignment);
      if (note.n_type == NT_GNU_BUILD_ID && note.n_descsz >= sizeof(uint64_t)) {
        uint64_t id = 0;
        std::memcpy(&id, at(contents), sizeof id);
        return __builtin_bswap64(id);
      }
      next = align_up(contents + note.n_descsz, alignment);
    }
  }
  return 0;
}

// Code that the program has generated counts as one site, since it has no lasting address.
Site locate(Address address, os::Text& module) {
  const std::optional<os::Module> object = os::module_containing(address);
  if (!object) return {hash_of(module.add("generated-code").view()), 0, 0};
  std::string_view path = object->path;
  if (path.empty()) path = at<const char>(getauxval(AT_EXECFN));
  for (const char letter : os::base_name_of(path))
    module.add(letter <= ' ' || letter == '#' ? "_" : std::string_view(&letter, 1));
  return {hash_of(module.view()), build_id_of(*object), address - object->bias};
}

bool is_listed(const Site& site) {
  return std::ranges::any_of(all_shared(), [&](const Site& each) { return each.is(site); });
}

void add(const Site& site) {
  if (policy_file.count == policy_file.sites.size())
    os::fatal(policy_file.path, " has more than ", policy_file.sites.size(), " sites");
  policy_file.sites[policy_file.count] = site;
  ++policy_file.count;
}

// Takes the number that follows the last `mark`, with the mark.
bool take_last_number(std::string_view& text, std::string_view mark, uint64_t& number) {
  const size_t place = text.rfind(mark);
  if (place == std::string_view::npos) return false;
  std::string_view digits = os::from(text, place + mark.size());
  text = os::before(text, place);
  if (digits.empty() || digits.size() > 16) return false;
  number = os::take_number(digits, 16);
  return digits.empty();
}

void parse_line(std::string_view line, size_t number) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
  std::string_view text = os::trimmed(os::take_until(line, '#'));
  if (text.empty()) return;
  Site site{};
  if (!take_last_number(text, "+0x", site.offset) || !take_last_number(text, "@", site.build) ||
      text.empty() || text.find_first_of(os::kSpace) != std::string_view::npos) {
    os::fatal(policy_file.path, ":", number, ": expected one site, as in server@0123456789abcdef+0x1a2b");
  }
  site.module = hash_of(text);
  add(site);
}

// An editor may have left the last line without its end.
long append_line(const os::Text& line) {
  os::File file;
  if (const long result = file.open(policy_file.path.c_str(), O_RDWR | O_CREAT | O_APPEND, 0666); result != 0)
    return result;
  char last = '\n';
  const long size = file.size();
  if (size > 0) file.read_at(&last, 1, size - 1);
  const os::Text text =
      os::Text::of(size == 0 ? "# The allocation sites that threads share, for NVTHREADS_VIEWS=auto.\n" : "",
                   last == '\n' ? "" : "\n", line, line.empty() ? "" : "\n");
  const long written = file.call(SYS_write, text.c_str(), text.view().size());
  return os::failed(written) ? written : static_cast<size_t>(written) == text.view().size() ? 0 : -ENOSPC;
}

}  // namespace

void read_policy(const os::Text& path, bool is_audit) {
  policy_file.path = path;
  if (path.empty() && !is_audit) return;
  if (path.empty()) {
    const os::Text directory = os::current_directory();
    policy_file.path.add(directory.empty() ? "." : directory.c_str(), "/", program_invocation_short_name,
                         ".nvpolicy");
  }
  long result = 0;
  if (os::File file; (result = file.open(policy_file.path.c_str(), O_RDONLY | O_NONBLOCK)) == 0) {
    char first = 0;
    result = file.read_at(&first, 1, 0);
  }
  // Each program that the audited one starts would leave an empty file.
  if (result == -ENOENT && path.empty()) return;
  if (result > 0) {
    os::LineReader reader(policy_file.path.c_str());
    // A carriage return ends a line too.
    for (size_t number = 1; auto line = reader.next(); ++number) {
      while (!line->empty()) parse_line(os::take_until(*line, '\r'), number);
    }
  }
  if (is_audit && (result == -ENOENT || result >= 0)) result = append_line({});
  if (os::failed(result)) os::fatal("cannot use the policy file ", policy_file.path, ": ", os::Errno{result});
}

bool is_shared_site(Address address) {
  if (policy_file.count == 0) return false;
  os::Text module;
  const Site site = locate(address, module);
  if (is_listed(site)) return true;
  const auto has_its_name = [&](const Site& each) { return each.module == site.module; };
  const auto has_its_build = [&](const Site& each) { return each.build == site.build; };
  if (std::ranges::any_of(all_shared(), has_its_name) && std::ranges::none_of(all_shared(), has_its_build) &&
      !policy_file.has_warned_of_build.exchange(true)) {
    os::warn(policy_file.path, " was written for another build of ", module,
             ", and shares nothing of this one");
  }
  return false;
}

bool share_site(Address address) {
  os::Text module;
  const Site site = locate(address, module);
  // Finding it takes a lock of the loader's.
  const os::Text name = name_of_site(address);
  const os::Locked locked(policy_file.lock);
  if (is_listed(site)) return false;
  add(site);
  if (const long result = append_line(name); result != 0)
    os::warn("cannot add ", name, " to ", policy_file.path, ": ", os::Errno{result});
  return true;
}

os::Text name_of_site(Address address) {
  os::Text name;
  const Site site = locate(address, name);
  name.add("@");
  for (int shift = 60; shift >= 0; shift -= 4)
    name.add(std::string_view(&kHexDigits[site.build >> shift & 15], 1));
  return name.add("+", os::Hex{site.offset});
}

}  // namespace nv::views
