// Describes the layout of a type, and refuses at compile time one that can be seen not to survive a restart.
// A part of nvthreads.hpp and nvpool.hpp.
//
// A description has no names, and is the same for every compiler. A type is KIND:SIZE, then vVERSION if it
// has a layout version, then its parts in parentheses. nv::vector<Item> may be
//
//   vector:24(struct:16(int:8 float:8))
//
// The kind "class" is one whose members cannot be seen. A question mark after a kind says that it may lead to
// objects which the description leaves out.
#ifndef NVTHREADS_CHECKS_HPP
#define NVTHREADS_CHECKS_HPP

#include <algorithm>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "nvthreads_members.hpp"

namespace nv {

// Specialise this as true for a type that the checks should not look into.
template <class T>
inline constexpr bool is_trusted = false;

// A type's `static constexpr unsigned layout_version`, or 0.
template <class T, class = void>
inline constexpr unsigned layout_version_of = 0;
template <class T>
inline constexpr unsigned layout_version_of<T, std::void_t<decltype(T::layout_version)>> = T::layout_version;

template <class T>
class array;
template <class T>
class pool_ptr;
template <class T>
struct deleter;

namespace detail {

template <class T>
constexpr auto spelling_of() {
  const std::string_view whole = __PRETTY_FUNCTION__;
  const std::size_t start = whole.find("T = ") + 4;
  return whole.substr(start, whole.size() - 1 - start);
}

// The standard library's classes go by name, so that their headers need not be included: "vector" for
// std::vector<int>. Empty for any other type.
template <class T>
constexpr std::string_view standard_name() {
  std::string_view name = spelling_of<T>();
  if (!std::is_class_v<T> || name.substr(0, 5) != "std::") return {};
  if (name.back() == '>') name = name.substr(0, name.find('<'));
  return name.substr(name.rfind(':') + 1);
}

template <class T>
constexpr bool is_standard(std::initializer_list<std::string_view> names) {
  constexpr std::string_view kName = standard_name<T>();
  bool found = false;
  for (const std::string_view name : names) found = found || name == kName;
  return found;
}

template <class T, class = void>
inline constexpr bool is_container = false;
template <class T>
inline constexpr bool is_container<T, std::void_t<typename T::allocator_type, typename T::value_type>> = true;

template <class T, class = void>
inline constexpr bool is_iterator = false;
template <class T>
inline constexpr bool is_iterator<T, std::void_t<typename T::iterator_category>> = true;

template <class T>
inline constexpr bool is_checked_array = false;
template <class T>
inline constexpr bool is_checked_array<array<T>> = true;

// Whether it is a pool_ptr to a type that has been defined.
template <class T, class = void>
inline constexpr bool leads_into_pool = false;
template <class T>
inline constexpr bool
    leads_into_pool<pool_ptr<T>, std::enable_if_t<!std::is_void_v<T>, decltype(void(sizeof(T)))>> = true;

// The same for an nv::unique_ptr.
template <class T, class = void>
inline constexpr bool owns_known_type = false;
template <class T>
inline constexpr bool owns_known_type<std::unique_ptr<T, deleter<T>>, decltype(void(sizeof(T)))> = true;

template <class Allocator>
constexpr bool is_volatile_allocator() {
  if constexpr (is_standard<Allocator>({"scoped_allocator_adaptor"})) {
    return is_volatile_allocator<typename Allocator::outer_allocator_type>();
  } else {
    return is_standard<Allocator>({"allocator", "polymorphic_allocator"});
  }
}

template <class T>
constexpr bool borrows_memory() {
  return is_iterator<T> || spelling_of<T>().substr(0, 13) == "std::ranges::" ||
         is_standard<T>({"basic_string_view", "string_view", "span", "mdspan", "reference_wrapper",
                         "initializer_list", "polymorphic_allocator", "error_code", "error_condition",
                         "type_index", "source_location", "coroutine_handle", "function_ref", "sub_match",
                         "zoned_time", "atomic_ref"});
}

class layout_writer {
 public:
  template <class Qualified>
  void add() {
    using T = std::remove_cv_t<Qualified>;
    if constexpr (std::is_array_v<T>) {
      using Element = std::remove_all_extents_t<T>;
      member<Element>(sizeof(T) / sizeof(Element));
    } else if constexpr (is_trusted<T>) {
      begin<T>("class?");
    } else if constexpr (std::is_reference_v<T>) {
      begin<void*>("pointer?");
    } else if constexpr (std::is_class_v<T> || std::is_union_v<T>) {
      add_class<T>();
    } else {
      add_scalar<T>();
    }
  }

