// An open file of the runtime's. Every operation returns 0, a count or a negated errno value.
#pragma once

#include <dirent.h>
#include <sys/uio.h>

#include <array>
#include <cstring>
#include <span>
#include <utility>

#include "os/files/descriptors.h"
#include "os/range.h"
#include "os/syscall.h"
#include "os/text.h"

namespace nv::os {

// Stands between files and the kernel, beneath all retrying.
class Tap {
 public:
  // A system call's number and arguments, of which the first is the descriptor.
  using Call = std::array<long, 7>;

  // `tag` is what the file was tapped with.
  virtual long call(uint8_t tag, Call call) = 0;
  // The bytes were stored through a mapping.
  virtual void stored(uint8_t tag, std::span<const std::byte> bytes, size_t offset) = 0;

 protected:
  ~Tap() = default;
};

// Visits the names in a directory that has just been opened. Returns 0 if it was read to its end.
template <class Directory, class Visit>
long for_each_entry(const Directory& directory, Visit visit) {
  alignas(dirent64) char buffer[1024] = {};
  for (;;) {
    const long size = directory.call(SYS_getdents64, &buffer[0], sizeof buffer);
    if (size <= 0) return size;
    for (long offset = 0; offset < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(buffer + offset);
      visit(&entry->d_name[0]);
      offset += entry->d_reclen;
    }
  }
}

class File {
 public:
  constexpr File() = default;
  File(File&& other) noexcept { *this = std::move(other); }
  File& operator=(File&& other) noexcept {
    std::swap(slot_, other.slot_);
    std::swap(tap_, other.tap_);
    std::swap(tag_, other.tag_);
    return *this;
  }
  ~File() { close(); }

  long open(const char* path, int flags, int mode = 0);
  long open_in(const File& directory, const char* name, int flags, int mode = 0);
  long create_in_memory(const char* name, size_t size);
  long duplicate(int descriptor);
  long duplicate(const File& other);
  // Makes its descriptor lead to what `target` has open, while other threads may be using it.
  long redirect_to(const File& target) const;
  void close();
  // Lets go of a descriptor that close_kept_descriptors() has closed.
  void forget() { slot_ = nullptr; }
  // Uses a descriptor that is not its own, until forget().
  void borrow(DescriptorSlot& slot) { slot_ = &slot; }
  bool is_open() const { return slot_ != nullptr; }
  // Keeps it at its number from now on.
  void fix() const {
    if (slot_ != nullptr) slot_->fixed = true;
  }
  // Where it lies now, without symbolic links. Empty if /proc cannot tell.
  Text real_path() const;

  // Any system call whose first argument is the descriptor.
  template <class... Arguments>
  long call(long number, Arguments... arguments) const {
    if (slot_ == nullptr) return -EBADF;
    const PinnedDescriptor pinned(*slot_);
    if (tap_ != nullptr) [[unlikely]] {
      return call_tap({number, pinned.number(), to_word(arguments)...});
    }
    return sys_retrying(number, pinned.number(), arguments...);
  }

  // `tap` may be null.
  void set_tap(Tap* tap, uint8_t tag) { tap_ = tap, tag_ = tag; }
  // Stores to the file, which is mapped whole at `mapping`.
  void store_at(Address mapping, std::span<const std::byte> bytes, size_t offset) const {
    std::memcpy(at(mapping + offset), bytes.data(), bytes.size());
    if (tap_ != nullptr) tap_->stored(tag_, bytes, offset);
  }

  // -1 if it is closed. The program's next dup2 may move it.
  int number() const { return slot_ != nullptr ? slot_->number.load() : -1; }

  // For a call that takes the descriptor in another place.
  template <class Use>
  void with_descriptor(Use use) const {
    if (slot_ != nullptr) use(PinnedDescriptor(*slot_).number());
  }

  // Returns the count, which is short only at the end of the file.
  long read_at(void* buffer, size_t size, size_t offset) const;
  // As read_at, with zeros for what lies past the end. Returns 0.
  long read_padded(void* buffer, size_t size, size_t offset) const;
  // Reads the range into zeroed memory, which it leaves untouched where the file has holes. Returns 0.
  long read_sparse(void* buffer, ByteRange range) const;
  long write_at(const void* buffer, size_t size, size_t offset) const;
  long write_at(std::span<const iovec> parts, size_t offset) const;
  long write_zeros(ByteRange range) const;
  long sync() const { return call(SYS_fdatasync); }
  long size() const;
  // The bytes of its blocks, or 0.
  uint64_t disk_usage() const;
  // What an ordinary user may still take of the file system.
  uint64_t free_space() const;
  // As statfs gives it, or 0.
  long file_system_type() const;
  // Whether fallocate may lengthen it while it is being written. An NFS client can take a late reply to an
  // earlier write for the newer size, and a store through a mapping then raises SIGBUS.
  bool may_grow_unwritten() const;
  long resize(size_t size) const { return call(SYS_ftruncate, size); }
  // Takes disk blocks for the range, so that writing it through a mapping cannot fail for want of space.
  long allocate(ByteRange range) const;
  // Makes the range read as zeros, and gives its blocks back where the file system can.
  long zero(ByteRange range) const;
  // The first part of the range that is not a hole, or an empty range.
  ByteRange next_data(ByteRange range) const;
  // The same, but up to the range's end. Finding a hole takes as long as the data are, even beyond the range.
  ByteRange from_next_data(ByteRange range) const;
  template <class Visit>
  long for_each_entry(Visit visit) const {
    return os::for_each_entry(*this, visit);
  }
  // Returns the address.
  long map(Address address, size_t size, int protection, int flags, size_t offset) const;

 private:
  long adopt(long descriptor);
  long call_tap(const Tap::Call& call) const;
  DescriptorSlot* slot_ = nullptr;
  Tap* tap_ = nullptr;
  uint8_t tag_ = 0;
};

}  // namespace nv::os
