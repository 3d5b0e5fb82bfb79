#include "store/log/lane.h"

#include "arch/ordering.h"
#include "os/clock.h"
#include "os/cpu.h"
#include "store/checksum.h"

namespace nv::store {

// The holder wakes nobody, which would take a second locked instruction.
void Lane::lock_contended() {
  for (int attempt = 1; is_locked_.load(std::memory_order_relaxed) || is_locked_.exchange(true); ++attempt)
    attempt % 256 == 0 ? os::sleep_for(20us) : arch::relax();
}

void Lane::open(Lsn begin, ByteRange memory, const Pmem& pmem, uint64_t generation) {
  begin_ = begin;
  next_.store(begin, std::memory_order_relaxed);
  end_.store(begin + memory.size(), std::memory_order_relaxed);
  memory_ = memory;
  generation_ = generation;
  pmem_ = pmem;
}

// The clock only promises not to go back. Once it has moved on, no thread can get this time any more.
uint64_t Lane::take_time(const Pmem& pmem) {
  const auto read_clock = [&] {
    timespec now;
    pmem.read_clock(CLOCK_MONOTONIC, &now);
    return static_cast<uint64_t>(now.tv_sec) * std::nano::den + now.tv_nsec;
  };
  const uint64_t time = read_clock();
  while (read_clock() == time) arch::relax();
  arch::finish_earlier_instructions();
  return time;
}

size_t Lane::append(std::byte* buffer, size_t changes_size, uint64_t time) {
  const size_t size = room_for(changes_size);
  const size_t padding = size - sizeof(Record) - changes_size;
  Record& record = *std::construct_at(reinterpret_cast<Record*>(buffer),
                                      Record{0, next(), Lsn{time}, static_cast<uint32_t>(changes_size), 0,
                                             RecordKind::kInLane, static_cast<uint8_t>(padding / 8)});
  std::fill_n(buffer + size - padding, padding, std::byte{0});
  record.checksum = record_checksum(record, {}, checksum(record.changes()), generation_);
  pmem_.copy(at(memory_.begin + (next() - begin_)), buffer, size, Pmem::kStreamNoDrain);
  next_.store(next() + size, std::memory_order_relaxed);
  return size;
}

}  // namespace nv::store
