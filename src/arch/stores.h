// Finding the program's stores where they happen: stubs that run one store each, and the jumps to them.
//
// A stub asks nv_note_store() where to write, if the address is a tracked one, and then runs the program's
// own instruction there. Nothing is emulated, and no register or flag changes but as the instruction changes
// it. A signal that finds a thread in a stub takes it out, so handlers and unwinders see only the program's
// code. Which sites to patch, and where to find memory for stubs, is for the layer above.
#pragma once

#include <optional>
#include <span>

#include "arch/native.h"

namespace nv::arch {

// Addresses are told apart in units of this size, and these are the units that stubs treat as tracked.
constexpr size_t kTrackingUnit = size_t{1} << 39;
struct TrackedUnits {
  uint8_t first;
  uint8_t count;
};
constexpr std::array<TrackedUnits, 2> kTrackedUnits = {{{96, 3}, {120, 48}}};
// The stacks of the runtime lie here. No store is noted on any other stack between the tracked units.
constexpr TrackedUnits kRuntimeUnits = {112, 8};

#pragma GCC visibility push(hidden)
extern "C" {
// The layer above defines these two. They run with `busy` raised, and may use no vector register.
// Returns the address at which to write instead. For a masked store, `extra` has a bit for each element that
// is written, and for a string it is the number of elements. Once the store has run or been given up,
// kStoreDone is written to the byte that `*done` points at.
Address nv_note_store(Address address, StoreShape shape, uint64_t extra, void** done);
// A stub's count of untracked stores has wrapped. This is called only from the program's own code.
void nv_review_store(Address in_stub);

// For those two: calls a function that is compiled as usual, on the stack with that top unless it is 0.
void nv_call_keeping_vectors(void (*function)(void*), void* argument, Address top);
}
#pragma GCC visibility pop
constexpr uint8_t kStoreDone = 1;

// The library that decodes instructions, and its functions.
extern const char* const kDecoderLibrary;
extern const std::array<const char*, 2> kDecoderFunctions;
using Decoder = std::array<void*, 2>;

// Nothing if the code is no store that a stub can run, as for one that writes the stack or many places.
std::optional<Store> decode_store(const Decoder& decoder, std::span<const uint8_t> code);

// Nothing if it does not fit. `passes` is the count that nv_review_store() speaks of.
std::optional<StoreStub> assemble_store_stub(const Store& store, Address site, uint16_t number,
                                             const uint16_t* passes, Address address);

// Whether it is on the way between a stub and nv_note_store() or nv_review_store().
bool is_in_store_entry(Address place);

// Both are for the handler of a signal. The first takes the thread back to its stub, if it is on the way
// between that and the two functions above. It stops there by itself if `attention` is set, by a fault for
// which this returns true.
bool return_to_store_stub(ucontext_t& context);
// Leaves the context at the stub's site, or behind it if the store has run.
void leave_store_stub(const StoreStub& stub, ucontext_t& context);

// A patch replaces only the site's own instruction, so that no branch target moves. If that is shorter than a
// jump, the bytes after it are the top of the displacement, and decide where the stub must lie. Each `form`,
// counted from 0, takes in one more of them.
constexpr size_t kLongestPatch = 7;
using PatchBytes = std::array<uint8_t, kLongestPatch>;

size_t count_patch_forms(size_t length);
// How many bytes the CPU reads as the jump.
inline size_t size_of_patch(size_t form) { return kJumpSize + form; }

struct StubWindow {
  Address begin;
  size_t size;
};
// Where a stub may lie so that the site is within its reach.
StubWindow window_near(Address site);
// The same so that the patch can lead to it. `code` is what lies at the site.
StubWindow window_of_patch(Address site, size_t length, size_t form, const PatchBytes& code);
PatchBytes make_patch(Address site, size_t form, Address stub);
Address target_of_patch(Address site, size_t form, const PatchBytes& code);

// Whether other threads may be running the code while change_code() changes it.
bool can_change_running_code(Address site);
// Replaces one instruction, or its start, in writable code.
void change_code(Address site, std::span<const uint8_t> bytes);

}  // namespace nv::arch
