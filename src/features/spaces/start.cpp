// Starting this layer: reading the catalogue, and giving the layers below what they ask of it as the program
// faults, commits, starts threads and forks.
#include "commit/segments/segments.h"
#include "heap/validator.h"
#include "process/self.h"
#include "features/spaces/attachments.h"
#include "features/spaces/metadata.h"
#include "features/spaces/catalogue.h"
#include "features/spaces/identity.h"
#include "features/spaces/spaces.h"

namespace nv::spaces {
namespace {

constinit bool forked_child = false;
constinit VaultId parents_highest_pool = 0;

class VaultClient final : public commit::VaultClient {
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
    if (commit::window_vault == 0) return void(line.add(", since it is in no space"));
    line.add(", in space ", space_of_vault(commit::window_vault), ", which is not executable");
  }
};
constinit VaultClient vault_client;

class VaultRules final : public heap::VaultRules {
  size_t header_size(VaultId vault) override { return is_pool(vault) ? sizeof(ObjectHeader) : 0; }

  bool is_sound(VaultId vault, size_t block_offset, size_t size, std::array<uint64_t, 2> header) override {
    const ObjectId id{header[1]};
    return header[0] == size - sizeof(ObjectHeader) && id.pool() == vault &&
           id.offset() == block_offset + sizeof(ObjectHeader);
  }

  bool marks_freed(VaultId vault, size_t offset, uint64_t word) override {
    return ObjectId{~word}.pool() == vault && ObjectId{~word}.offset() == offset + sizeof word;
  }

  void describe(VaultId vault, Address object, bool on_keeper, os::Text& text) override {
    if (is_pool(vault))
      return void(
          text.add(object != 0 ? "an object in " : "", "the pool \"", &pool_table[vault].name[0], "\""));
    bool is_named = false;
    heap::for_each_name(on_keeper, [&](const heap::NameRecord& record, std::string_view name) {
      const std::optional<Entry> entry = Entry::of(name);
      ObjectRecord found{};
      if (!entry || entry->kind != Kind::kObject || entry->vault != vault) return false;
      heap::read_for_report(on_keeper, ByteRange::sized(record.object, sizeof found), &found);
      if ((is_named = object != 0 && found.address == object)) text.add("\"", entry->text, "\"");
      return is_named;
    });
    if (object != 0) text.add(is_named ? "" : "the object", " at ", os::Hex{object}, " in ");
    text.add("space ", space_of_vault(vault));
  }
};
constinit VaultRules vault_rules;

void define_listed(const Entry& entry, const heap::Named& contents) {
  if (!is_pool(entry.vault)) note_stored_space(entry.vault);
  if (entry.kind == Kind::kSpace && !is_pool(entry.vault)) define_space(entry.vault);
  if (entry.kind != Kind::kPool) return;
  const PoolRecord& record = *record_in<PoolRecord>(contents);
  if (record.vault == 0 || record.vault >= kMaxPools || record.size > kLargestPool ||
      pool_table[record.vault].size != 0)
    refuse_entry(contents);
  define_pool(record);
}

}  // namespace

// What the catalogue does not list was being made or destroyed at a crash.
bool start(std::string_view identity, store::Error& error) {
  heap::vault_rules = &vault_rules;
  if (!Books::reserve(error) || !reserve_pools(error) || !commit::start_vaults(vault_client, error))
    return false;
  for_each_entry(define_listed);
  commit::destroy_undefined_vaults();
  for_each_entry([](const Entry& entry, const heap::Named& contents) {
    if (!is_pool(entry.vault) && commit::is_vacant(entry.vault)) remove_entry(contents.object);
  });
  set_identity(identity);
  return true;
}

bool is_forked() { return forked_child; }

}  // namespace nv::spaces
