#include "resume/power_cuts/recorder/tracee.h"

#include <sys/uio.h>

#include <climits>
#include <fstream>

namespace nvtest {

namespace fs = std::filesystem;

std::optional<Watched> Watched::at(const fs::path& root, const std::string& path, bool follows) {
  Watched file;
  file.handle_ = std::make_shared<Descriptor>(open(path.c_str(), O_PATH | (follows ? 0 : O_NOFOLLOW)));
  if (file.handle_->get() < 0) return {};
  const fs::path whole = fs::read_symlink(file.own_path());
  if (!(whole.native() + "/").starts_with(root.native() + "/")) return {};
  file.path_ = whole.lexically_relative(root);
  return file;
}

std::string Watched::own_path() const { return "/proc/self/fd/" + std::to_string(handle_->get()); }

struct stat Watched::status() const {
  struct stat status {};
  or_throw(fstat(handle_->get(), &status), path_);
  return status;
}

std::optional<std::string> Watched::read(uint64_t offset, size_t size) const {
  const int opened = open(own_path().c_str(), O_RDONLY | O_NONBLOCK);
  if (opened < 0 && errno == EWOULDBLOCK) return {};
  const Descriptor file(or_throw(opened, path_));
  std::string bytes(size, '\0');
  if (or_throw(pread(file.get(), bytes.data(), size, static_cast<off_t>(offset)), path_) != std::ssize(bytes))
    throw std::runtime_error("a write to " + path_.string() + " went elsewhere than expected");
  return bytes;
}

Operation Watched::operation(Operation::Kind kind) const {
  const struct stat now = status();
  Operation operation;
  operation.kind = kind;
  operation.path = path_;
  operation.inode = now.st_ino;
  operation.mode = now.st_mode;
  operation.modified = now.st_mtim;
  return operation;
}

Tracee::Tracee(pid_t id, const user_regs_struct& registers)
    : id_(id), call_(static_cast<long>(registers.orig_rax)) {
  std::ranges::copy(
      std::array{registers.rdi, registers.rsi, registers.rdx, registers.r10, registers.r8, registers.r9},
      arguments_.begin());
}

std::string Tracee::descriptor_path(long descriptor) const {
  const auto number = static_cast<int>(descriptor);
  return "/proc/" + std::to_string(id_) + (number == AT_FDCWD ? "/cwd" : "/fd/" + std::to_string(number));
}

std::string Tracee::path(long directory, long address) const {
  std::string text = read_text(address);
  while (text.size() > 1 && text.ends_with('/')) text.pop_back();
  for (const std::string_view self : {"/proc/self/", "/proc/thread-self/"}) {
    if (text.starts_with(self)) return "/proc/" + std::to_string(id_) + "/" + text.substr(self.size());
  }
  if (text.starts_with('/')) return text;
  return descriptor_path(directory) + (text.empty() ? "" : "/") + text;
}

Tracee::Position Tracee::position(long descriptor) const {
  std::ifstream facts("/proc/" + std::to_string(id_) + "/fdinfo/" +
                      std::to_string(static_cast<int>(descriptor)));
  Position position{};
  std::string label;
  facts >> label >> position.offset >> label >> std::oct >> position.flags;
  return position;
}

long Tracee::read_word(long address) const {
  long word = 0;
  const iovec here{&word, sizeof word};
  const iovec there{reinterpret_cast<void*>(address), sizeof word};
  process_vm_readv(id_, &here, 1, &there, 1, 0);
  return word;
}

std::string Tracee::read_bytes(long address, size_t size) const {
  std::string bytes(size, '\0');
  const iovec here{bytes.data(), size};
  const iovec there{reinterpret_cast<void*>(address), size};
  or_throw(process_vm_readv(id_, &here, 1, &there, 1, 0), "read the tracee's memory");
  return bytes;
}

// The read stops at the first page that is not mapped.
std::string Tracee::read_text(long address) const {
  char text[PATH_MAX + 1] = {};
  const iovec here{&text[0], PATH_MAX};
  const iovec there{reinterpret_cast<void*>(address), PATH_MAX};
  process_vm_readv(id_, &here, 1, &there, 1, 0);
  return &text[0];
}

}  // namespace nvtest
