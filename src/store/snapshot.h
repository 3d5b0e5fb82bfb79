// Reading a store as recovery would leave it, without changing it or taking its lock.
#pragma once

#include <optional>

#include "store/replay.h"

namespace nv::store {

class Snapshot {
 public:
  bool open(const char* path, Error& error);

  // Beside a writer the image keeps changing, so pages may come from slightly different moments.
  bool in_use() const { return in_use_; }
  bool crashed() const { return !in_use_ && directory_.superblock().running != 0; }
  size_t log_size() const { return log_size_; }
  const AreaSizes& area_sizes() const { return area_sizes_; }

  bool read(PageIndex index, Page& page, Error& error) const;

 private:
  bool read_log(Error& error);

  Directory directory_;
  Image image_;
  std::optional<LogReader> reader_;
  Records records_;
  std::optional<Replay> replay_;
  bool in_use_ = false;
  size_t log_size_ = 0;
  AreaSizes area_sizes_{};
};

}  // namespace nv::store
