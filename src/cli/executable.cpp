#include "cli/executable.h"

#include <elf.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <sstream>

#include "arch/native.h"

namespace nv::cli {
namespace {

template <class T>
bool read_at(std::ifstream& file, uint64_t offset, T& value) {
  file.clear();
  return static_cast<bool>(
      file.seekg(static_cast<std::streamoff>(offset)).read(reinterpret_cast<char*>(&value), sizeof value));
}

bool gains_privileges(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return false;
  return ((status.st_mode & S_ISUID) != 0 && status.st_uid != getuid()) ||
         ((status.st_mode & S_ISGID) != 0 && status.st_gid != getgid()) ||
         (getuid() != 0 && getxattr(path.c_str(), "security.capability", nullptr, 0) > 0);
}

bool has_go_section(std::ifstream& file, const Elf64_Ehdr& header) {
  Elf64_Shdr names{};
  if (!read_at(file, header.e_shoff + header.e_shstrndx * sizeof names, names)) return false;
  for (size_t index = 0; index < header.e_shnum; ++index) {
    Elf64_Shdr section{};
    char name[sizeof ".go.buildinfo"] = {};
    if (read_at(file, header.e_shoff + index * sizeof section, section) &&
        read_at(file, names.sh_offset + section.sh_name, name) &&
        std::memcmp(name, ".go.buildinfo", sizeof name) == 0) {
      return true;
    }
  }
  return false;
}

std::optional<std::string> interpreter_of(std::ifstream& file, const Elf64_Ehdr& header) {
  for (size_t index = 0; index < header.e_phnum; ++index) {
    Elf64_Phdr segment{};
    if (!read_at(file, header.e_phoff + index * sizeof segment, segment) || segment.p_type != PT_INTERP)
      continue;
    std::string path;
    std::getline(file.seekg(static_cast<std::streamoff>(segment.p_offset)), path, '\0');
    return path;
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> find_executable(const std::string& name) {
  if (name.find('/') != std::string::npos) return name;
  const char* path = std::getenv("PATH");
  std::istringstream directories(path != nullptr ? path : "/bin:/usr/bin");
  for (std::string directory; std::getline(directories, directory, ':');) {
    const std::string candidate = (directory.empty() ? "." : directory) + "/" + name;
    struct stat status {};
    if (stat(candidate.c_str(), &status) == 0 && S_ISREG(status.st_mode) &&
        access(candidate.c_str(), X_OK) == 0) {
      return candidate;
    }
  }
  return std::nullopt;
}

std::optional<std::string> loader_of(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  Elf64_Ehdr header{};
  if (!read_at(file, 0, header) || std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) return std::nullopt;
  return interpreter_of(file, header);
}

std::optional<std::string> obstacle_in(const std::string& path) {
  if (gains_privileges(path))
    return "it is setuid, setgid or has capabilities, so the loader ignores LD_PRELOAD";
  std::ifstream file(path, std::ios::binary);
  Elf64_Ehdr header{};
  if (!read_at(file, 0, header) || std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) return std::nullopt;
  if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != arch::kElfMachine)
    return std::string("it is not an ").append(arch::kName).append(" program");
  if (has_go_section(file, header)) return "it is a Go program, whose threads and locks are not pthreads";
  const std::optional<std::string> interpreter = interpreter_of(file, header);
  if (!interpreter) return "it is statically linked, so no library can be preloaded";
  if (interpreter->find("musl") != std::string::npos) return "it uses musl, and the library needs glibc";
  return std::nullopt;
}

}  // namespace nv::cli
