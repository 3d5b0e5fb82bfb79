// An open file of the runtime's. Every operation returns 0, a count or a negated errno value.
#pragma once

#include <dirent.h>

#include <utility>

#include "os/descriptors.h"
#include "os/range.h"
#include "os/syscall.h"

namespace nv::os {

class File {
 public:
  constexpr File() = default;
  File(File&& other) noexcept : slot_(std::exchange(other.slot_, nullptr)) {}
  File& operator=(File&& other) noexcept {
    std::swap(slot_, other.slot_);
    return *this;
  }
  ~File() { close(); }

  long open(const char* path, int flags, int mode = 0);
  long open_in(const File& directory, const char* name, int flags, int mode = 0);
  long create_in_memory(const char* name, size_t size);
  long duplicate(int descriptor);
  void close();
  // Lets go of a descriptor that close_kept_descriptors() has closed.
  void forget() { slot_ = nullptr; }
  bool is_open() const { return slot_ != nullptr; }

  // Any system call whose first argument is the descriptor.
  template <class... Arguments>
  long call(long number, Arguments... arguments) const {
    if (slot_ == nullptr) return -EBADF;
    const PinnedDescriptor pinned(*slot_);
    return sys_retrying(number, pinned.number(), arguments...);
  }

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
  long sync() const { return call(SYS_fdatasync); }
  long size() const;
  long resize(size_t size) const { return call(SYS_ftruncate, size); }
  // Takes disk blocks for the range, so that writing it through a mapping cannot fail for want of space.
  long allocate(ByteRange range) const;
  // Makes the range read as zeros, and gives its blocks back where the file system can.
  long zero(ByteRange range) const;
  // The first part of the range that is not a hole, or an empty range.
  ByteRange next_data(ByteRange range) const;
  // Of a directory that has just been opened. Returns 0 if it was read to its end.
  template <class Visit>
  long for_each_entry(Visit visit) const {
    alignas(dirent64) char buffer[1024] = {};
    for (;;) {
      const long size = call(SYS_getdents64, &buffer[0], sizeof buffer);
      if (size <= 0) return size;
      for (long offset = 0; offset < size;) {
        const auto* entry = reinterpret_cast<const dirent64*>(buffer + offset);
        visit(&entry->d_name[0]);
        offset += entry->d_reclen;
      }
    }
  }
  // Returns the address.
  long map(Address address, size_t size, int protection, int flags, size_t offset) const;

 private:
  long adopt(long descriptor);
  long write_zeros(ByteRange range) const;

  DescriptorSlot* slot_ = nullptr;
};

// Holds a global that must never be destroyed, since other threads use it while exit handlers run.
template <class T>
union Immortal {
  constexpr Immortal() : value() {}
  ~Immortal() {}  // NOLINT(modernize-use-equals-default): the default would be deleted
  T* operator->() { return &value; }
  T& operator*() { return value; }
  T value;
};

}  // namespace nv::os
