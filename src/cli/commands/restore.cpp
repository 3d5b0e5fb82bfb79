// nvthreads restore: takes a store, or the part that a feature's flag names, back to a snapshot.
#include "store/holds/restore.h"

#include <memory>

#include "cli/extension.h"
#include "cli/holdings.h"
#include "cli/replica.h"
#include "cli/report.h"
#include "store/holds/draft.h"

namespace nv::cli {
namespace {

class Restore {
 public:
  Restore(const Pair& pair, std::string name) : pair_(pair), name_(std::move(name)) {}

  bool run(const Extension::FindGraft& find_graft, store::Error& error) {
    const char* path = pair_.path(0).c_str();
    return stands_alone(path, error) && pair_.open(*store_, error) &&
           earlier_->snapshot.hold(path, {name_.c_str()}, error) &&
           present_->snapshot.open(path, error, nullptr, true) && name_what_is_left(error) &&
           (find_graft ? restore_part(find_graft, error) : restore_whole(error));
  }

  const std::string& left_as() const { return left_as_; }
  // Empty for the whole store.
  const std::string& part() const { return graft_.title; }

 private:
  bool name_what_is_left(store::Error& error) {
    store::Holdings holdings;
    if (!store::list_holdings(pair_.path(0).c_str(), holdings, error)) return false;
    const auto is_taken = [&](const store::Holding& snapshot) { return snapshot.name.data() == left_as_; };
    const std::string first = left_as_ = "before-restore";
    for (int number = 2; std::ranges::any_of(holdings.snapshots, is_taken); ++number)
      left_as_ = first + "." + std::to_string(number);
    return true;
  }

  // The store would wait for those who read it.
  void stop_reading() {
    earlier_.reset();
    present_.reset();
  }

  bool restore_whole(store::Error& error) {
    for (Extension* extension : extensions()) {
      for (const StoredState* state : {earlier_.get(), present_.get()}) {
        if (const char* reason = extension->why_no_restore(state->snapshot)) {
          return error.set(ENOTSUP, "cannot restore ", pair_.path(0), ": ", reason,
                           ". nvthreads backup --snapshot copies a snapshot out as a store");
        }
      }
    }
    stop_reading();
    return store::restore_snapshot(*store_, name_.c_str(), left_as_.c_str(), error);
  }

  bool restore_part(const Extension::FindGraft& find_graft, store::Error& error) {
    const auto draft = std::make_unique<store::Draft>();
    if (!earlier_->take_census(error) || !present_->take_census(error) ||
        !find_graft(earlier_->census, present_->census, graft_, error) ||
        !store::take_snapshot(pair_.place(), left_as_.c_str(), error))
      return false;
    if (!draft->start(*store_, error) || !apply_graft(graft_, *earlier_, *present_, *draft, error) ||
        !draft->seal(error)) {
      store::Error later;
      store::remove_snapshot(pair_.place(), left_as_.c_str(), later);
      return false;
    }
    stop_reading();
    return store_->commit_draft(store_->directory().superblock(), draft->sizes(), error);
  }

  const Pair& pair_;
  std::string name_;
  std::string left_as_;
  Graft graft_;
  std::unique_ptr<store::Store> store_ = std::make_unique<store::Store>();
  std::unique_ptr<StoredState> earlier_ = std::make_unique<StoredState>();
  std::unique_ptr<StoredState> present_ = std::make_unique<StoredState>();
};

}  // namespace

int restore(Arguments arguments) {
  Flags flags;
  if (const auto status =
          flags.parse(arguments, with_features_flags("restore", {{"json"}, {"replica"}, {"store", "name"}})))
    return *status;
  const auto settings = read_settings();
  if (!settings) return kWrongUsage;
  Extension::FindGraft find_graft;
  for (Extension* extension : extensions()) {
    if (const char* wrong = extension->choose_part(flags, find_graft)) return complain_of_usage(wrong);
  }
  const Pair pair(flags, *settings);
  const std::string& name = flags.operand(1);
  Restore restoring(pair, name);
  if (store::Error error; !restoring.run(find_graft, error)) return complain(error);
  if (flags.has("json")) {
    os::Json json;
    json.add("restored", name, "left_as", restoring.left_as());
    std::cout << json.finish();
  } else {
    std::cout << printable(pair.path(0)) << ": restored "
              << (restoring.part().empty() ? "" : restoring.part() + " from ") << "the snapshot "
              << cli::quoted(name) << "; the state that it left is the snapshot "
              << cli::quoted(restoring.left_as()) << '\n';
  }
  return kFine;
}

}  // namespace nv::cli
