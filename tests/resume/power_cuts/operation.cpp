#include "resume/power_cuts/operation.h"

#include <fstream>
#include <sstream>

namespace nvtest {
namespace {

void for_each_field(auto& operation, auto visit) {
  visit(operation.kind);
  visit(operation.step);
  visit(operation.path);
  for (auto* name : {&operation.from, &operation.to}) {
    visit(name->directory);
    visit(name->entry);
  }
  visit(operation.inode);
  visit(operation.mode);
  visit(operation.modified);
  visit(operation.data);
}

void write_field(std::ostream& stream, const auto& field) {
  stream.write(reinterpret_cast<const char*>(&field), sizeof field);
}

void write_field(std::ostream& stream, const std::string& text) {
  write_field(stream, text.size());
  stream << text;
}

void read_field(std::istream& stream, auto& field) {
  stream.read(reinterpret_cast<char*>(&field), sizeof field);
}

void read_field(std::istream& stream, std::string& text) {
  size_t size = 0;
  read_field(stream, size);
  text.resize(size);
  stream.read(text.data(), std::ssize(text));
}

}  // namespace

void Operation::set_event(nv::store::EventKind what, uint64_t offset, uint64_t size) {
  const nv::store::Event header{nv::store::Event::kMark, what, {}, 0, offset, size, 0};
  data.assign(reinterpret_cast<const char*>(&header), sizeof header);
}

void write_operation(std::ostream& stream, const Operation& operation) {
  for_each_field(operation, [&](const auto& field) { write_field(stream, field); });
}

Operations read_operations(const std::string& path) {
  std::ifstream stream(path, std::ios::binary);
  stream.exceptions(std::ios::failbit);
  Operations operations;
  while (stream.peek() != EOF)
    for_each_field(operations.emplace_back(), [&](auto& field) { read_field(stream, field); });
  return operations;
}

std::string describe(const Operation& operation) {
  constexpr const char* kKinds[] = {"step",   "",       "set",   "create",    "link",
                                    "remove", "rename", "fsync", "fdatasync", "syncfs"};
  constexpr const char* kEvents[] = {"", "write", "punch", "truncate", "allocate"};
  std::ostringstream line;
  line << kKinds[operation.kind];
  if (operation.kind == Operation::kContents) line << kEvents[static_cast<size_t>(operation.event().kind)];
  if (operation.kind == Operation::kStep) line << ' ' << operation.step;
  if (operation.kind == Operation::kRename) line << ' ' << operation.data << " to";
  if (operation.inode != 0) line << ' ' << operation.path << " #" << operation.inode;
  if (operation.kind == Operation::kContents)
    line << ' ' << operation.event().offset << '+' << operation.event().size;
  if (operation.kind == Operation::kAttributes) line << " mode " << std::oct << operation.mode;
  return line.str();
}

}  // namespace nvtest
