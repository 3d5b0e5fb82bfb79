// Reports in the manner of AddressSanitizer's, and the memory of recent frees that they draw on.
#pragma once

#include "features/checked/checked.h"
#include "features/checked/place.h"

namespace nv::checked {

// These need a RuntimeScope. A block that is freed without the first has no record.
void note_free(ByteRange object, Address caller);
void confirm_free(Address block);

// `address` is the first byte that may not be used.
[[noreturn]] void report_access(const Access& access, Address address, const Frame& frame);
[[noreturn]] void report_free(Address address, const Frame& frame);

// The first line of any report.
os::Text headline(std::string_view level, std::string_view kind, Address address);

}  // namespace nv::checked
