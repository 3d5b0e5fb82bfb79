// Starting vaults, showing and hiding them, and following threads.
#include "commit/segments/segments.h"

#include <sys/mman.h>

#include "commit/segments/restrictions.h"
#include "commit/succession/heir.h"
#include "commit/succession/inherited_memory.h"
#include "commit/files/loan_board.h"
#include "commit/files/loans.h"
#include "commit/private/private_pages.h"
#include "commit/regions/lock_proxies.h"
#include "commit/segments/segment_access.h"
#include "commit/segments/segment_life.h"
#include "commit/working_copy.h"

namespace nv::commit {

constinit VaultClient* vault_client = nullptr;
NV_PER_THREAD VaultId window_vault = 0;
NV_PER_THREAD VaultId childs_window = 0;

namespace {

class NoClient final : public VaultClient {
  void reveal(Address /*address*/) override {}
  void explain(Address /*address*/, Access /*access*/, os::Text& /*line*/) override {}
  void follow() override {}
  void thread_started(bool /*reused*/) override {}
  void thread_leaving() override {}
  void forked() override {}
};
constinit NoClient no_client;

constinit std::atomic<VaultId> windows[process::kMaxThreads] = {};

struct ForkedVault {
  ByteRange range;
  std::byte* copy;
};
NV_PER_THREAD os::Array<ForkedVault> forked_vaults;

// If the thread has allocated outside a region, others depend on it, and should not have to wait for its next
// release.
void hide_on_request(Mount& mount) {
  if (std::exchange(mount.was_written, false)) close_vault(mount.vault, true);
  hide_mount(mount);
}

bool make_room_in_working_file(store::Error& error) {
  if (!working_file->is_open() && has_seals)
    return error.set(EBUSY, "without a store, spaces and pools must be used before a view is sealed");
  const long result = working_file->is_open()
                          ? working_file->resize(kWorkingFileSize)
                          : working_file->create_in_memory("nvthreads-working-copy", kWorkingFileSize);
  return result == 0 ||
         error.set(result, "cannot make room for spaces and pools (memfd_create): ", os::Errno{result});
}

}  // namespace

bool start_vaults(store::Error& error) {
  if (vault_client != nullptr) return true;
  process::catch_up_mappings();
  if (!is_unmapped(os::kVaultZone)) {
    return error.set(EADDRINUSE, "the program has mapped something between ", os::Hex{os::kVaultZone.begin},
                     " and ", os::Hex{os::kVaultZone.end}, ", where spaces, pools and mapped files must lie");
  }
  if (!make_room_in_working_file(error) || !start_frames(error)) return false;
  if (!shadowed.empty()) shadowed.end = os::kVaultZone.end;
  vault_client = &no_client;
  process::zone_in_use = process::vault_zone_in_use = true;
  return true;
}

bool start_vaults(VaultClient& client, store::Error& error) {
  if (!start_vaults(error)) return false;
  vault_client = &client;
  return true;
}

void set_window(VaultId vault) {
  if (vault == window_vault) return;
  if (Mount* old = find_mount(window_vault); old != nullptr && old->is_shown) hide_on_request(*old);
  windows[self.index] = window_vault = vault;
  choose_fences();
  if (find_mount(vault) != nullptr) show_mount(vault, kWindowZone.begin, 1, true);
}

bool is_in_any_window(VaultId vault) {
  return std::ranges::any_of(process::all_threads(), [&](const process::Thread& thread) {
    return thread.live() && windows[thread.index()] == vault;
  });
}

bool show_vault(VaultId vault, Address address, bool is_writable) {
  return show_mount(vault, address, vault_table[vault].size, is_writable) != nullptr;
}

bool hide_vault(VaultId vault, bool is_requested) {
  Mount* mount = find_mount(vault);
  if (mount != nullptr && mount->is_shown) is_requested ? hide_on_request(*mount) : hide_mount(*mount);
  return mount != nullptr && mount->key != process::kNoProtectionKey;
}

// No address has this bit, and no key of the client's lacks the next.
Key key_in_vault(VaultId vault, size_t offset) {
  return uint64_t{1} << 62 | (vault * store::kLargestVault + offset);
}

Key key_of_object(const void* object) {
  const Address address = address_of(object);
  const Reached reached =
      is_in_vault_zone(address) ? reach_vault({address, address + 1}, Access::kRead) : Reached{};
  return reached.mount != nullptr ? key_in_vault(reached.mount->vault, reached.offsets().begin) : address;
}

void pass_window(process::ThreadIndex child) {
  if (vault_client != nullptr) windows[child] = childs_window != 0 ? childs_window : window_vault;
}

void begin_with_vaults(bool reused) {
  if (vault_client == nullptr) return;
  if (!reused) forget_mounts();
  // Without a store, a reused process still shows its last thread's space.
  set_window(windows[self.index]);
  childs_window = 0;
  vault_client->thread_started(reused);
}

void leave_vaults() {
  if (vault_client == nullptr) return;
  vault_client->thread_leaving();
  // Without shadows, robust locks that the thread leaves behind have yet to be marked where they lie.
  if (policy != Policy::kNone) set_window(0);
}

void unmount_vaults(bool secret_too) {
  for (Mount& mount : all_mounts()) {
    if (mount.vault != 0 && (secret_too || !vault_table[mount.vault].is_secret)) unmount(mount);
  }
}

void load_vaults_for_fork() {
  prepare_to_lend();
  if (window_vault != 0) reach_vault(ByteRange::sized(kWindowZone.begin, 1), Access::kRead);
  for (Mount& mount : all_mounts()) {
    if (mount.vault != 0 && !mount.is_shown && has_limited_addresses()) unmount(mount);
    if (mount.is_shown) load_frames(mount.vault, {0, store::kLargestVault});
  }
}

void copy_vaults_for_fork() {
  lend_file_vaults();
  if (vault_client != nullptr) vault_client->forking();
  for (const Mount& mount : all_mounts()) {
    if (!mount.is_shown || store::is_file_vault(mount.vault)) continue;
    // Every block ends with a word that is not zero, and the child cannot allocate.
    const size_t start = file_offset_of_vault(mount.vault);
    size_t size = kPageSize;
    for_each_working_data(ByteRange::sized(start, align_up(vault_table[mount.vault].size, kGiB)),
                          [&](ByteRange data) { size = data.end - start; });
    const ByteRange range = ByteRange::sized(mount.view, size);
    forked_vaults.push_back({range, copy_for_fork(range, start)});
    list_vault(mount, range);
    if (!is_forking_heir()) fold_shadows_into(mount.vault, forked_vaults.back().copy);
  }
  if (!forked_vaults.empty())
    os::sys(SYS_madvise, forked_vaults.begin(), forked_vaults.capacity_in_bytes(), MADV_DOFORK);
}

void finish_forking_vaults(bool in_child) {
  for (const auto& [range, copy] : forked_vaults) {
    in_child ? install_fork_copy(copy, range) : os::unmap_private(copy, range.size());
  }
  forked_vaults.release();
  if (!in_child) return finish_lending();
  if (vault_client == nullptr) return;
  std::exchange(vault_client, nullptr)->forked();
  if (policy == Policy::kNone) working_file->forget();
  forget_mounts();
  forget_frames();
  window_vault = 0;
}

void restart_vaults(VaultClient& client) {
  if (store::Error error; !make_room_in_working_file(error)) os::fatal(error.message);
  shadowed.end = os::kVaultZone.end;
  vault_client = &client;
  process::vault_zone_in_use = true;
}

void start_borrowed_vaults() { vault_client = &no_client; }

}  // namespace nv::commit
