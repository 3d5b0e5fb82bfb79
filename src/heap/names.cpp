#include "heap/names.h"

#include "heap/guards.h"
#include "heap/heap.h"
#include "heap/journal.h"
#include "heap/name_index.h"

namespace nv::heap {
namespace {

Named named_at(Link link) {
  return link == 0 ? Named{}
                   : Named{at(record_at(link).object), record_at(link).size, record_at(link).version,
                           record_at(link).length};
}

Link find(std::string_view name) {
  const commit::Key key = key_of(name);
  commit::acquire(key);
  return name_index.find(name, key);
}

Link find(const void* object) {
  const Link link = name_index.find(object);
  if (link == 0) os::fatal("the named object at ", os::Hex{address_of(object)}, " was freed twice");
  commit::acquire(name_index.key_at(link));
  return link;
}

// Returns false if there is no room for a long name.
bool fill(NameRecord& record, std::string_view name, Named named) {
  const bool is_long = name.size() > NameRecord::kInline;
  void* text = is_long ? allocate({name.size(), 16, false, BlockState::kAnonymous}) : nullptr;
  if (is_long && text == nullptr) return false;
  record = {address_of(named.object), named.size, named.version, static_cast<uint16_t>(name.size()), {}};
  if (is_long) {
    const uint64_t words[] = {address_of(text), key_of(name)};
    std::memcpy(record.text, &words, sizeof words);
  }
  std::memcpy(is_long ? text : record.text, name.data(), name.size());
  return true;
}

// Until then it is an ordinary block, which a crash can leave without a record.
void claim_text(const NameRecord& record) {
  if (record.long_text() != 0) set_state(at(record.long_text()), BlockState::kNameText);
}

void free_text(const NameRecord& record) {
  if (record.long_text() != 0) deallocate(at(record.long_text()));
}

void free_unnamed(void* object) {
  set_state(object, BlockState::kAnonymous);
  deallocate(object);
}

void rewrite(Link link, const NameRecord& record) {
  name_index.remove(link);
  write_metadata(record_at(link), record);
  if (record.object != 0) name_index.add(link);
  journal.note({Step::kChangedName, link, 0});
}

bool add_name(std::string_view name, Named named) {
  NameRecord record{};
  if (!fill(record, name, named)) return false;
  const Link link = name_index.take_link();
  if (link == 0) {
    free_text(record);
    return false;
  }
  journal.note({Step::kTookName, link, 0});
  commit::begin_naming();
  claim_text(record);
  set_state(named.object, BlockState::kNamed);
  rewrite(link, record);
  commit::publish_early(name_index.key_at(link));
  return true;
}

os::Text name_of_note(Address object) { return os::Text::of(kNotePrefix, object); }

void free_with_name(Link link);

void free_note_of(Address object) {
  if (const Link link = find(name_of_note(object).view())) free_with_name(link);
}

void free_with_name(Link link) {
  free_note_of(record_at(link).object);
  const NameRecord old = record_at(link);
  rewrite(link, {});
  if (!journal.puts_off({Step::kFreedName, link, 0})) name_index.give_link(link);
  free_text(old);
  free_unnamed(at(old.object));
}

}  // namespace

Named find_named(std::string_view name) {
  const os::Locked locked(name_index);
  return named_at(find(name));
}

Named find_or_create(std::string_view name, size_t size, uint32_t version,
                     bool (*is_unwanted)(const Named&)) {
  const os::Locked locked(name_index);
  if (const Link link = find(name)) {
    if (is_unwanted == nullptr || !is_unwanted(named_at(link))) return named_at(link);
    free_with_name(link);
  }
  const Named made{allocate({size, 16, true}), size, version};
  if (made.object == nullptr || add_name(name, made)) return made;
  deallocate(made.object);
  return {};
}

Named find_or_name(std::string_view name, Named wanted) {
  const os::Locked locked(name_index);
  if (const Link link = find(name)) return named_at(link);
  return add_name(name, wanted) ? wanted : Named{};
}

// Slabs come first, since later blocks in them must not wait for this name.
bool add_named_copy(std::string_view name, std::span<const std::byte> contents) {
  const os::Locked locked(name_index);
  if (find(name) != 0) return false;
  stock(contents.size(), name.size() > NameRecord::kInline ? name.size() : contents.size());
  commit::begin_naming();
  if (void* object = allocate({contents.size(), 16, true})) {
    std::memcpy(object, contents.data(), contents.size());
    if (add_name(name, {object, contents.size()})) return true;
    deallocate(object);
  }
  commit::publish_early(key_of(name));
  return false;
}

void replace_named(void* object, void* replacement, size_t size) {
  const os::Locked locked(name_index);
  const Link link = find(object);
  free_note_of(address_of(object));
  NameRecord record = record_at(link);
  record.object = address_of(replacement);
  record.size = size;
  rewrite(link, record);
  if (replacement != object) free_unnamed(object);
  commit::publish_early(name_index.key_at(link));
}

void free_named(void* object) {
  const os::Locked locked(name_index);
  const Link link = find(object);
  free_with_name(link);
  commit::publish_early(name_index.key_at(link));
}

size_t read_note(const void* object, std::span<std::byte> note) {
  const os::Locked locked(name_index);
  const Named found = named_at(find(name_of_note(address_of(object)).view()));
  std::copy_n(static_cast<const std::byte*>(found.object), std::min(found.size, note.size()), note.data());
  return found.size;
}

int write_note(const void* object, std::span<const std::byte> note) {
  const os::Locked locked(name_index);
  if (name_index.find(object) == 0) return EINVAL;
  void* block = allocate({note.size()});
  if (block == nullptr) return ENOMEM;
  std::ranges::copy(note, static_cast<std::byte*>(block));
  free_note_of(address_of(object));
  if (add_name(name_of_note(address_of(object)).view(), {block, note.size()})) return 0;
  deallocate(block);
  return ENOMEM;
}

int rename(std::string_view from, std::string_view to) {
  const os::Locked locked(name_index);
  const Link link = find(from);
  const Link replaced = find(to);
  if (link == 0 || link == replaced) return link == 0 ? ENOENT : 0;
  // The names may lie in what is about to be freed.
  const commit::Key keys[] = {key_of(from), key_of(to)};
  const NameRecord old = record_at(link);
  NameRecord record{};
  if (!fill(record, to, named_at(link))) return ENOMEM;
  if (replaced != 0) free_with_name(replaced);
  claim_text(record);
  rewrite(link, record);
  free_text(old);
  for (const commit::Key key : keys) commit::publish_early(key);
  return 0;
}

Named next_named(size_t& cursor, char* name, Names kind) {
  const os::Locked locked(name_index);
  while (cursor < name_index.size()) {
    const auto link = static_cast<Link>(++cursor);
    // The runtime's own walk must not come to depend on the program's names.
    if (kind == Names::kHidden && !name_index.is_hidden(link)) continue;
    commit::acquire(name_index.key_at(link));
    if (record_at(link).object == 0 || name_index.is_hidden(link) != (kind == Names::kHidden)) continue;
    const std::string_view text = name_of(record_at(link));
    *std::ranges::copy(text, name).out = '\0';
    return named_at(link);
  }
  return {};
}

void read_for_report(bool on_flusher, ByteRange range, void* copy) {
  on_flusher ? commit::peek(range, copy) : void(std::memcpy(copy, at(range.begin), range.size()));
}

bool describe_place(Address address, os::Text& text) {
  return for_each_name(true, [&](const NameRecord& record, std::string_view name) {
    if (address - record.object >= record.size || is_hidden_name(name)) return false;
    text.add("byte ", address - record.object, " of \"", name, "\"");
    return true;
  });
}

std::optional<size_t> quote_name(Address object, bool on_flusher, os::Text& text) {
  std::optional<size_t> size;
  for_each_name(on_flusher, [&](const NameRecord& record, std::string_view name) {
    if (record.object != object || is_hidden_name(name)) return false;
    text.add("\"", name, "\"");
    size = record.size;
    return true;
  });
  return size;
}

}  // namespace nv::heap
