// The instructions of a store's stub, and taking a thread out of one.
#include <bit>

#include "arch/gate.h"
#include "arch/registers.h"
#include "arch/stores.h"
#include "arch/x86_64/library/assembler.h"
#include "arch/x86_64/library/layout.h"

#pragma GCC visibility push(hidden)
extern "C" const char nv_store_entry[], nv_store_entered[], nv_store_leaving[], nv_store_trap[];
extern "C" const char nv_review_entry[], nv_review_entered[], nv_review_leaving[], nv_review_end[];
#pragma GCC visibility pop

namespace nv::arch {
namespace {

static_assert(NV_FIRST_ZONE * 8 == kTrackedUnits[0].first && NV_STACK_ZONE * 8 == kRuntimeUnits.first &&
              (NV_FIRST_ZONE + NV_ZONE_COUNT) * 8 == kTrackedUnits[1].first + kTrackedUnits[1].count);
static_assert(NV_STORE_FRAME - NV_STORE_UNREAD - 8 >= kRedZone && NV_SELF_BYPASS == NV_SELF_IN_GATE + 1);

uint8_t slot_of(uint8_t number) {
  return number == kRdi ? NV_STORE_RDI : number == kRsi ? NV_STORE_RSI : number == kRdx ? NV_STORE_RDX : 0;
}

class StubWriter : Assembler {
 public:
  StubWriter(uint8_t* code, const Store& store, StoreStub& stub, Address address)
      : Assembler(code), code_(code), store_(store), stub_(stub), address_(address) {}

  // Returns its size.
  size_t write(const uint16_t* passes) {
    enter();
    std::array<size_t, kTrackedUnits.size()> branches{};
    bytes(0x48, 0x89, 0xf8, 0x48, 0xc1, 0xe8, std::countr_zero(kTrackingUnit));  // rax = rdi / kTrackingUnit
    for (size_t i = 0, done = 0; i < branches.size(); done = kTrackedUnits[i++].first) {
      bytes(0x83, 0xe8, kTrackedUnits[i].first - done, 0x83, 0xf8, kTrackedUnits[i].count);  // sub; cmp
      branches[i] = branch_if_below();
    }
    count_pass(passes);
    store_untracked();
    for (const size_t branch : branches) land(branch);
    ask();
    store_tracked();
    return size();
  }

 private:
  uint8_t here() const { return static_cast<uint8_t>(size()); }
  void save(uint8_t number, uint8_t slot) { bytes(0x48, 0x89, 0x44 | number << 3, 0x24, slot); }
  void load(uint8_t number, uint8_t slot) { bytes(0x48, 0x8b, 0x44 | number << 3, 0x24, slot); }
  void restore(uint8_t number) { load(number, slot_of(number)); }
  void move_from_rax(uint8_t number) { bytes(0x48, 0x89, 0xc0 | number); }

  void move_stack(long distance) {
    bytes(0x48, 0x8d, 0xa4, 0x24);
    word(distance);
  }

  size_t branch_if_below() {
    bytes(0x72, 0);
    return size();
  }
  void land(size_t branch) { code_[branch - 1] = static_cast<uint8_t>(size() - branch); }

  void call_through(size_t field) {
    bytes(0xff, 0x15);
    word(static_cast<long>(field - (size() + 4)));
  }

  void return_to_site() { copy(make_jump(address_ + size(), stub_.site + store_.original.size)); }

  // popf is slow, and these are all the flags that a stub changes.
  void restore_flags_and_rax() {
    load(kRax, NV_STORE_FLAGS);
    bytes(0x04, 0x7f, 0x9e);  // add $127,%al; sahf
    restore(kRax);
  }

  void enter() {
    move_stack(-NV_STORE_FRAME);
    stub_.marks.has_frame = here();
    save(kRax, NV_STORE_RAX);
    save(kRdi, NV_STORE_RDI);
    stub_.marks.has_address = here();
    copy(store_.load_address.all());
    bytes(0x9f, 0x0f, 0x90, 0xc0);  // lahf; seto %al
    save(kRax, NV_STORE_FLAGS);
    stub_.marks.has_flags = here();
  }

  void count_pass(const uint16_t* passes) {
    bytes(0x48, 0xb8);  // movabs $passes,%rax
    copy(std::bit_cast<std::array<uint8_t, 8>>(passes));
    bytes(0x66, 0xff, 0x00, 0x75, 0x06);  // incw (%rax); jnz over the call
    call_through(offsetof(StoreStub, review));
  }

  void store_untracked() {
    restore_flags_and_rax();
    restore(kRdi);
    move_stack(NV_STORE_FRAME);
    stub_.marks.untracked_store = here();
    copy(store_.original.all());
    stub_.marks.untracked_end = here();
    return_to_site();
  }

  // Leaves the answer in the scratch register, or for a string in rdi.
  void ask() {
    stub_.marks.tracked = here();
    save(kRsi, NV_STORE_RSI);
    save(kRdx, NV_STORE_RDX);
    stub_.marks.has_arguments = here();
    copy(store_.load_extra.all());
    StoreShape shape = store_.shape;
    shape.site = stub_.number;
    bytes(0xbe);  // mov $shape,%esi
    word(std::bit_cast<int32_t>(shape));
    call_through(offsetof(StoreStub, note));
    stub_.marks.has_answer = here();
    if (store_.shape.is_string != 0) {
      restore(kRdi);
      bytes(0x48, 0x29, 0xc7);  // sub %rax,%rdi
      save(kRdi, NV_STORE_BIAS);
    }
    const uint8_t pointer = store_.scratch == kRsi ? kRsi : kRdi;
    move_from_rax(pointer);
    restore(pointer == kRsi ? kRdi : kRsi);
    restore(kRdx);
    restore_flags_and_rax();
  }

