// Domains in the store. Each is one named block, which holds an arena.
#pragma once

#include <string_view>

#include "views/ids.h"

namespace nv::views {

// What the names of their blocks begin with.
constexpr std::string_view kDomainPrefix = "nvthreads:memdom:";

// These are called as those of views.h are. The first hides the domains that a store holds, as soon as it is
// open.
void adopt_stored_domains();
long open_persistent_domain(std::string_view name);
long destroy_persistent_domain(DomainId domain);

// While one exists, no persistent domain comes or goes. It waits at a safepoint.
class PersistentTurn {
 public:
  PersistentTurn();
  ~PersistentTurn();
  PersistentTurn(const PersistentTurn&) = delete;
  PersistentTurn& operator=(const PersistentTurn&) = delete;

  // In a forked child.
  static void reset();
};

}  // namespace nv::views
