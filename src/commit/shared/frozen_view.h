// A snapshot as the inspector is shown it, one stripe at a time. For the keeper.
#pragma once

#include "commit/validator.h"
#include "commit/shared/shared_pages.h"

namespace nv::commit {

class FrozenStripe final : public Frozen {
 public:
  // While the world is stopped.
  static void note_snapshot();

  // `pages` are what the stripe held.
  FrozenStripe(Address stripe, std::span<const Page, kStripePages> pages);

  void inspect(size_t page);
  bool read(Address address, void* to, size_t size) override;

 private:
  Territory territory_;
  Address address_;  // 0 if there is nothing to inspect.
  std::span<const Page, kStripePages> pages_;
  Address cached_at_ = 0;
  bool is_cached_ = false;
  Page cache_;
};

}  // namespace nv::commit
