#include "features/spaces/with_views/domains.h"

#pragma GCC visibility push(default)
#include "smv_lib.h"
#pragma GCC visibility pop

#include "features/spaces/api/entry.h"
#include "features/spaces/objects.h"
#include "features/views/allocation.h"
#include "features/views/persistent.h"
#include "features/views/views.h"
#include "heap/nested_arena.h"
#include "runtime/feature.h"

namespace nv::spaces {
namespace {

// Other libraries have such names too, so they count only beside one that begins "petamem_".
constexpr std::string_view kCommonCalls[] = {"container_create", "domain_create", "domain_free"};

struct DomainsInSpaces final : runtime::Feature, Tenant, views::DomainHost {
  void see_import(std::string_view function, runtime::Program& /*program*/) override {
    calls_common_name |= std::ranges::count(kCommonCalls, function) != 0;
    // The feature of the folder above comes first, and so has seen this import.
    if (use.calls_petamem && calls_common_name) views::expect_views();
  }

  void another_started() override {
    if (!use.has_started || !views::started) return;
    views::domain_host = this;
    use.tenants.add(*this);
    for_each_domain(views::adopt_domain_in);
  }

  bool confines_thread() override { return views::segment_of_view(views::own_view) != 0; }
  bool forbids_killing(SegmentId space) override {
    return views::has_views_or_domains_in(space) && !views::is_manager();
  }
  void leave(SegmentId space) override {
    if (views::has_views_or_domains_in(space)) views::forget_segment(space);
  }

  SegmentId current_segment() override { return current_space(); }
  void start_threads_in(SegmentId space) override { spaces::start_threads_in(space); }
  long allocate() override { return allocate_domain(heap::kNestedBlockSize); }
  void emptying(Address block) override { free_names_in(ByteRange::sized(block, heap::kNestedBlockSize)); }
  void deallocate(Address block) override { free_domain(block); }

  bool calls_common_name = false;
};
NV_FEATURE(DomainsInSpaces, domains_in_spaces);

class InDomain final : public Source {
 public:
  explicit InDomain(int domain = views::kNoDomain) : domain_(static_cast<views::DomainId>(domain)) {}

 private:
  long allocate(Metadata& /*metadata*/, size_t size) override {
    const void* block = views::allocate(domain_, {size, 16, true});
    return block != nullptr ? static_cast<long>(address_of(block)) : -errno;
  }

  long check(Metadata& /*metadata*/, Address block) override {
    const views::DomainId domain = views::find_domain(at(block));
    if (views::segment_of_domain(domain) == 0) return -EINVAL;
    const long result = views::check_privileges(domain, views::kAllocate);
    return result != 0 || views::is_live_block(at(block)) ? result : -EINVAL;
  }

  void deallocate(Metadata& /*metadata*/, Address block) override { views::scrub_and_deallocate(at(block)); }

  views::DomainId domain_;
};

template <class Work>
long with_both(const char* name, Work work) {
  os::Text copy;
  if (const int error = copy_name(name, copy); error != 0) return api::fail(error, -1);
  views::need_views();
  return in_space([&] { return work(copy.view()); });
}

}  // namespace

int container_create() {
  return static_cast<int>(with_both(nullptr, [](std::string_view /*name*/) {
    const long view = views::create_view();
    if (view >= 0) views::bind_view(view, current_space());
    return view;
  }));
}

int container_kill(int container) { return smv_kill(container); }

int domain_create() {
  return static_cast<int>(
      with_both(nullptr, [](std::string_view /*name*/) { return views::create_hosted_domain(); }));
}

int domain_kill(int domain) { return memdom_kill(domain); }

int domain_privs_mod(int domain, int container, int privs) {
  const store::SegmentId segments[] = {views::segment_of_domain(domain), views::segment_of_view(container)};
  if (segments[0] != 0 && segments[1] != 0 && segments[0] != segments[1]) return api::fail(EXDEV, -1);
  if ((privs & ~views::kAllPrivileges) != 0) return api::fail(EINVAL, -1);
  return smv_join_domain(domain, container) == 0 ? memdom_priv_mod(domain, container, privs) : -1;
}

void* domain_malloc(const char* name, int domain, size_t size) {
  return as_pointer(with_both(name, [&](std::string_view copy) -> long {
    if (const long result = views::check_privileges(domain, views::kAllocate); result != 0) return result;
    if (views::segment_of_domain(domain) == 0) return -EINVAL;
    InDomain source(domain);
    const long block = find_or_allocate(copy, size, source);
    return block < 0 || views::find_domain(at(block)) == domain ? block : -EEXIST;
  }));
}

int domain_free(const char* name, void* object) {
  if (name == nullptr && object == nullptr) return 0;
  InDomain source;
  return static_cast<int>(
      with_both(name, [&](std::string_view copy) { return free_object(copy, address_of(object), source); }));
}

}  // namespace nv::spaces

extern "C" [[gnu::visibility("default")]] int PMthread_create(int container, pthread_t* thread,
                                                              void* (*fn)(void*), void* arg) {
  return container < 0 ? nv::api::fail(EINVAL, -1) : smvthread_create(container, thread, fn, arg);
}