  void store_tracked() {
    const uint8_t scratch = store_.scratch;
    stub_.marks.store = here();
    copy(store_.redirected.all());
    stub_.marks.has_stored = here();
    if (store_.shape.is_string != 0) {
      load(kRdx, NV_STORE_BIAS);
      bytes(0x48, 0x8d, 0x3c, 0x17);  // lea (%rdi,%rdx),%rdi
    }
    stub_.marks.has_own_pointer = here();
    load(scratch, NV_STORE_DONE);
    bytes(0xc6, scratch, kStoreDone);  // movb $kStoreDone,(scratch)
    stub_.marks.is_done = here();
    restore(scratch);
    move_stack(NV_STORE_FRAME);
    stub_.marks.end = here();
    return_to_site();
  }

  uint8_t* code_;
  const Store& store_;
  StoreStub& stub_;
  Address address_;
};

// A stub's frame, as a handler finds it.
class Frame {
 public:
  explicit Frame(ucontext_t& context) : registers_(context.uc_mcontext.gregs) {}

  greg_t& slot(size_t offset) const { return *reinterpret_cast<greg_t*>(registers_[REG_RSP] + offset); }
  void restore(uint8_t number) const {
    const int name = number == kRdi ? REG_RDI : number == kRsi ? REG_RSI : number == kRdx ? REG_RDX : REG_RAX;
    registers_[name] = slot(slot_of(number));
  }
  void restore_flags() const {
    constexpr greg_t kOfLahf = 0xd5;
    constexpr int kOverflowBit = 11;
    const greg_t saved = slot(NV_STORE_FLAGS);
    registers_[REG_EFL] &= ~(kOfLahf | greg_t{1} << kOverflowBit);
    registers_[REG_EFL] |= (saved >> 8 & kOfLahf) | (saved & 1) << kOverflowBit;
  }
  void restore_string_pointer() const { registers_[REG_RDI] += slot(NV_STORE_BIAS); }
  void tell_done() const { *reinterpret_cast<volatile uint8_t*>(slot(NV_STORE_DONE)) = kStoreDone; }
  void leave() const { registers_[REG_RSP] += NV_STORE_FRAME; }

 private:
  greg_t* registers_;
};

// Before the store has begun.
void go_back(const Frame& frame, const StoreStub::Marks& marks, size_t offset) {
  if (offset >= marks.has_answer) frame.tell_done();
  if (offset >= marks.has_arguments) {
    frame.restore(kRsi);
    frame.restore(kRdx);
  }
  if (offset >= marks.has_flags) frame.restore_flags();
  if (offset >= marks.has_address) {
    frame.restore(kRax);
    frame.restore(kRdi);
  }
}

// At the store, which as a string may be partly done, or after it.
void finish(const Frame& frame, const StoreStub& stub, size_t offset) {
  const bool is_string = stub.marks.has_own_pointer != stub.marks.has_stored;
  if (is_string && offset < stub.marks.has_own_pointer) frame.restore_string_pointer();
  if (offset < stub.marks.is_done) frame.tell_done();
  frame.restore(stub.scratch);
}

}  // namespace

std::optional<StoreStub> assemble_store_stub(const Store& store, Address site, uint16_t number,
                                             const uint16_t* passes, Address address) {
  StoreStub stub{{}, address_of(nv_store_entry), address_of(nv_review_entry), site, number, store.scratch,
                 {}};
  std::array<uint8_t, 2 * sizeof stub> code{};
  if (StubWriter(code.data(), store, stub, address).write(passes) > stub.code.size()) return std::nullopt;
  std::copy_n(code.begin(), stub.code.size(), stub.code.begin());
  return stub;
}

bool is_in_store_entry(Address place) {
  return place >= address_of(nv_store_entry) && place < address_of(nv_review_end);
}

bool return_to_store_stub(ucontext_t& context) {
  const Address place = program_counter(context);
  const auto is_between = [&](const char* begin, const char* end) {
    return place >= address_of(begin) && place < address_of(end);
  };
  const bool is_entering = is_between(nv_store_entry, nv_store_entered);
  if (!is_entering && !is_between(nv_store_leaving, nv_review_entered) &&
      !is_between(nv_review_leaving, nv_review_end)) {
    return false;
  }
  set_program_counter(context, *reinterpret_cast<const Address*>(stack_pointer(context)));
  set_stack_pointer(context, stack_pointer(context) + sizeof(Address));
  const Frame frame(context);
  if (is_entering) frame.slot(NV_STORE_DONE) = static_cast<greg_t>(address_of(&frame.slot(NV_STORE_UNREAD)));
  return place == address_of(nv_store_trap);
}

void leave_store_stub(const StoreStub& stub, ucontext_t& context) {
  const StoreStub::Marks& marks = stub.marks;
  const size_t offset = program_counter(context) - address_of(&stub);
  const bool is_untracked = offset >= marks.untracked_store && offset < marks.tracked;
  if (const Frame frame(context); offset >= marks.has_frame && offset < marks.end && !is_untracked) {
    offset < marks.store ? go_back(frame, marks, offset) : finish(frame, stub, offset);
    frame.leave();
  }
  const bool has_stored = offset >= marks.has_stored || offset == marks.untracked_end;
  set_program_counter(context, stub.site + (has_stored ? stub.original().size() : 0));
}

}  // namespace nv::arch
