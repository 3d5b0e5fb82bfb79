// Finds the types of an aggregate's members, in C++17. A part of nvthreads.hpp.
//
// The aggregate is initialised, in code that never runs, from a probe that converts to anything. The
// conversion that the compiler picks names the member's type, and goes on to the next member.
#ifndef NVTHREADS_MEMBERS_HPP
#define NVTHREADS_MEMBERS_HPP

#include <cstddef>
#include <new>
#include <type_traits>
#include <utility>

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wconversion"
#pragma GCC diagnostic ignored "-Wmissing-braces"
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
#pragma GCC diagnostic ignored "-Wunused-function"
#ifdef __clang__
#pragma GCC diagnostic ignored "-Wbraced-scalar-init"
#else
#pragma GCC diagnostic ignored "-Wnon-template-friend"
#endif

namespace nv::detail {

// A longer array counts as this long.
inline constexpr std::size_t longest_array = 1024;
// Each member takes a few of the compiler's levels of instantiation.
inline constexpr std::size_t most_members = 128;
// Members without a default constructor must be given a value, and so must all the elements before them.
inline constexpr std::size_t most_fillers = 320;

template <class T, std::size_t = 0>
T value_of() {
  __builtin_trap();
}

template <class Visitor, class T, class... Seen>
struct members;

// The conversions are private, so that a member's own constructor templates, such as optional's, cannot use
// them.
template <std::size_t>
class filler {
 public:
  filler() = default;
  filler(const filler&) = delete;

 private:
  template <class, class, class...>
  friend struct members;
  template <class Member>
  operator Member() && {
    __builtin_trap();
  }
};

// Declares the function that visits the next member. next_member_is defines it, once the type is known.
template <class Visitor, class Walk>
struct next_member {
  friend void visit_next(next_member, Visitor& visitor);
};

template <class Visitor, class Walk, class Member>
struct next_member_is {
  friend void visit_next(next_member<Visitor, Walk>, Visitor& visitor) {
    Walk::template go_on<Member>(visitor);
  }
};

template <class Visitor, class Walk>
class probe {
 public:
  probe() = default;
  probe(const probe&) = delete;

 private:
  friend Walk;
  template <class Member>
  operator Member() && {
    static_assert(sizeof(next_member_is<Visitor, Walk, Member>) != 0);
    visit_next(next_member<Visitor, Walk>(), value_of<Visitor&>());
    __builtin_trap();
  }
};

// Visits the members of T after the first few, whose types are `Seen`. For an array that is the type of an
// element: in braces, one value stands for a whole member of either kind.
//
// The visitor has member<Type>(length), and give_up() for members that cannot be reached.
template <class Visitor, class T, class... Seen>
struct members {
  template <class U = T, std::size_t... kFiller>
  static auto fill(std::index_sequence<kFiller...>)
      -> decltype(U{{value_of<Seen>()}..., filler<kFiller>()...}, void(), std::true_type());
  static std::false_type fill(...);

  template <class U = T>
  static auto leave_one_empty(int) -> decltype(U{{value_of<Seen>()}..., {}}, void(), std::true_type());
  static std::false_type leave_one_empty(...);

  template <class Member, class U = T, std::size_t... kElement, std::size_t... kFiller>
  static auto repeat(std::index_sequence<kElement...>, std::index_sequence<kFiller...>)
      -> decltype(U{{value_of<Seen>()}..., {value_of<Member, kElement * 0>()...}, filler<kFiller>()...},
                  void(), std::true_type());
  template <class Member>
  static std::false_type repeat(...);

  template <std::size_t kCount>
  static constexpr bool takes = decltype(fill(std::make_index_sequence<kCount>()))::value;

  // The fewest that complete the initialiser, or more than most_fillers.
  template <std::size_t kCount = 0>
  static constexpr std::size_t count_fillers() {
    if constexpr (kCount > most_fillers) {
      return kCount;
    } else if constexpr (takes<kCount>) {
      return kCount;
    } else {
      return count_fillers<kCount + 1>();
    }
  }

  // The length is at least kLow, and less than kHigh.
  template <class Member, class Fillers, std::size_t kLow = 1, std::size_t kHigh = longest_array + 1>
  static constexpr std::size_t length_of() {
    // Most members are no array, and trying a long array is slow.
    constexpr std::size_t kTried = kLow == 1 ? 2 : kHigh > longest_array ? longest_array : (kLow + kHigh) / 2;
    if constexpr (kLow + 1 == kHigh) {
      return kLow;
    } else if constexpr (decltype(repeat<Member>(std::make_index_sequence<kTried>(), Fillers()))::value) {
      return length_of<Member, Fillers, kTried, kHigh>();
    } else {
      return length_of<Member, Fillers, kLow, kTried>();
    }
  }

  template <std::size_t... kFiller>
  static T* name_next(std::index_sequence<kFiller...>) {
    return ::new T{{value_of<Seen>()}..., probe<Visitor, members>(), filler<kFiller>()...};
  }

  template <class Member>
  static void go_on(Visitor& visitor) {
    using Rest = members<Visitor, T, Seen..., Member>;
    constexpr std::size_t kFillers = Rest::count_fillers();
    constexpr std::size_t kLength = length_of<Member, std::make_index_sequence<kFillers>>();
    // Some constructors take any two values of one type, for a range.
    constexpr bool kMayBeRange = kLength == 2 && std::is_class_v<Member> && !std::is_aggregate_v<Member>;
    visitor.template member<Member>(kMayBeRange ? 1 : kLength);
    Rest::visit(visitor);
  }

  static void visit(Visitor& visitor) {
    constexpr std::size_t kFillers = count_fillers();
    if constexpr (kFillers > most_fillers || sizeof...(Seen) == most_members) {
      visitor.give_up();
    } else if constexpr (kFillers != 0 || takes<1>) {
      if (false) name_next(std::make_index_sequence < kFillers == 0 ? 0 : kFillers - 1 > ());
      visit_next(next_member<Visitor, members>(), visitor);
    } else if constexpr (decltype(leave_one_empty(0))::value) {
      visitor.give_up();
    }
  }
};

}  // namespace nv::detail

#pragma GCC diagnostic pop

#endif
