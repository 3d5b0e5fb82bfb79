// Refuses at compile time the types that can be seen not to survive a restart. A part of nvthreads.hpp.
#ifndef NVTHREADS_CHECKS_HPP
#define NVTHREADS_CHECKS_HPP

#include <any>
#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <thread>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>

namespace nv {

// Specialise this as true for a type that the checks should not look into.
template <class T>
inline constexpr bool is_trusted = false;

namespace detail {

template <class T>
void check();

template <class T, template <class...> class Template>
inline constexpr bool is_a = false;
template <template <class...> class Template, class... Parts>
inline constexpr bool is_a<Template<Parts...>, Template> = true;

template <class T>
inline constexpr bool owns_volatile_memory =
    is_a<T, std::shared_ptr> || is_a<T, std::weak_ptr> || is_a<T, std::function> ||
    std::is_same_v<T, std::any> || std::is_same_v<T, std::thread>;
template <class T>
inline constexpr bool owns_volatile_memory<std::unique_ptr<T>> = true;

template <class T, class = void>
inline constexpr bool is_container = false;
template <class T>
inline constexpr bool is_container<T, std::void_t<typename T::allocator_type, typename T::value_type>> = true;

template <class T, class = void>
inline constexpr bool is_adaptor = false;
template <class T>
inline constexpr bool is_adaptor<T, std::void_t<typename T::container_type>> = true;

template <class T>
struct parts {
  static void check_each() {}
};
template <class T, std::size_t kSize>
struct parts<std::array<T, kSize>> {
  static void check_each() { check<T>(); }
};
template <template <class...> class Template, class... Parts>
struct parts<Template<Parts...>> {
  static void check_each() {
    using T = Template<Parts...>;
    if constexpr (is_a<T, std::pair> || is_a<T, std::tuple> || is_a<T, std::optional> ||
                  is_a<T, std::variant>)
      (check<Parts>(), ...);
  }
};

// Initialising an aggregate from these instantiates a conversion, and so a check, for each of its members.
template <std::size_t>
struct member {
  template <class T>
  operator T() const {
    check<T>();
    std::terminate();
  }
};

template <class T, class Indices, class = void>
inline constexpr bool takes_members = false;
template <class T, std::size_t... kIndex>
inline constexpr bool
    takes_members<T, std::index_sequence<kIndex...>, std::void_t<decltype(T{member<kIndex>()...})>> = true;

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wmissing-braces"
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
#pragma GCC diagnostic ignored "-Wconversion"
template <class T, std::size_t... kIndex>
T* make_from_members(std::index_sequence<kIndex...> /*indices*/) {
  return ::new T{member<kIndex>()...};
}
#pragma GCC diagnostic pop

// The elements of an array count as members, so a long array hides those after it.
template <class T, std::size_t kCount = 32>
void check_members() {
  if constexpr (takes_members<T, std::make_index_sequence<kCount>>) {
    if (false) make_from_members<T>(std::make_index_sequence<kCount>());
  } else if constexpr (kCount > 1) {
    check_members<T, kCount - 1>();
  }
}

// Does nothing at run time.
template <class Qualified>
void check() {
  using T = std::remove_cv_t<std::remove_all_extents_t<Qualified>>;
  if constexpr (!is_trusted<T>) {
    static_assert(!std::is_polymorphic_v<T>,
                  "a type with virtual functions cannot persist: its table moves in the next run");
    static_assert(!std::is_function_v<std::remove_pointer_t<T>> && !std::is_member_function_pointer_v<T>,
                  "a pointer to a function cannot persist: code moves in the next run");
    static_assert(!owns_volatile_memory<T>, "this type cannot persist: it owns volatile memory");
    if constexpr (is_container<T>) {
      static_assert(!is_a<typename T::allocator_type, std::allocator>,
                    "a container with std::allocator cannot persist: use nv::string, nv::vector, nv::map or "
                    "nv::allocator");
      if (false) check<typename T::value_type>();
    } else if constexpr (is_adaptor<T>) {
      if (false) check<typename T::container_type>();
    } else {
      if (false) parts<T>::check_each();
      if constexpr (std::is_aggregate_v<T> && !std::is_union_v<T>) check_members<T>();
    }
  }
}

}  // namespace detail
}  // namespace nv

#endif
