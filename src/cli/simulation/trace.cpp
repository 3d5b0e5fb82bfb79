#include "cli/simulation/trace.h"

#include <fstream>
#include <random>

namespace nv::cli {

using store::Event;

void start_trace(const std::filesystem::path& simulation, const store::Faults& faults) {
  create_directories(simulation);
  std::ofstream file(simulation / store::kTraceFile, std::ios::binary);
  if (!file.write(reinterpret_cast<const char*>(&faults), sizeof faults).flush())
    throw std::runtime_error("cannot write " + (simulation / store::kTraceFile).string());
}

Trace::Trace(const std::filesystem::path& simulation)
    : words_(file_size(simulation / store::kTraceFile) / sizeof(uint64_t)) {
  const std::span bytes = std::as_writable_bytes(std::span(words_));
  if (!std::ifstream(simulation / store::kTraceFile, std::ios::binary)
           .read(reinterpret_cast<char*>(bytes.data()), std::ssize(bytes)))
    throw std::runtime_error("cannot read " + (simulation / store::kTraceFile).string());
  for (size_t offset = sizeof(store::Faults); offset + sizeof(Event) <= bytes.size();
       offset += events_.back()->size_in_trace()) {
    const auto* event = reinterpret_cast<const Event*>(&bytes[offset]);
    if (event->mark != Event::kMark || event->file > store::kMappedFile ||
        event->size > 2 * store::kExtentsSize || event->size_in_trace() > bytes.size() - offset) {
      break;
    }
    if (event->file != store::FileId::kLog && event->file != store::FileId::kStatus)
      rare_.push_back(events_.size());
    events_.push_back(event);
  }
}

size_t Trace::offset_of(size_t index) const {
  if (index == 0) return sizeof(store::Faults);
  return address_of(events_[index - 1]) - address_of(words_.data()) + events_[index - 1]->size_in_trace();
}

size_t Trace::choose_cut(uint64_t seed) const {
  std::mt19937_64 random(seed);
  if (random() % 32 == 0) return size();
  return rare_.empty() || random() % 2 == 0 ? random() % (size() + 1)
                                            : rare_[random() % rare_.size()] + random() % 2;
}

}  // namespace nv::cli
