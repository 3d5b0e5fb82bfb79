// Turning noted bytes and changed pages into records.
#pragma once

#include "commit/regions/region_log.h"
#include "commit/tracked/ledger.h"

namespace nv::commit {

// All of this needs the log's lock, from the first change that is added to the flush that follows.
class Records {
 public:
  // What follows is loose, or else the calling thread's region's.
  void begin(bool is_loose) { is_loose_ = is_loose; }

  // These read what the bytes hold now.
  void add_own_ledger();
  void add_foreign(const NotedBytes& bytes);
  void add_page(PageIndex index, const Page& page, uint64_t lines, const store::ByteMasks& masks);
  void add(const store::Change& change);

  bool empty() const { return changes_.empty(); }
  // Loose writes pass nothing to the key, and their region must be open.
  void flush(Key key, Then then);

  // This needs a lane's lock instead, and the room that room_in_lane() gives.
  void log_own_ledger_in(store::Lane& lane);
  static size_t room_in_lane() {
    return store::Lane::room_for(ledger.count * (sizeof(store::Change) + sizeof(uint64_t) + sizeof(Line)));
  }

  // Without the lock, for all that has been flushed: NVTHREADS_NVM_DELAY_NS.
  void wait_for_medium() {
    if (flushed_ != 0) emulate_latency(std::exchange(flushed_, 0));
  }
  void release_buffer() { changes_.release(); }

 private:
  void make_room();
  void add_line(const NotedBytes& bytes, const Line& words);

  os::Array<std::byte> changes_;
  store::Change* last_line_ = nullptr;  // The last change, if later lines of its page can join it.
  size_t flushed_ = 0;
  bool is_loose_ = false;
};
NV_EXTERN Records records;  // For each thread.

// Without the log's lock: before the thread's ledger goes into records.
void prepare_ledger();
// Logs the ledger without ending anything.
void publish_ledger();

}  // namespace nv::commit
