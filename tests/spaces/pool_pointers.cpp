// The C++ part of nvpool.h. The second run finds what the first has made.
#include <nvpool.h>

#include "../support/check.h"
#include "../support/errors.hpp"

namespace {

struct Node {
  long value;
  nv::pool_ptr<Node> next;
};

struct Fussy {
  explicit Fussy(nvpool_id& own) { throw own = nvpool_id_of(this); }
};

void build(nvpool* pool) {
  const nv::attachment attached(pool);
  const nv::pool_ptr<Node> head = nv::pool_root<Node>(pool);
  CHECK(!head->next && head->next == nullptr);
  for (long value = 1; value <= 10; ++value) head->next = nv::make_pooled<Node>(pool, value, head->next);
  const nv::pool_ptr<Node> first = std::exchange(head->next, head->next->next);
  nv::destroy_pooled(first);
  CHECK(first.get() == nullptr && error_of([&] { first->value = 0; }) == ESTALE);
  CHECK(error_of([] { nv::pool_ptr<Node>()->value = 0; }) == EFAULT);
  nvpool_id abandoned = NVPOOL_NULL;
  try {
    nv::make_pooled<Fussy>(pool, abandoned);
  } catch (nvpool_id) {
  }
  CHECK(abandoned != NVPOOL_NULL && nvpool_pointer(abandoned) == nullptr);
}

}  // namespace

int main() {  // NOLINT(bugprone-exception-escape)
  nvpool* pool = nvpool_open("list");
  CHECK(error_of([] { const nv::attachment attached(nullptr); }) == EINVAL);
  fputs(pool == nullptr ? "built " : "found ", stdout);
  if (pool == nullptr) build(pool = nvpool_create("list", MIB));
  {
    const nv::attachment attached(pool, NVPOOL_READ_ONLY);
    for (nv::pool_ptr<const Node> node = nv::pool_root<Node>(pool)->next; node; node = node->next)
      printf("%ld", (*node).value);
  }
  return nvpool_close(pool);
}