  // These two are for visit_members().
  template <class Element>
  void member(std::size_t length) {
    if (std::is_empty_v<Element>) return;
    if (length == 1) return add<Element>();
    begin("array", (length < longest_array ? length : longest_array) * sizeof(Element));
    text_ += '(';
    add<Element>();
    text_ += ')';
  }
  void give_up() { begin("rest?", 0); }

  const std::string& text() const { return text_; }
  // The description does not show this: an atomic has the layout of its value.
  bool has_met_atomic() const { return has_met_atomic_; }

 private:
  // The classes that are being described, innermost first.
  struct enclosing {
    const void* type;
    const enclosing* outer;
  };
  template <class T>
  static inline char identity = 0;

  void begin(std::string_view kind, std::size_t size) {
    if (!text_.empty() && text_.back() != '(') text_ += ' ';
    text_.append(kind).append(":").append(std::to_string(size));
  }

  template <class T>
  void begin(std::string_view kind) {
    begin(kind, sizeof(T));
    if (layout_version_of<T> != 0) text_.append("v").append(std::to_string(layout_version_of<T>));
  }

  template <class T>
  void add_scalar() {
    static_assert(!std::is_function_v<std::remove_pointer_t<T>> && !std::is_member_function_pointer_v<T>,
                  "a pointer to a function cannot persist: code moves in the next run");
    if constexpr (std::is_enum_v<T>) {
      add_scalar<std::underlying_type_t<T>>();
    } else if constexpr (std::is_pointer_v<T>) {
      begin<T>(std::is_class_v<std::remove_pointer_t<T>> ? "pointer?" : "pointer");
    } else if constexpr (std::is_floating_point_v<T> && sizeof(T) <= 8) {
      begin<T>("float");
    } else if constexpr (std::is_integral_v<T> && sizeof(T) <= 8) {
      // Whether char is signed is a flag of the compiler's.
      begin<T>(std::is_signed_v<T> || sizeof(T) == 1 ? "int" : "unsigned");
    } else {
      begin<T>("class");
    }
  }

  template <class T>
  void add_class() {
    static_assert(!std::is_polymorphic_v<T>,
                  "a type with virtual functions cannot persist: its table moves in the next run");
    static_assert(
        !borrows_memory<T>(),
        "a view, iterator or the like cannot persist: what it refers to may be gone in the next run. "
        "If that is always in persistent memory, specialise nv::is_trusted");
    std::size_t depth = 0;
    for (const enclosing* each = enclosing_; each != nullptr; each = each->outer, ++depth) {
      if (each->type == &identity<T>) return begin("enclosing", depth);
    }
    const enclosing here{&identity<T>, enclosing_};
    enclosing_ = &here;
    if constexpr (!standard_name<T>().empty()) {
      add_standard<T>();
    } else {
      add_own<T>();
    }
    enclosing_ = here.outer;
  }

  template <class T>
  void add_own() {
    if constexpr (is_checked_array<T>) {
      add_with_parts<T, typename T::value_type>("vector");
    } else if constexpr (leads_into_pool<T>) {
      add_pointer<T>("pool_ptr");
    } else if constexpr (std::is_aggregate_v<T> && !std::is_union_v<T>) {
      begin<T>("struct");
      text_ += '(';
      visit_members<T>(*this);
      text_ += ')';
    } else {
      if constexpr (is_container<T>) check_container<T>();
      const bool is_plain_union = std::is_union_v<T> && std::is_trivially_destructible_v<T>;
      begin<T>(is_plain_union || sizeof(T) < sizeof(void*) ? "class" : "class?");
    }
  }

