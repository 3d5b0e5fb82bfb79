#include "heap/name_index.h"

#include "heap/heap.h"
#include "store/checksum.h"

namespace nv::heap {

NV_SHARED_STATE(NameIndex, name_index, /*fork=*/os::kKept, /*resume=*/os::kKept);

namespace {

// The area's last page is left to the layer below.
constexpr size_t kMaxNames = (kNameRange.size() - kPageSize) / sizeof(NameRecord);
constexpr uint64_t kScatter = 0x9e3779b97f4a7c15;

NV_THREAD_STATE(bool, holds_lock, /*fork=*/os::kKept, /*resume=*/os::kKept);

}  // namespace

std::string_view name_of(const NameRecord& record) {
  return {record.long_text() != 0 ? at<char>(record.long_text()) : record.text, record.length};
}

commit::Key key_of(std::string_view name) {
  return store::checksum(std::as_bytes(std::span(name))) >> 3 << 1 | uint64_t{1} << 63 |
         (is_hidden_name(name) ? 1 : 0);
}

void NameIndex::lock() {
  lock_.lock();
  holds_lock = true;
}

void NameIndex::unlock() {
  holds_lock = false;
  lock_.unlock();
}

bool NameIndex::is_held() const { return holds_lock; }

Link& NameIndex::name_chain(commit::Key key) const {
  return buckets_[2 * (key * kScatter >> (64 - bucket_bits_))];
}

Link& NameIndex::object_chain(Address object) const {
  return buckets_[2 * (object * kScatter >> (64 - bucket_bits_)) + 1];
}

void NameIndex::chain(Link link) {
  Node& node = nodes_[link];
  node.next_by_name = std::exchange(name_chain(node.key), link);
  node.next_by_object = std::exchange(object_chain(node.object), link);
}

// The buckets keep up with the records, so a search costs the same however many there are.
bool NameIndex::reserve(size_t count) {
  if (count > kMaxNames || !nodes_.reserve(count + 1) ||
      !commit::extend(kNameRange.begin + count * sizeof(NameRecord)))
    return false;
  const int bits = std::max<int>(10, std::bit_width(count - 1));
  if (bits <= bucket_bits_) return true;
  if (!buckets_.reserve(size_t{2} << bits)) return false;
  std::fill_n(&buckets_[0], size_t{2} << std::exchange(bucket_bits_, bits), 0);
  for (Link link = 1; link <= links_used_; ++link) {
    if (nodes_[link].object != 0) chain(link);
  }
  return true;
}

void NameIndex::recover(size_t count) {
  count = std::min(count, kMaxNames);
  if (count != 0 && !reserve(count)) os::fatal("there is no memory for the store's names");
  links_used_ = static_cast<Link>(count);
  for (Link link = links_used_; link != 0; --link) {
    if (!add_stored(link)) give_link(link);
  }
}

void NameIndex::follow(size_t skipped, size_t count) {
  const auto last = static_cast<Link>(std::min(skipped + count, kMaxNames));
  if (!reserve(last)) os::fatal("there is no memory for the store's names");
  links_used_ = std::max(links_used_, last);
  for (Link link = last; link > skipped; --link) {
    remove(link);
    add_stored(link);
  }
}

bool NameIndex::add_stored(Link link) {
  const NameRecord& record = record_at(link);
  if (record.object == 0) return false;
  if (!record.is_plausible()) refuse_metadata("the name's record at ", address_of(&record));
  add(link);
  return true;
}

Link NameIndex::find(std::string_view name, commit::Key key) const {
  Link link = links_used_ == 0 ? 0 : name_chain(key);
  while (link != 0 && (nodes_[link].key != key || name_of(record_at(link)) != name))
    link = nodes_[link].next_by_name;
  return link;
}

Link NameIndex::find(const void* object) const {
  Link link = links_used_ == 0 ? 0 : object_chain(address_of(object));
  while (link != 0 && nodes_[link].object != address_of(object)) link = nodes_[link].next_by_object;
  return link;
}

void NameIndex::add(Link link) {
  if (nodes_[link].object != 0) return;
  nodes_[link].key = key_of(name_of(record_at(link)));
  nodes_[link].object = record_at(link).object;
  chain(link);
}

void NameIndex::remove(Link link) {
  Node& node = nodes_[link];
  if (node.object == 0) return;
  const auto unchain = [&](Link* chain, Link Node::*next) {
    while (*chain != link) chain = &(nodes_[*chain].*next);
    *chain = node.*next;
  };
  unchain(&name_chain(node.key), &Node::next_by_name);
  unchain(&object_chain(std::exchange(node.object, 0)), &Node::next_by_object);
}

// A record whose freeing may still be lost must not come to hold another name.
Link NameIndex::take_link() {
  if (free_links_ != 0 && !commit::carries_dependence(nodes_[free_links_].key)) {
    // This thread's open pages may still show the record's last name.
    commit::refresh();
    return std::exchange(free_links_, nodes_[free_links_].next_by_name);
  }
  return reserve(links_used_ + 1) ? ++links_used_ : 0;
}

void NameIndex::give_link(Link link) { nodes_[link].next_by_name = std::exchange(free_links_, link); }

}  // namespace nv::heap
