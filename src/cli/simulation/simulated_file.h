// One file on the simulated medium: what reads return, what is durable, and what lies between.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <random>
#include <vector>

#include "store/simulated_medium.h"

namespace nv::cli {

using Random = std::mt19937_64;

class SimulatedFile {
 public:
  // With `may_scramble`, a sector that was being changed can also come back as noise.
  explicit SimulatedFile(bool may_scramble) : may_scramble_(may_scramble) {}

  // Takes the file's contents as durable.
  void load(const std::filesystem::path& path);
  // Writes what reads return.
  void save(const std::filesystem::path& path) const;

  // The event must outlive this object and its copies.
  void apply(const store::Event& event);
  void cut_power(Random& random);

 private:
  using Bytes = std::array<std::byte, kPageSize>;
  // Copies of a file share their pages until they change them. A missing page holds zeros.
  using Pages = std::map<uint64_t, std::shared_ptr<Bytes>>;

  struct Write {
    uint64_t time;
    ByteRange range;         // Within its page.
    const std::byte* bytes;  // Null for a hole.
  };
  struct Fate;

  static Bytes& own(Pages& pages, uint64_t page);
  void write(ByteRange range, const std::byte* bytes);
  void zero(ByteRange range);
  void resize(uint64_t size);
  void sync();
  void fence();
  void settle_pages(Random& random);
  void settle_unit(Bytes& page, ByteRange unit, std::span<const Write> writes, const Fate& fate,
                   Random& random) const;

  bool may_scramble_;
  bool is_pmem_ = false;
  Pages cached_;
  Pages durable_;
  std::map<uint64_t, std::vector<Write>> dirty_;
  std::vector<ByteRange> flushed_;
  std::vector<uint64_t> sizes_{0};  // From the durable one to the present one.
  uint64_t time_ = 0;
  uint64_t synced_time_ = 0;
};

}  // namespace nv::cli