  // Describing a type at each pointer to it would take exponential time, so later ones give the first one's
  // number.
  template <class T>
  void add_pointer(std::string_view kind) {
    using Target = std::remove_cv_t<typename T::element_type>;
    const auto known = std::find(targets_.begin(), targets_.end(), &identity<Target>);
    if (known == targets_.end()) {
      targets_.push_back(&identity<Target>);
      return add_with_parts<T, Target>(kind);
    }
    begin<T>(kind);
    text_ += '(';
    begin("target", static_cast<std::size_t>(known - targets_.begin()));
    text_ += ')';
  }

  template <class T>
  void add_standard() {
    has_met_atomic_ |= is_standard<T>({"atomic", "atomic_flag", "latch", "counting_semaphore"});
    if constexpr (is_container<T>) {
      check_container<T>();
      check_arguments(static_cast<T*>(nullptr));
      add_with_parts<T, typename T::value_type>(is_standard<T>({"string"}) ? "basic_string"
                                                                           : standard_name<T>());
    } else if constexpr (is_standard<T>({"stack", "queue", "priority_queue"})) {
      check_arguments(static_cast<T*>(nullptr));
      add_with_parts<T, typename T::container_type>(standard_name<T>());
    } else if constexpr (is_standard<T>({"pair", "tuple", "optional", "variant"})) {
      add_wrapper(static_cast<T*>(nullptr));
    } else if constexpr (is_standard<T>({"array"})) {
      member<typename T::value_type>(std::tuple_size<T>::value);
    } else if constexpr (is_standard<T>({"atomic"})) {
      add<typename T::value_type>();
    } else if constexpr (owns_known_type<T>) {
      add_pointer<T>("unique_ptr");
    } else if constexpr (is_standard<T>({"unique_ptr"})) {
      static_assert(!is_standard<typename T::deleter_type>({"default_delete"}),
                    "this type cannot persist: it owns volatile memory. Use nv::unique_ptr");
      check<typename T::deleter_type>();
      begin<T>("class?");
    } else {
      // Whatever else in the library needs a destructor has something on the heap.
      static_assert(std::is_trivially_destructible_v<T> || is_standard<T>({"condition_variable"}),
                    "this type cannot persist: it owns volatile memory");
      begin<T>("class");
    }
  }

  template <class T, class... Parts>
  void add_with_parts(std::string_view kind) {
    begin<T>(kind);
    text_ += '(';
    (add<Parts>(), ...);
    text_ += ')';
  }

  template <template <class...> class Wrapper, class... Parts>
  void add_wrapper(Wrapper<Parts...>* /*type*/) {
    add_with_parts<Wrapper<Parts...>, Parts...>(standard_name<Wrapper<Parts...>>());
  }

  template <class T>
  void check() {
    if (false) add<T>();
  }

  template <class T>
  void check_container() {
    static_assert(!is_volatile_allocator<typename T::allocator_type>(),
                  "a container with std::allocator or a pmr allocator cannot persist: use nv::string, "
                  "nv::vector, nv::map or nv::allocator");
    check<typename T::value_type>();
  }

  // A comparison or a hash may be a pointer to a function. Allocators have been judged already.
  template <template <class...> class Container, class... Arguments>
  void check_arguments(Container<Arguments...>* /*type*/) {
    (check<std::conditional_t<std::is_empty_v<Arguments>, char, Arguments>>(), ...);
  }
  void check_arguments(void* /*type*/) {}

  std::string text_;
  bool has_met_atomic_ = false;
  const enclosing* enclosing_ = nullptr;
  std::vector<const void*> targets_;
};

template <class T>
layout_writer examine() {
  layout_writer writer;
  writer.add<T>();
  return writer;
}

template <class T>
std::string layout_of() {
  return examine<T>().text();
}

// Does nothing at run time.
template <class T>
void check() {
  if (false) layout_of<T>();
}

}  // namespace detail
}  // namespace nv

#endif
