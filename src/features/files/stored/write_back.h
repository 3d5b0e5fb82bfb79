// Bringing a file up to date from its copy in persistent memory: for a running program, at its exit, in
// recovery and for the command.
//
// The caller makes Stage::kWriting and the copy durable between examine() and write(), and changes neither
// until write() has returned. So write() can be interrupted at any point and run again. Afterwards it makes
// Stage::kDone durable, or in a running program commits Stage::kHeld with the new checksums.
//
// Holes are passed over, so the work follows the data and not the length of the file.
#pragma once

#include "features/files/stored/record.h"
#include "os/files/file.h"
#include "store/error.h"

namespace nv::files {

class Memory {
 public:
  // Of whole pages.
  virtual bool read(ByteRange range, void* copy, store::Error& error) const = 0;
  // The first address in the range at which it may hold other than zeros, or the range's end.
  virtual Address next_data(ByteRange range) const = 0;

 protected:
  ~Memory() = default;
};

enum class Verdict : uint8_t {
  kNothingToWrite,
  kMayWrite,
  kRefused,  // With an error.
};

class WriteBack {
 public:
  // `store` is where the store lies now, without symbolic links. `tap` may be null.
  WriteBack(const Memory& memory, Address object, const char* store, os::Tap* tap)
      : memory_(memory), object_(object), store_(store), tap_(tap) {}

  // Without this, the file is opened by its name. `file` may be null.
  void go_through(os::File* file) { given_ = file; }

  // Comes first.
  bool load(store::Error& error);
  const Record& record() const { return *reinterpret_cast<const Record*>(header_.begin()); }
  // The file's path, once examine() has found it.
  const os::Text& path() const { return path_; }

  // Finds the file, and makes sure that nobody else has changed it. It changes nothing.
  Verdict examine(store::Error& error);
  // Durable on return. If others may be changing the copy, pass `sums` to have them follow what is written.
  bool write(const os::Text& path, store::Error& error, uint64_t* sums = nullptr) const;
  // Writes the copy to a new file instead.
  bool extract(const os::Text& path, store::Error& error) const;
  // Gives the checksums that the file has after write(). `sums` has those from before.
  bool update_sums(uint64_t* sums, store::Error& error) const;

 private:
  struct Batch;

  size_t next_batch(ByteRange offsets, const os::File* file) const;
  template <class Visit>
  bool for_each_batch(const os::File* file, store::Error& error, Visit visit) const;
  // Returns the file that was given, or `own` once it is open, or null.
  os::File* open(const os::Text& path, os::File& own, store::Error& error) const;
  os::Text follow_store(std::string_view path) const;
  bool is_untouched(const os::Text& path, store::Error& error) const;
  bool write_pages(const os::File& file, const os::Text& path, bool is_new, uint64_t* sums,
                   store::Error& error) const;

  const Memory& memory_;
  Address object_;
  const char* store_;
  os::Tap* tap_;
  os::File* given_ = nullptr;
  os::ScopedArray<store::Page> header_{align_up(sizeof(Record), kPageSize) / kPageSize};
  os::Text path_;
};

// Makes the name durable. Returns 0 or an error.
long sync_directory_of(std::string_view path);

}  // namespace nv::files
