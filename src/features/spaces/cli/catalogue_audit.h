// The part of a census that concerns spaces and pools.
#pragma once

#include "cli/extension.h"
#include "features/spaces/layout.h"

namespace nv::spaces {

// A space's cli::Segment::details.
struct SpaceDetails {
  // A name in the space, or a domain.
  struct Member {
    cli::NamedObject entry;
    std::string name;
    cli::Claim claim;
    bool is_domain;
  };

  std::vector<std::string> grants;
  std::vector<Member> members;   // As the catalogue lists them.
  std::vector<Address> domains;  // Their blocks.
};

// Adds the segments, with this owner.
void read_catalogue(cli::Reader& reader, cli::Census& census, std::span<const cli::NamedObject> entries,
                    cli::Extension& owner);
void audit_segments(cli::Reader& reader, cli::Census& census);

// parts.cpp: the space or pool that a flag names, and what restoring it alone replaces.

struct Choice {
  bool is_pool;
  std::string wanted;  // A pool's name, or a space's id.

  std::string title() const;
  // Null if there is none.
  const cli::Segment* find(const cli::Census& census) const;
  bool find_graft(const cli::Census& earlier, const cli::Census& present, cli::Graft& graft,
                  store::Error& error) const;
};

// summary.cpp: what nvthreads inspect says of spaces and pools.

std::unique_ptr<cli::Section> summarise(const cli::Census& census);

}  // namespace nv::spaces
