#include "heap/free_spans.h"

#include "commit/commit.h"
#include "heap/free_lists.h"
#include "heap/heap.h"

namespace nv::heap {

// The free lists would not do: a thread may have stopped between them and the records.
void list_recorded_free_spans(os::Array<ByteRange>& ranges) {
  std::array<SpanRecord, kPageSize / sizeof(SpanRecord)> records{};
  SpanIndex first_read = 0;
  SpanIndex end_read = 0;
  for (SpanIndex span = 0; span < span_count();) {
    if (span >= end_read) {
      first_read = span;
      end_read = span + records.size();
      commit::peek(ByteRange::sized(address_of_record(span), sizeof records), records.data());
    }
    const SpanRecord record = records[span - first_read];
    // After a stray write to the records, all the rest counts as live.
    if (!record.is_plausible_at(span, owners.last)) return;
    const ByteRange bytes = bytes_of({span, record.spans()});
    span += record.spans();
    if (record.kind != SpanKind::kFree) continue;
    if (!ranges.empty() && ranges.back().end == bytes.begin) {
      ranges.back().end = bytes.end;
    } else {
      ranges.push_back(bytes);
    }
  }
}

}  // namespace nv::heap
