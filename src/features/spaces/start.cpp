// Starting this layer: reading the catalogue, and giving the layers below what they ask of it as the program
// faults, commits, starts threads and forks.
#include "commit/segments/segments.h"
#include "features/spaces/attachments.h"
#include "features/spaces/catalogue.h"
#include "features/spaces/identity.h"
#include "features/spaces/metadata.h"
#include "features/spaces/spaces.h"
#include "heap/validator.h"
#include "process/self.h"

namespace nv::spaces {
namespace {

constinit bool forked_child = false;
constinit SegmentId parents_highest_pool = 0;

class SegmentClient final : public commit::SegmentClient {
  void reveal(Address address) override { admit_guest(address); }
  void follow() override { follow_pools(); }
  void thread_leaving() override { drop_holds(); }
  void forking() override { save_holds(); }

  void forked() override {
    forked_child = true;
    parents_highest_pool = std::exchange(highest_pool, 0);
  }

  void inherited() override {
    forked_child = false;
    highest_pool = parents_highest_pool;
    inherit_holds();
  }

  void thread_started(bool reused) override {
    if (!reused) forget_holds();
  }

  void explain(Address address, process::Access access, os::Text& line) override {
    line.add("denied: thread ", process::self.thread->pid.load(), " may not ",
             access == process::Access::kWrite ? "write " : "use ", os::Hex{address});
    if (commit::kAttachZone.contains(address)) return explain_pool_fault(address, access, line);
    if (commit::kVoidZone.contains(address))
      return void(line.add(", which came from an id whose pool is not attached"));
    if (!kWindow.contains(address)) return void(line.add(", among the spaces and pools that are hidden"));
    if (commit::window_segment == 0) return void(line.add(", since it is in no space"));
    line.add(", in space ", space_of_segment(commit::window_segment), ", which is not executable");
  }
};
constinit SegmentClient segment_client;

class SegmentRules final : public heap::SegmentRules {
  size_t header_size(SegmentId segment) override { return is_pool(segment) ? sizeof(ObjectHeader) : 0; }

  bool is_sound(SegmentId segment, size_t block_offset, size_t size,
                std::array<uint64_t, 2> header) override {
    const ObjectId id{header[1]};
    return header[0] == size - sizeof(ObjectHeader) && id.pool() == segment &&
           id.offset() == block_offset + sizeof(ObjectHeader);
  }

  bool marks_freed(SegmentId segment, size_t offset, uint64_t word) override {
    return ObjectId{~word}.pool() == segment && ObjectId{~word}.offset() == offset + sizeof word;
  }

  void describe(SegmentId segment, Address object, bool on_flusher, os::Text& text) override {
    if (is_pool(segment))
      return void(
          text.add(object != 0 ? "an object in " : "", "the pool \"", &pool_table[segment].name[0], "\""));
    bool is_named = false;
    heap::for_each_name(on_flusher, [&](const heap::NameRecord& record, std::string_view name) {
      const std::optional<Entry> entry = Entry::of(name);
      ObjectRecord found{};
      if (!entry || entry->kind != Kind::kObject || entry->segment != segment) return false;
      heap::read_for_report(on_flusher, ByteRange::sized(record.object, sizeof found), &found);
      if ((is_named = object != 0 && found.address == object)) text.add("\"", entry->text, "\"");
      return is_named;
    });
    if (object != 0) text.add(is_named ? "" : "the object", " at ", os::Hex{object}, " in ");
    text.add("space ", space_of_segment(segment));
  }
};
constinit SegmentRules segment_rules;

void define_listed(const Entry& entry, const heap::Named& contents) {
  if (!is_pool(entry.segment)) note_stored_space(entry.segment);
  if (entry.kind == Kind::kSpace && !is_pool(entry.segment)) define_space(entry.segment);
  if (entry.kind != Kind::kPool) return;
  const PoolRecord& record = *record_in<PoolRecord>(contents);
  if (record.segment == 0 || record.segment >= kMaxPools || record.size > kLargestPool ||
      pool_table[record.segment].size != 0)
    refuse_entry(contents);
  define_pool(record);
}

}  // namespace

// What the catalogue does not list was being made or destroyed at a crash.
bool start(std::string_view identity, store::Error& error) {
  heap::segment_rules = &segment_rules;
  if (!Metadata::reserve(error) || !reserve_pools(error) || !commit::start_segments(segment_client, error))
    return false;
  for_each_entry(define_listed);
  commit::destroy_undefined_segments();
  for_each_entry([](const Entry& entry, const heap::Named& contents) {
    if (!is_pool(entry.segment) && commit::is_vacant(entry.segment)) remove_entry(contents.object);
  });
  set_identity(identity);
  return true;
}

bool is_forked() { return forked_child; }

}  // namespace nv::spaces
