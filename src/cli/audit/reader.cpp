#include "cli/audit/reader.h"

#include <memory>

namespace nv::cli {

bool read_consistently(const std::string& path, store::Error& error,
                       const std::function<bool(const store::Snapshot&)>& work, store::Salvager* salvager) {
  constexpr int kAttempts = 20;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    const auto snapshot = std::make_unique<store::Snapshot>();
    const bool done = snapshot->open(path.c_str(), error, salvager) && work(*snapshot);
    if (snapshot->is_current()) return done;
  }
  return error.set(EBUSY, "the store ", path, " changes faster than it can be read");
}

bool Run::read(const store::Snapshot& snapshot, ByteRange range, store::Error& error) {
  const size_t count = range.size() / kPageSize;
  pages.resize(count);
  return snapshot.read(store::page_of(range.begin), pages, std::span(sums).first(count),
                       std::span(intact).first(count), error);
}

bool for_each_data(const store::Snapshot& snapshot, ByteRange range,
                   const std::function<bool(ByteRange)>& visit) {
  while (!range.empty() && (range.begin = snapshot.next_data(range)) < range.end) {
    const ByteRange run = ByteRange::sized(range.begin, Run::kMostPages * kPageSize) & range;
    if (!visit(run)) return false;
    range.begin = run.end;
  }
  return true;
}

ByteRange used_part(const store::Snapshot& snapshot, size_t area) {
  return ByteRange::sized(store::kAreas[area].range.begin, snapshot.area_sizes()[area]);
}

bool have_same_pages(const store::Snapshot& a, Address in_a, const store::Snapshot& b, Address in_b,
                     size_t count) {
  std::array<uint64_t, Run::kMostPages> of_a{};
  std::array<uint64_t, Run::kMostPages> of_b{};
  return a.peek_sums(store::page_of(in_a), std::span(of_a).first(count)) &&
         b.peek_sums(store::page_of(in_b), std::span(of_b).first(count)) && of_a == of_b;
}

void Reader::read(Address address, void* to, size_t size) {
  for (ByteRange left = ByteRange::sized(address, size); !left.empty(); left.begin = loaded_.end) {
    if (!loaded_.contains(left.begin)) {
      loaded_ = left.whole_pages() &
                ByteRange::sized(align_down(left.begin, kPageSize), Run::kMostPages * kPageSize);
      store::Error later;
      sound_ &= run_.read(snapshot_, loaded_, sound_ ? error_ : later);
    }
    std::memcpy(static_cast<char*>(to) + (left.begin - address), run_.bytes() + (left.begin - loaded_.begin),
                (left & loaded_).size());
  }
}

}  // namespace nv::cli
