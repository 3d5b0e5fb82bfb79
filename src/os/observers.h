// A list of those who want to hear of a layer's events.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>

namespace nv::os {

// They are called in the order in which they were added. Callers of add() take turns, but any thread may be
// walking the list meanwhile.
template <class Observer, size_t kMost = 8>
class Observers {
 public:
  // Does nothing for one that is in the list.
  void add(Observer& observer) {
    if (std::find(begin(), end(), &observer) != end()) return;
    const size_t count = count_.load(std::memory_order_relaxed);
    if (count == kMost) std::abort();
    observers_[count] = &observer;
    count_.store(count + 1, std::memory_order_release);
  }

  Observer* const* begin() const { return observers_.data(); }
  Observer* const* end() const { return begin() + count_.load(std::memory_order_acquire); }
  bool empty() const { return begin() == end(); }

  template <class Event, class... Arguments>
  void notify(Event event, Arguments&&... arguments) const {
    for (Observer* observer : *this) (observer->*event)(arguments...);
  }

  template <class Event, class... Arguments>
  void notify_in_reverse(Event event, Arguments&&... arguments) const {
    for (Observer* const* next = end(); next != begin(); --next) (next[-1]->*event)(arguments...);
  }

  // Asks each until one says yes.
  template <class Question, class... Arguments>
  bool any(Question question, Arguments&&... arguments) const {
    return std::any_of(begin(), end(),
                       [&](Observer* observer) { return (observer->*question)(arguments...); });
  }

 private:
  std::array<Observer*, kMost> observers_{};
  std::atomic<size_t> count_{0};
};

}  // namespace nv::os
