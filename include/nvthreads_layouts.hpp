// Keeps the layout of each root in the store, and compares it with the program's. A part of nvthreads.hpp and
// nvpool.hpp.
//
// A root's note has a checksum, and then a line for its description. If that cannot show all that the root
// leads to, lines follow for the name of its type, and for the name and description of each class that a
// program has given to nv::allocator. Any of them may lie behind the root, so none may change.
#ifndef NVTHREADS_LAYOUTS_HPP
#define NVTHREADS_LAYOUTS_HPP

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstring>
#include <set>
#include <typeinfo>

#include "nvthreads_checks.hpp"

// For this header alone. The first copies up to `size` bytes of a named object's note, and returns how many
// it has. The second replaces the note, as part of the caller's region. It goes when the object does. The
// handle of an open pool stands for its root.
extern "C" std::size_t nvlayout_read(const void* object, void* note, std::size_t size);
extern "C" int nvlayout_write(const void* object, const void* note, std::size_t size);
// Whether threads that use an atomic in persistent memory see the same one.
extern "C" bool nvlayout_allows_atomics();

namespace nv::detail {

// 64-bit FNV-1a.
inline std::uint64_t stable_hash(std::string_view text) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char letter : text) hash = (hash ^ static_cast<unsigned char>(letter)) * 0x100000001b3;
  return hash;
}

// Takes the text up to the first of `ends`, which stays.
inline std::string_view take_until(std::string_view& text, std::string_view ends) {
  const std::string_view taken = text.substr(0, text.find_first_of(ends));
  text.remove_prefix(taken.size());
  return taken;
}

// The first type in a description.
struct described_type {
  std::string_view kind;  // Without a question mark.
  std::string_view size;  // With the version.
  std::string_view parts;

  explicit described_type(std::string_view& text) : kind(take_until(text, "?:")) {
    take_until(text, ":");
    size = take_until(text, "( ");
    std::size_t end = 0;
    for (int depth = 0; end < text.size() && (depth != 0 || text[end] == '('); ++end)
      depth += text[end] == '(' ? 1 : text[end] == ')' ? -1 : 0;
    if (end >= 2) parts = text.substr(1, end - 2);
    text.remove_prefix(std::min(end + 1, text.size()));
  }
};

// What one side cannot see agrees with anything of its size, so giving a struct a constructor changes
// nothing.
inline bool agree(std::string_view first, std::string_view second) {
  while (!first.empty() || !second.empty()) {
    const described_type a(first);
    const described_type b(second);
    if (a.kind == "rest" || b.kind == "rest") return true;
    const bool is_unseen = a.kind == "class" || b.kind == "class";
    if (a.size != b.size || !(is_unseen || (a.kind == b.kind && agree(a.parts, b.parts)))) return false;
  }
  return true;
}

// A class that the program gives to nv::allocator. They are listed before its own initialisers run.
class __attribute__((visibility("default"))) allocated_class {
 public:
  allocated_class(std::string_view name, layout_writer (*describe)()) noexcept
      : name_(name), describe_(describe), next_(first.load()) {
    first = this;
  }
  // Its library is being unloaded.
  ~allocated_class() {
    std::atomic<allocated_class*>* link = &first;
    while (*link != nullptr && *link != this) link = &link->load()->next_;
    if (*link == this) *link = next_.load();
  }
  allocated_class(const allocated_class&) = delete;
  allocated_class& operator=(const allocated_class&) = delete;

  // Names and descriptions.
  using list = std::set<std::pair<std::string, std::string>>;
  static list all() {
    list found;
    for (const allocated_class* each = first; each != nullptr; each = each->next_)
      found.emplace(each->name_, each->describe_().text());
    return found;
  }

  static bool any_holds_atomic() {
    const allocated_class* each = first;
    while (each != nullptr && !each->describe_().has_met_atomic()) each = each->next_;
    return each != nullptr;
  }

 private:
  static inline std::atomic<allocated_class*> first{nullptr};

  std::string_view name_;
  layout_writer (*describe_)();
  std::atomic<allocated_class*> next_;
};

// Compilers agree on mangled names, and not on their spelling.
template <class T>
std::string_view name_of() noexcept {
#ifdef __cpp_rtti
  return typeid(T).name();
#else
  return spelling_of<T>();
#endif
}

template <class T>
struct listing {
  static allocated_class entry;
};
template <class T>
allocated_class listing<T>::entry __attribute__((init_priority(101))) (name_of<T>(), examine<T>);

// Checks the type, and has it listed. Does nothing at run time.
template <class Qualified>
void note_allocated() {
  using T = std::remove_cv_t<std::remove_all_extents_t<Qualified>>;
  check<T>();
  if constexpr (std::is_class_v<T> || std::is_union_v<T>) static_cast<void>(&listing<T>::entry);
}

class layout_note {
 public:
  template <class T>
  static layout_note of() {
    layout_note note;
    note.root_ = layout_of<T>();
    if (note.root_.find('?') == std::string::npos) return note;
    note.root_name_ = name_of<T>();
    note.classes_ = allocated_class::all();
    return note;
  }

