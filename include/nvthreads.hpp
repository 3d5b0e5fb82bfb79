// NVthreads for C++17: standard containers in persistent memory, typed roots, and regions that exceptions
// undo.
//
//   struct Index {
//     std::mutex lock;
//     nv::map<nv::string, long> counts;
//   };
//   Index& index = nv::find_or_construct<Index>("index");
//
//   nv::region update(index.lock);
//   ++index.counts["word"];
//
// A type that would dangle in the next run does not compile as a root, as an element or in a pool:
//   - one with virtual functions, or a pointer to a function;
//   - a container with std::allocator or a pmr allocator;
//   - a view, such as string_view, span, reference_wrapper, initializer_list or an iterator;
//   - another standard type that owns volatile memory, such as shared_ptr, function, future, locale,
//     filesystem::path or std::unique_ptr, for which there is nv::unique_ptr.
// Specialise nv::is_trusted to allow a type, such as an iterator that only points into persistent memory.
//
// A root keeps a description of its layout: the kinds, sizes and order of its members and of its containers'
// elements, at any depth. Names, the compiler and its flags make no difference. A root that has none gets one
// when it is first found. nv::find() refuses these changes:
//   - in an aggregate, a container's element or what an nv::unique_ptr owns, any change, unless two members
//     of one type trade places, or bit-fields or arrays of over 1,024 elements trade widths;
//   - in a class with constructors or private members, a change of size;
//   - behind such a class or a plain pointer, a change to a class that has kept its name and is given to
//     nv::allocator.
// For other changes, raise the type's `static constexpr unsigned layout_version`, which an element may have
// too. To migrate, keep the old types under new names, and find the old root with those.
//
// What is not promised, besides the list in nvthreads.h
//   - A store holds the standard library's own layouts. Open it with the library and ABI that wrote it.
//   - The checks look into arrays, containers, pairs, tuples, optionals, variants, atomics and the first 128
//     members of an aggregate. Of a union or any other class they see only the size, and what it gives to
//     nv::allocator.
#ifndef NVTHREADS_HPP
#define NVTHREADS_HPP

#include <any>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <deque>
#include <exception>
#include <forward_list>
#include <functional>
#include <limits>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <new>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <system_error>
#include <thread>
#include <tuple>
#include <unordered_map>
#include <unordered_set>
#include <variant>
#include <vector>

#include "nvthreads.h"
#include "nvthreads_layouts.hpp"

namespace nv {

namespace detail {

inline void* allocate_block(std::size_t size) {
  return nvreadonly() ? std::malloc(size) : nvmalloc(size, nullptr);
}
inline void free_block(void* block) { nvreadonly() ? std::free(block) : nvfree(block); }

}  // namespace detail

// Allocations and frees belong to the caller's region, like its writes. A reader's are volatile, so that it
// can make keys and copies. It cannot store a pointer to them in the data.
template <class T>
struct allocator {
  using value_type = T;
  using is_always_equal = std::true_type;
  allocator() = default;
  template <class U>
  constexpr allocator(const allocator<U>& /*other*/) noexcept {}

  T* allocate(std::size_t count) {
    static_assert(alignof(T) <= 16, "persistent memory is aligned to 16 bytes");
    // The nodes of the standard containers only wrap what construct() is given.
    if constexpr (detail::standard_name<T>().substr(0, 1) != "_") detail::note_allocated<T>();
    if (count > std::numeric_limits<std::size_t>::max() / sizeof(T)) throw std::bad_array_new_length();
    if (void* block = detail::allocate_block(count * sizeof(T))) return static_cast<T*>(block);
    throw std::bad_alloc();
  }
  void deallocate(T* block, std::size_t /*count*/) noexcept { detail::free_block(block); }

