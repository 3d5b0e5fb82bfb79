#include "api/space_domains.h"

#pragma GCC visibility push(default)
#include "smv_lib.h"
#pragma GCC visibility pop

#include "api/space_entry.h"
#include "features/spaces/objects.h"
#include "features/views/allocation.h"
#include "features/views/persistent.h"

namespace nv::api {
namespace {

class Host final : public views::DomainHost {
  long allocate() override { return spaces::allocate_domain(views::kPersistentBlockSize); }
  void emptying(Address block) override {
    spaces::free_names_in(ByteRange::sized(block, views::kPersistentBlockSize));
  }
  void deallocate(Address block) override { spaces::free_domain(block); }
};
constinit Host host;

class InDomain final : public spaces::Source {
 public:
  explicit InDomain(int domain = views::kNoDomain) : domain_(static_cast<views::DomainId>(domain)) {}

 private:
  long allocate(spaces::Metadata& /*metadata*/, size_t size) override {
    const void* block = views::allocate(domain_, {size, 16, true});
    return block != nullptr ? static_cast<long>(address_of(block)) : -errno;
  }

  long check(spaces::Metadata& /*metadata*/, Address block) override {
    const views::DomainId domain = views::find_domain(at(block));
    if (views::segment_of_domain(domain) == 0) return -EINVAL;
    const long result = views::check_privileges(domain, views::kAllocate);
    return result != 0 || views::is_live_block(at(block)) ? result : -EINVAL;
  }

  void deallocate(spaces::Metadata& /*metadata*/, Address block) override {
    views::deallocate(at(block), true);
  }

  views::DomainId domain_;
};

template <class Work>
long with_both(const char* name, Work work) {
  os::Text copy;
  if (const int error = copy_name(name, copy); error != 0) return fail(error, -1);
  need_views();
  return in_space([&] { return work(copy.view()); });
}

}  // namespace

void adopt_domains_in_spaces() {
  views::domain_host = &host;
  spaces::for_each_domain(views::adopt_domain_in);
}

int container_create() {
  return static_cast<int>(with_both(nullptr, [](std::string_view /*name*/) {
    const long view = views::create_view();
    if (view >= 0) views::bind_view(view, commit::window_segment);
    return view;
  }));
}

int container_kill(int container) { return smv_kill(container); }

int domain_create() {
  return static_cast<int>(
      with_both(nullptr, [](std::string_view /*name*/) { return views::create_domain_in_window(); }));
}

int domain_kill(int domain) { return memdom_kill(domain); }

int domain_privs_mod(int domain, int container, int privs) {
  const store::SegmentId segments[] = {views::segment_of_domain(domain), views::segment_of_view(container)};
  if (segments[0] != 0 && segments[1] != 0 && segments[0] != segments[1]) return fail(EXDEV, -1);
  if ((privs & ~views::kAllPrivileges) != 0) return fail(EINVAL, -1);
  return smv_join_domain(domain, container) == 0 ? memdom_priv_mod(domain, container, privs) : -1;
}

void* domain_malloc(const char* name, int domain, size_t size) {
  return as_pointer(with_both(name, [&](std::string_view copy) -> long {
    if (const long result = views::check_privileges(domain, views::kAllocate); result != 0) return result;
    if (views::segment_of_domain(domain) == 0) return -EINVAL;
    InDomain source(domain);
    const long block = spaces::find_or_allocate(copy, size, source);
    return block < 0 || views::find_domain(at(block)) == domain ? block : -EEXIST;
  }));
}

int domain_free(const char* name, void* object) {
  if (name == nullptr && object == nullptr) return 0;
  InDomain source;
  return static_cast<int>(with_both(
      name, [&](std::string_view copy) { return spaces::free_object(copy, address_of(object), source); }));
}

}  // namespace nv::api
