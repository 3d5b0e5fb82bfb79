// Finds the types of an aggregate's members, in C++17. A part of nvthreads.hpp.
//
// The aggregate is initialised, in code that never runs, from a probe that converts to anything. The
// conversion that the compiler picks names the member's type, and goes on to the next member.
#ifndef NVTHREADS_MEMBERS_HPP
#define NVTHREADS_MEMBERS_HPP

#include <algorithm>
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
// Each member takes two of the compiler's levels of instantiation.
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
  friend void visit_next(next_member<Visitor, Walk> /*tag*/, Visitor& visitor) {
    using Rest = typename Walk::template after<Member>;
    visitor.template member<Member>(Walk::template length_of<Member>());
    Rest::visit(visitor, Rest::later_fillers());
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
    // Each use costs the following members a level of instantiation, so the one that leads on comes first.
    using Rest = typename Walk::template after<Member>;
    Rest::visit(value_of<Visitor&>(), Rest::later_fillers());
    value_of<Visitor&>().template member<Member>(0);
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

  // The fewest that complete the initialiser, or at least most_fillers. They are tried in batches.
  template <std::size_t kFirst, std::size_t... kStep>
  static constexpr std::size_t count_fillers(std::index_sequence<kStep...> /*steps*/) {
    if constexpr ((takes<kFirst + kStep> || ...)) {
      return std::min({(takes<kFirst + kStep> ? kFirst + kStep : most_fillers)...});
    } else if constexpr (kFirst < most_fillers) {
      return count_fillers<kFirst + sizeof...(kStep)>(std::make_index_sequence<16>());
    } else {
      return most_fillers;
    }
  }
  static constexpr std::size_t count_fillers() { return count_fillers<0>(std::make_index_sequence<1>()); }

  // Those that follow the next member.
  static constexpr auto later_fillers() {
    return std::make_index_sequence<std::max<std::size_t>(count_fillers(), 1) - 1>();
  }

  template <class Member>
  using after = members<Visitor, T, Seen..., Member>;

  // The length is at least kLow, and less than kHigh.
  template <class Member, class Fillers, std::size_t kLow = 1, std::size_t kHigh = longest_array + 1>
  static constexpr std::size_t search_length() {
    // Most members are no array, and trying a long array is slow.
    constexpr std::size_t kTried = kLow == 1 ? 2 : kHigh > longest_array ? longest_array : (kLow + kHigh) / 2;
    if constexpr (kLow + 1 == kHigh) {
      return kLow;
    } else if constexpr (decltype(repeat<Member>(std::make_index_sequence<kTried>(), Fillers()))::value) {
      return search_length<Member, Fillers, kTried, kHigh>();
    } else {
      return search_length<Member, Fillers, kLow, kTried>();
    }
  }

  template <class Member>
  static constexpr std::size_t length_of() {
    constexpr std::size_t kLength =
        search_length<Member, std::make_index_sequence<after<Member>::count_fillers()>>();
    // Some constructors take any two values of one type, for a range.
    return kLength == 2 && std::is_class_v<Member> && !std::is_aggregate_v<Member> ? 1 : kLength;
  }

  template <std::size_t... kFiller>
  static void visit(Visitor& visitor, std::index_sequence<kFiller...> /*later_fillers*/) {
    constexpr bool kIsStuck = count_fillers() >= most_fillers || sizeof...(Seen) == most_members;
    if constexpr (!kIsStuck && (count_fillers() != 0 || takes<1>)) {
      if (false)
        ::new (value_of<void*>()) T{{value_of<Seen>()}..., probe<Visitor, members>(), filler<kFiller>()...};
      visit_next(next_member<Visitor, members>(), visitor);
    } else if constexpr (kIsStuck || decltype(leave_one_empty(0))::value) {
      visitor.give_up();
    }
  }
};

template <class T, class Visitor>
void visit_members(Visitor& visitor) {
  members<Visitor, T>::visit(visitor, members<Visitor, T>::later_fillers());
}

}  // namespace nv::detail

#pragma GCC diagnostic pop

#endif