  template <class U, class... Arguments>
  void construct(U* place, Arguments&&... arguments) {
    detail::note_allocated<U>();
    ::new (const_cast<void*>(static_cast<const volatile void*>(place)))
        U(std::forward<Arguments>(arguments)...);
  }
  template <class U>
  void destroy(U* object) {
    detail::note_allocated<U>();
    object->~U();
  }
};

template <class T, class U>
constexpr bool operator==(const allocator<T>& /*a*/, const allocator<U>& /*b*/) noexcept {
  return true;
}
template <class T, class U>
constexpr bool operator!=(const allocator<T>& /*a*/, const allocator<U>& /*b*/) noexcept {
  return false;
}

using string = std::basic_string<char, std::char_traits<char>, allocator<char>>;
template <class T>
using vector = std::vector<T, allocator<T>>;
template <class T>
using deque = std::deque<T, allocator<T>>;
template <class T>
using list = std::list<T, allocator<T>>;
template <class T>
using forward_list = std::forward_list<T, allocator<T>>;

// If the key is an nv::string, find(), count(), contains() and equal_range() take a string_view, a literal or
// a std::string, and allocate nothing. The unordered containers need C++20 for that.
template <class Key, class Less = std::less<>>
using set = std::set<Key, Less, allocator<Key>>;
template <class Key, class Less = std::less<>>
using multiset = std::multiset<Key, Less, allocator<Key>>;
template <class Key, class T, class Less = std::less<>>
using map = std::map<Key, T, Less, allocator<std::pair<const Key, T>>>;
template <class Key, class T, class Less = std::less<>>
using multimap = std::multimap<Key, T, Less, allocator<std::pair<const Key, T>>>;
template <class Key, class Hash = std::hash<Key>, class Equal = std::equal_to<Key>>
using unordered_set = std::unordered_set<Key, Hash, Equal, allocator<Key>>;
template <class Key, class Hash = std::hash<Key>, class Equal = std::equal_to<Key>>
using unordered_multiset = std::unordered_multiset<Key, Hash, Equal, allocator<Key>>;
template <class Key, class T, class Hash = std::hash<Key>, class Equal = std::equal_to<Key>>
using unordered_map = std::unordered_map<Key, T, Hash, Equal, allocator<std::pair<const Key, T>>>;
template <class Key, class T, class Hash = std::hash<Key>, class Equal = std::equal_to<Key>>
using unordered_multimap = std::unordered_multimap<Key, T, Hash, Equal, allocator<std::pair<const Key, T>>>;

// An array in persistent memory whose length is set when it is made, and whose every index is checked.
template <class T>
class array {
 public:
  using value_type = T;
  using allocator_type = allocator<T>;

  array() = default;
  explicit array(std::size_t size) : items_(size) {}
  array(std::size_t size, const T& value) : items_(size, value) {}
  array(std::initializer_list<T> items) : items_(items) {}

  std::size_t size() const noexcept { return items_.size(); }
  bool empty() const noexcept { return items_.empty(); }
  // Both throw std::out_of_range, which makes an nv::region take its writes back.
  decltype(auto) operator[](std::size_t index) { return items_.at(index); }
  decltype(auto) operator[](std::size_t index) const { return items_.at(index); }

  auto begin() noexcept { return items_.begin(); }
  auto end() noexcept { return items_.end(); }
  auto begin() const noexcept { return items_.begin(); }
  auto end() const noexcept { return items_.end(); }

 private:
  vector<T> items_;
};

// Holds the locks, if any, for a scope that is one region. If an exception, a cancellation or pthread_exit()
// leaves the scope, it calls nvabort() before it unlocks. Give it the locks: a lock_guard inside it would
// unlock first, and show others half an update. A lock_guard alone makes a region too, but undoes nothing.
template <class... Locks>
class [[nodiscard]] region {
 public:
  explicit region(Locks&... locks) : locks_(locks...) { nvbegin(); }
  ~region() { departures() > departures_ ? nvabort() : nvend(); }
  region(const region&) = delete;
  region& operator=(const region&) = delete;

 private:
  // Forced unwinding is no uncaught exception.
  static int departures() { return std::uncaught_exceptions() + (nvunwinding() ? 1 : 0); }

