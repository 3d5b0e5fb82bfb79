// How spaces and pools join the runtime.

#include "runtime/feature.h"
#include "commit/segments/restrictions.h"
#include "commit/substitute.h"
#include "features/spaces/api/entry.h"
#include "features/spaces/attachments.h"
#include "features/spaces/options.h"
#include "features/spaces/pools.h"
#include "process/long_lock.h"
#include "runtime/damage.h"
#include "runtime/setting_checks.h"

namespace nv::spaces {
namespace {

using runtime::Plan;

struct Feature final : runtime::Feature {
  void see_import(std::string_view function, runtime::Program& program) override {
    use.calls_petamem |= function.starts_with("petamem_");
    is_called |= use.calls_petamem || function == "nvpool_create" || function == "nvpool_open" ||
                 function == "nvpool_destroy";
    program.uses_api |= is_called;
  }

  void add_to_plan(Plan& plan) override {
    if (is_called) plan.note_use("spaces");
  }

  void check_settings(runtime::SettingChecks& checks) override {
    // The API may be reached through dlsym.
    const bool may_hide_calls =
        checks.plan.settings.persist == config::Persist::kNamed && !checks.plan.program.uses_api;
    checks.unless(use.calls_petamem || may_hide_calls, "identity", runtime::Scope::kPlainlyTheProgram,
                  "the program has no spaces");
  }

  // What the program put into a space belongs to that space, and goes when the space does.
  bool outlasts_fresh_start(std::string_view name) override {
    const std::optional<Entry> entry = Entry::of(name);
    return entry && entry->segment != 0 && entry->kind != Kind::kSpace;
  }

  const void* holder_of_note(const void* object) override { return find_entry_of_pool(object); }

  bool describe_damage(SegmentId segment, ByteRange offsets, runtime::StoredNames& names) override {
    if (segment >= kMaxSegments) return false;
    const ByteRange range = ByteRange::sized(kSpaceRange.begin + offsets.begin, offsets.size());
    names.for_each([&](const heap::NameRecord& record, std::string_view name) {
      const std::optional<Entry> entry = Entry::of(name);
      PoolRecord pool{};
      ObjectRecord object{};
      if (entry && entry->kind == Kind::kPool && names.read(record.object, &pool, sizeof pool) &&
          pool.segment == segment)
        names.message.add("part of the pool \"", entry->text, "\"");
      if (entry && entry->kind == Kind::kObject && entry->segment == segment &&
          names.read(record.object, &object, sizeof object) &&
          range.overlaps(ByteRange::sized(object.address, object.size)))
        names.add_name(entry->text);
    });
    if (is_pool(segment)) return true;
    names.end_names();
    names.message.add(" in space ", space_of_segment(segment));
    return true;
  }

  void region_undone() override {
    if (use.has_started && !is_forked()) process::in_runtime(follow_roll_back);
  }

  void add_statistics(os::Json& json) override { add_exposures(json); }

  bool is_called = false;
};
NV_FEATURE(Feature, feature);

}  // namespace

NV_SHARED_STATE(Use, use, /*fork=*/os::kKept, /*resume=*/os::kKept);

long need_spaces() {
  if (!runtime::own_store() || is_forked() || commit::is_confined()) return -EPERM;
  if (use.is_ready) return 0;
  runtime::start();
  commit::refuse_with_substitute("spaces and pools");
  runtime::need_store();
  runtime::need_threads();
  process::in_runtime([] {
    const process::LongLocked locked(runtime::state.open_lock);
    if (use.is_ready) return;
    if (store::Error error; !start(options.identity.view(), error)) os::fatal(error.message);
    use.has_started = true;
    runtime::announce_late_start();
    use.is_ready = true;
  });
  return 0;
}

}  // namespace nv::spaces
