// How a feature joins the commands. It has one Extension, in its folder cli/.
#pragma once

#include <memory>

#include "cli/audit/graft.h"
#include "cli/audit/reachability.h"
#include "cli/commands.h"
#include "cli/flags.h"
#include "os/json.h"
#include "os/state.h"
#include "store/store.h"

namespace nv::cli {

// What a feature adds to a command's report. It has read all that it needs.
class Section {
 public:
  virtual ~Section() = default;
  virtual void add_to(os::Json& json) const = 0;
  // For people: lines among the store's own, and then paragraphs that list up to `most` objects each.
  virtual void print_lines() const {}
  virtual void print_paragraphs(size_t /*most*/) const {}
};
using Sections = std::vector<std::unique_ptr<Section>>;

// A line of nvthreads doctor.
struct Ability {
  std::string key;
  std::string label;
  bool present;
  bool required;
  std::string without;  // What its absence means.
};

// Its part in nvthreads recover: made before the store is opened, and run once it is.
class RecoveryStep : public Section {
 public:
  virtual bool run(store::Store& store, store::Error& error) = 0;
  virtual bool has_done_something() const = 0;
};

// The defaults do nothing.
class Extension {
 public:
  // The steps of a census. Whoever keeps hidden names takes them, adds the segments that they list, and
  // returns true. The segments then get their extents, and are audited.
  virtual bool take_hidden_names(Reader& /*reader*/, Census& /*census*/,
                                 std::span<const NamedObject> /*names*/) {
    return false;
  }
  // If the number is one of the feature's: the most that such a segment can hold.
  virtual std::optional<size_t> largest_size_of(store::SegmentId /*segment*/) { return std::nullopt; }
  virtual void audit(Reader& /*reader*/, Census& /*census*/) {}
  // For nvthreads check, about files that the store does not verify itself. The first returns how many pages
  // it has read, and the second mends them from the other mirror.
  virtual uint64_t examine(Reader& /*reader*/, std::vector<Finding>& /*findings*/,
                           std::vector<std::string>& /*notes*/) {
    return 0;
  }
  virtual bool scrub(store::Store& /*store*/, store::Error& /*error*/) { return true; }
  // For nvthreads check, about what no repair can mend.
  virtual void add_notes(Reader& /*reader*/, const Census& /*census*/, std::vector<std::string>& /*notes*/) {}

  // For nvthreads gc. The last two are asked of a segment's owner.
  virtual bool holds_no_pointers(const NamedObject& /*object*/) { return false; }
  virtual std::unique_ptr<Tracer> make_tracer(Reader& /*reader*/, const Census& /*census*/) {
    return nullptr;
  }
  virtual void free_block(Reader& /*reader*/, const Segment& /*segment*/, const Block& /*block*/,
                          std::vector<Edit>& /*edits*/) {}
  virtual void identify(const Segment& /*segment*/, os::Json& /*json*/) {}

  virtual void add_commands(std::vector<Command>& /*commands*/) {}
  virtual void add_flags(std::string_view /*command*/, Syntax& /*syntax*/) {}
  // These three are for nvthreads inspect. The first may turn the request to a segment's object.
  struct Dump {
    std::optional<std::string> object;
    std::string missing;  // As in: has no object called "x".
    std::function<const Holdings*(const Census&)> find_holder = [](const Census& census) { return &census; };
    std::string missing_holder;
  };
  // Returns what is wrong with the flags, or null.
  virtual const char* amend_dump(const Flags& /*flags*/, Dump& /*dump*/) { return nullptr; }
  virtual void summarise(Reader& /*reader*/, const Census& /*census*/, Sections& /*sections*/) {}
  // The same result. `step` may be left null.
  virtual const char* plan_recovery(const Flags& /*flags*/, const config::Settings& /*settings*/,
                                    std::unique_ptr<RecoveryStep>& /*step*/) {
    return nullptr;
  }
  // For nvthreads restore, with the same result. If the flags name one part of the store, it sets `find`.
  using FindGraft = std::function<bool(const Census& earlier, const Census& present, Graft&, store::Error&)>;
  virtual const char* choose_part(const Flags& /*flags*/, FindGraft& /*find*/) { return nullptr; }
  // Why a whole store can neither leave this state nor return to it, or null.
  virtual const char* why_no_restore(const store::Snapshot& /*state*/) { return nullptr; }
  virtual void add_abilities(std::vector<Ability>& /*abilities*/) {}
  // The command is about to become the user's program.
  virtual void before_running() {}
  virtual const char* why_no_crashtest() { return nullptr; }

 protected:
  ~Extension() = default;
};

NV_GATHERED(Extension*, extensions, "nv_extensions")

inline Syntax with_features_flags(std::string_view command, Syntax syntax) {
  for (Extension* extension : extensions()) extension->add_flags(command, syntax);
  return syntax;
}

}  // namespace nv::cli

#define NV_EXTENSION(object) \
  [[gnu::section("nv_extensions"), gnu::used]] ::nv::cli::Extension* const object##_entry = &object