  // It has no root if the object has no note.
  static layout_note read(const void* object) {
    std::string text;
    for (std::size_t size = 0; (size = nvlayout_read(object, text.data(), text.size())) != text.size();)
      text.resize(size);
    std::string_view rest = std::string_view(text).substr(std::min(text.size(), sizeof(std::uint64_t)));
    const auto take_field = [&rest] {
      const std::string_view field = take_until(rest, "\n");
      rest.remove_prefix(std::min<std::size_t>(1, rest.size()));
      return std::string(field);
    };
    layout_note note;
    note.root_ = take_field();
    note.root_name_ = take_field();
    while (!rest.empty()) {
      std::string name = take_field();
      note.classes_.emplace(std::move(name), take_field());
    }
    return note;
  }

  // 0 if the object has no note.
  static std::uint64_t checksum_of(const void* object) {
    std::uint64_t checksum = 0;
    nvlayout_read(object, &checksum, sizeof checksum);
    return checksum;
  }

  // Returns the checksum. A forked child, or a full store, leaves the old note.
  std::uint64_t write(const void* object) const {
    std::string text = root_ + '\n' + root_name_ + '\n';
    for (const auto& [name, layout] : classes_) text.append(name).append("\n").append(layout).append("\n");
    const std::uint64_t checksum = stable_hash(text) | 1;
    text.insert(0, reinterpret_cast<const char*>(&checksum), sizeof checksum);
    if (checksum_of(object) != checksum) nvlayout_write(object, text.data(), text.size());
    return checksum;
  }

  // For a stored note: how it differs from the program's, or nothing.
  std::string difference_from(const layout_note& own) const {
    if (root_.empty()) return {};
    if (!agree(root_, own.root_)) return "has the layout " + root_ + ", not " + own.root_;
    const allocated_class::list now = classes_.empty() ? classes_ : allocated_class::all();
    // A program that migrates keeps the old classes under other names, the root's among them.
    const bool may_migrate = root_name_ != own.root_name_;
    for (const auto& [name, layout] : classes_) {
      const auto namesake = now.lower_bound({name, {}});
      if (namesake != now.end() && namesake->first == name && !is_among(now, name, layout, may_migrate))
        return describe_change(name, layout, namesake->second);
    }
    return {};
  }

  // Adds what only the program's note tells.
  void learn_from(const layout_note& own) {
    if (own.root_.size() > root_.size()) root_ = own.root_;
    if (root_name_.empty()) root_name_ = own.root_name_;
    for (const auto& entry : own.classes_) {
      const auto namesake = classes_.lower_bound({entry.first, {}});
      if (namesake == classes_.end() || namesake->first != entry.first) classes_.insert(entry);
    }
  }

 private:
  static std::string describe_change(const std::string& name, const std::string& then,
                                     const std::string& now) {
    return "may hold objects of the class " + name + " with the layout " + then + ", not " + now;
  }

  bool is_among(const allocated_class::list& now, const std::string& name, const std::string& layout,
                bool may_be_renamed) const {
    return std::any_of(now.begin(), now.end(), [&](const auto& entry) {
      return entry.first == name ? agree(layout, entry.second)
                                 : may_be_renamed && entry.second == layout && classes_.count(entry) == 0;
    });
  }

  std::string root_;
  std::string root_name_;
  allocated_class::list classes_;
};

template <class T>
inline std::atomic<bool> is_free_of_atomics{false};

// Why a root of that type cannot be used with this run's page policy, or null.
template <class T>
const char* objection_to() {
  if (is_free_of_atomics<T> || nvlayout_allows_atomics()) return nullptr;
  const layout_writer root = examine<T>();
  const bool may_lead_to_others = root.text().find('?') != std::string::npos;
  is_free_of_atomics<T> =
      !root.has_met_atomic() && !(may_lead_to_others && allocated_class::any_holds_atomic());
  if (is_free_of_atomics<T>) return nullptr;
  return "holds or may lead to a std::atomic, of which private pages give each thread its own copy. Use "
         "NVTHREADS_PAGES=tracked";
}

// The checksum of the last note that agreed with T.
template <class T>
inline std::atomic<std::uint64_t> agreed_note{0};

// The note is that of `holder`: the object itself, or its pool.
template <class T>
void write_layout(const void* holder) {
  agreed_note<T> = layout_note::of<T>().write(holder);
}

// Returns how the object's layout differs from T's, or nothing. One without a note gets T's.
template <class T>
std::string compare_layout(const void* holder) {
  // A program that only reads would otherwise name none of the classes in T's private containers.
  if constexpr (std::is_destructible_v<T> && !std::is_array_v<T>) {
    if (false) value_of<T*>()->~T();
  }
  if (const std::uint64_t agreed = agreed_note<T>; agreed != 0 && agreed == layout_note::checksum_of(holder))
    return {};
  const layout_note own = layout_note::of<T>();
  layout_note stored = layout_note::read(holder);
  std::string difference = stored.difference_from(own);
  if (!difference.empty()) return difference;
  stored.learn_from(own);
  agreed_note<T> = stored.write(holder);
  return {};
}

}  // namespace nv::detail

#endif
