// The part of a census that concerns segments and nested arenas, which the features' extensions list.
#pragma once

#include "cli/audit/census.h"
#include "cli/audit/metadata.h"

namespace nv::cli {

// Needs the heap's blocks and objects, and takes those of hidden names out of them.
void audit_segments(Reader& reader, Census& census);

// Adds the findings and edits for an arena in the holder's memory.
Metadata::Audit audit_arena(Reader& reader, Census& census, Holdings& holder, heap::Arena arena,
                            const std::string& title, std::vector<Claim> claims = {}, size_t slack = 0);

// A finding whose remedy removes a hidden name.
void remove_hidden_name(Reader& reader, Census& census, const NamedObject& name, std::string damage,
                        std::string remedy);

// extent_tables.cpp: auditing the tables that say whose each extent is.

// Gives the census's segments their extents.
void read_extent_tables(Reader& reader, Census& census);

// Where the store keeps that byte of the heap or a segment, after an edit that gives its chunk an extent if
// it has none. Returns 0 if no extent is free.
Address provide_extent(Census& census, Memory& memory, Address address);

}  // namespace nv::cli