  std::scoped_lock<Locks...> locks_;
  int departures_ = departures();
};

namespace detail {

// Ends its region even under an exception, for code that cleans up after itself.
struct plain_region {
  plain_region() { nvbegin(); }
  ~plain_region() { nvend(); }
  plain_region(const plain_region&) = delete;
  plain_region& operator=(const plain_region&) = delete;
};

[[noreturn]] inline void fail(int error, const std::string& name, const std::string& reason) {
  throw std::system_error(error, std::generic_category(), "the persistent object \"" + name + "\" " + reason);
}

template <class T>
T* find_sized(const std::string& name) {
  if (const char* objection = objection_to<T>()) fail(ENOTSUP, name, objection);
  nvobject found;
  if (nvdescribe(name.c_str(), &found) != 0) {
    if (errno == ENOENT) return nullptr;
    fail(errno, name, "cannot be found");
  }
  if (found.version != layout_version_of<T>)
    fail(EPROTO, name,
         "has layout version " + std::to_string(found.version) + ", not " +
             std::to_string(layout_version_of<T>));
  if (found.size != sizeof(T))
    fail(EEXIST, name, "has " + std::to_string(found.size) + " bytes, not " + std::to_string(sizeof(T)));
  return std::launder(static_cast<T*>(found.address));
}

}  // namespace detail

// Makes an object without a name. Call it in the region that stores the pointer, or a crash can leak it.
template <class T, class... Arguments>
T* construct(Arguments&&... arguments) {
  detail::note_allocated<T>();
  const detail::plain_region whole;
  T* place = allocator<T>().allocate(1);
  try {
    if constexpr (std::is_constructible_v<T, Arguments...>) {
      return ::new (static_cast<void*>(place)) T(std::forward<Arguments>(arguments)...);
    } else {
      return ::new (static_cast<void*>(place)) T{std::forward<Arguments>(arguments)...};
    }
  } catch (...) {
    detail::free_block(place);
    throw;
  }
}

// Destroys and frees an object, with its name if it has one.
template <class T>
void destroy(T* object) {
  if (object == nullptr) return;
  const detail::plain_region whole;
  object->~T();
  detail::free_block(object);
}

// A persistent type has no virtual destructor, so this does not convert from a derived class's.
template <class T>
struct deleter {
  static_assert(!std::is_array_v<T>, "an nv::unique_ptr owns one object: use nv::array or nv::vector");
  deleter() = default;
  template <class U, class = std::enable_if_t<std::is_same_v<const U, T>>>
  constexpr deleter(const deleter<U>& /*other*/) noexcept {}

  void operator()(T* object) const { nv::destroy(const_cast<std::remove_cv_t<T>*>(object)); }
};

// Owns an object that make_unique() or construct() has made, and may itself be persistent.
template <class T>
using unique_ptr = std::unique_ptr<T, deleter<T>>;

// As construct(), call it in the region that stores the pointer.
template <class T, class... Arguments>
unique_ptr<T> make_unique(Arguments&&... arguments) {
  return unique_ptr<T>(nv::construct<std::remove_cv_t<T>>(std::forward<Arguments>(arguments)...));
}

// Null if there is no such name. Throws std::system_error if it has another size than T (EEXIST), or another
// layout version or layout (EPROTO), be it only in the elements of a container. With private pages, it also
// throws (ENOTSUP) if T holds a std::atomic, or may lead to a class that does.
template <class T>
T* find(const std::string& name) {
  T* found = detail::find_sized<T>(name);
  if (found == nullptr) return nullptr;
  if (const std::string difference = detail::compare_layout<T>(found); !difference.empty())
    detail::fail(EPROTO, name,
                 difference + ". Migrate it, or call nv::accept_layout if its data is still right");
  return found;
}

// As find(), but takes the program's word that the object can be read with today's layouts, and keeps those.
template <class T>
T* accept_layout(const std::string& name) {
  T* found = detail::find_sized<T>(name);
  if (found != nullptr) detail::write_layout<T>(found);
  return found;
}

// Neither a crash nor another thread sees the object half made. If threads race to make it, each may
// construct one, and all but one of those are destroyed again.
template <class T, class... Arguments>
T& find_or_construct(const std::string& name, Arguments&&... arguments) {
  if (T* found = find<T>(name)) return *found;
  const detail::plain_region whole;
  T* made = construct<T>(std::forward<Arguments>(arguments)...);
  while (nvname(made, sizeof(T), name.c_str(), layout_version_of<T>) != 0) {
    try {
      if (errno != EEXIST) detail::fail(errno, name, "cannot be named");
      if (T* found = find<T>(name)) return destroy(made), *found;
    } catch (...) {
      destroy(made);
      throw;
    }
  }
  detail::write_layout<T>(made);
  return *made;
}

}  // namespace nv

template <>
struct std::hash<nv::string> {
  using is_transparent = void;
  // Stored tables depend on its values, and on its not being noexcept: that makes each node keep its hash.
  std::size_t operator()(std::string_view text) const { return nv::detail::stable_hash(text); }
};

// std::equal_to<> in its place would rename the tables' types, and stores know classes by their names.
template <>
struct std::equal_to<nv::string> {
  using is_transparent = void;
  bool operator()(std::string_view a, std::string_view b) const noexcept { return a == b; }
};

#endif
