// Pools for C++17: a scope guard, and a pointer that can be stored. nvpool.h includes this.
//
//   struct Node {
//     long value;
//     nv::pool_ptr<Node> next;
//   };
//   nv::attachment attached(pool);
//   nv::pool_ptr<Node> head = nv::pool_root<Node>(pool);
//   head->next = nv::make_pooled<Node>(pool, 7, nullptr);
//
// Errors are thrown as std::system_error.
#ifndef NVPOOL_HPP
#define NVPOOL_HPP

#include <cstddef>
#include <new>
#include <system_error>
#include <type_traits>
#include <utility>

#include "nvpool.h"
#include "nvthreads_layouts.hpp"

namespace nv {
namespace detail {

[[noreturn]] inline void refuse_pool_call(const char* call, int error) {
#ifdef __cpp_exceptions
  throw std::system_error(error, std::generic_category(), call);
#else
  static_cast<void>(call), static_cast<void>(error), __builtin_abort();
#endif
}

inline nvpool_id checked_id(nvpool_id id, const char* call) {
  if (id == NVPOOL_NULL) refuse_pool_call(call, errno);
  return id;
}

}  // namespace detail

// Keeps the pool attached for its lifetime, which must end in the thread where it began.
class [[nodiscard]] attachment {
 public:
  explicit attachment(nvpool* pool, int mode = NVPOOL_READ_WRITE) : pool_(pool) {
    if (nvpool_attach(pool, mode) != 0) detail::refuse_pool_call("nvpool_attach", errno);
  }
  ~attachment() { nvpool_detach(pool_); }
  attachment(const attachment&) = delete;
  attachment& operator=(const attachment&) = delete;

 private:
  nvpool* pool_;
};

// An id with a type. It owns nothing, and all zeros are a null one. Following a null or stale one throws.
template <class T>
class pool_ptr {
 public:
  using element_type = T;

  constexpr pool_ptr() noexcept = default;
  constexpr pool_ptr(std::nullptr_t) noexcept {}
  constexpr explicit pool_ptr(nvpool_id id) noexcept : id_(id) {}
  template <class U, class = std::enable_if_t<std::is_same_v<const U, T>>>
  constexpr pool_ptr(pool_ptr<U> other) noexcept : id_(other.id()) {}

  constexpr nvpool_id id() const noexcept { return id_; }
  constexpr explicit operator bool() const noexcept { return id_ != NVPOOL_NULL; }
  // As nvpool_pointer().
  T* get() const noexcept { return static_cast<T*>(nvpool_pointer(id_)); }
  T* operator->() const {
    // A program that only reads must know which classes it expects, too.
    if constexpr (detail::leads_into_pool<pool_ptr>) detail::note_allocated<T>();
    T* object = get();
    if (object == nullptr) detail::refuse_pool_call("nv::pool_ptr", id_ == NVPOOL_NULL ? EFAULT : ESTALE);
    return object;
  }
  T& operator*() const { return *operator->(); }

  friend constexpr bool operator==(pool_ptr a, pool_ptr b) noexcept { return a.id_ == b.id_; }
  friend constexpr bool operator!=(pool_ptr a, pool_ptr b) noexcept { return a.id_ != b.id_; }
  friend constexpr bool operator<(pool_ptr a, pool_ptr b) noexcept { return a.id_ < b.id_; }

 private:
  nvpool_id id_ = NVPOOL_NULL;
};

namespace detail {

template <class T>
pool_ptr<T> sized_root(nvpool* pool) {
  static_assert(std::is_trivially_destructible_v<T> && alignof(T) <= 16);
  if (const char* objection = objection_to<T>())
    refuse_pool_call((std::string("the pool's root ") + objection).c_str(), ENOTSUP);
  return pool_ptr<T>(checked_id(nvpool_root(pool, sizeof(T)), "nvpool_root"));
}

}  // namespace detail

// The root starts as zeros, and no constructor runs. Throws EEXIST if it has another size, and EPROTO if it,
// or anything that its pool_ptrs lead to, has another layout. With private pages, throws ENOTSUP if either
// holds a std::atomic.
template <class T>
pool_ptr<T> pool_root(nvpool* pool) {
  const pool_ptr<T> root = detail::sized_root<T>(pool);
  if (const std::string difference = detail::compare_layout<T>(pool); !difference.empty())
    detail::refuse_pool_call(("the pool's root " + difference +
                              ". Migrate it, or call nv::accept_pool_layout if its data is still right")
                                 .c_str(),
                             EPROTO);
  return root;
}

// As pool_root(), but takes the program's word that the pool can be read with today's layouts, and keeps
// those.
template <class T>
pool_ptr<T> accept_pool_layout(nvpool* pool) {
  const pool_ptr<T> root = detail::sized_root<T>(pool);
  detail::write_layout<T>(pool);
  return root;
}

template <class T, class... Arguments>
pool_ptr<T> make_pooled(nvpool* pool, Arguments&&... arguments) {
  detail::note_allocated<T>();
  static_assert(alignof(T) <= 16);
  const attachment attached(pool);
  struct Block {
    nvpool_id id;
    ~Block() { nvpool_free(id); }
  } block{detail::checked_id(nvpool_alloc(pool, sizeof(T)), "nvpool_alloc")};
  if constexpr (std::is_constructible_v<T, Arguments...>) {
    new (nvpool_pointer(block.id)) T(std::forward<Arguments>(arguments)...);
  } else {
    new (nvpool_pointer(block.id)) T{std::forward<Arguments>(arguments)...};
  }
  return pool_ptr<T>(std::exchange(block.id, NVPOOL_NULL));
}

template <class T>
void destroy_pooled(pool_ptr<T> object) {
  if (!object) return;
  const attachment attached(nvpool_of(object.id()));
  object->~T();
  nvpool_free(object.id());
}

}  // namespace nv

#endif
