// What the program reads from the entries that need editing.
#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include <cstring>

#include "os/files/directory_entry.h"
#include "os/files/file.h"
#include "os/time_values.h"
#include "process/calls/usage.h"
#include "process/life/supervisor.h"
#include "process/procfs/entries.h"
#include "process/signals/queues.h"
#include "process/user_memory.h"

namespace nv::process {
namespace {

// As the kernel does, this serves the reads after the first from what that one saw.
struct Snapshot {
  long descriptor = -1;
  os::Text text;
};

NV_THREAD_STATE(Snapshot, snapshot, /*fork=*/os::kKept, /*resume=*/os::kKept);

// The fields are counted as in proc(5).
void edit_stat(std::string_view line, const ProcEntry& entry, os::Text& edited) {
  os::take_until(line, ' ');
  const std::string_view name(line.data(), line.rfind(')') + 1);
  edited.add(entry.thread->id(), " ", name);
  line.remove_prefix(name.size() + 1);
  const bool is_whole = entry.kind == ProcEntry::kProgram;
  const rusage own = is_whole ? usage_of(RUSAGE_SELF) : rusage{};
  const rusage children = usage_of(RUSAGE_CHILDREN);
  for (int field = 3; !line.empty(); ++field) {
    const std::string_view word = os::take_until(line, ' ');
    edited.add(" ");
    switch (field) {
      case 4: edited.add(family.parent.load()); break;
      case 14: is_whole ? edited.add(os::to_ticks(own.ru_utime)) : edited.add(word); break;
      case 15: is_whole ? edited.add(os::to_ticks(own.ru_stime)) : edited.add(word); break;
      case 16: edited.add(os::to_ticks(children.ru_utime)); break;
      case 17: edited.add(os::to_ticks(children.ru_stime)); break;
      case 20: edited.add(count_listed_threads()); break;
      default: edited.add(word);
    }
  }
}

template <class Condition>
SignalSet signals_whose_handler(Condition holds) {
  SignalSet set = 0;
  for (int signal = 1; signal <= kSignalCount; ++signal)
    set |= holds(peek_action(signal).handler) ? bit(signal) : 0;
  return set;
}

std::optional<SignalSet> signals_in_line(std::string_view label, const Thread& thread) {
  if (label == "SigPnd") return thread.pending.set.load();
  if (label == "ShdPnd") return pending_for_process();
  if (label == "SigBlk") return thread.mask.load();
  if (label == "SigIgn") return signals_whose_handler([](Address handler) { return handler == kIgnore; });
  if (label == "SigCgt") return signals_whose_handler([](Address handler) { return handler > kIgnore; });
  return std::nullopt;
}

std::optional<long> number_in_line(std::string_view label, const Thread& thread) {
  if (label == "Tgid") return program_id();
  if (label == "Pid") return thread.id();
  if (label == "PPid") return family.parent.load();
  if (label == "Threads") return count_listed_threads();
  return std::nullopt;
}

void edit_status(std::string_view lines, const ProcEntry& entry, os::Text& edited) {
  while (!lines.empty()) {
    std::string_view value = os::take_until(lines, '\n');
    const std::string_view label = os::take_until(value, ':');
    edited.add(label, ":");
    if (const std::optional<long> number = number_in_line(label, *entry.thread)) {
      edited.add("\t", *number);
    } else if (const std::optional<SignalSet> set = signals_in_line(label, *entry.thread)) {
      edited.add("\t");
      for (int shift = 60; shift >= 0; shift -= 4)
        edited.add(std::string_view(&"0123456789abcdef"[*set >> shift & 15], 1));
    } else if (label == "NStgid" || label == "NSpid") {
      // The last id is the one in the program's own namespace. It stays the kernel's in a resumed process,
      // like those before it.
      edited.add(os::before(value, value.rfind('\t') + 1),
                 label == "NSpid" ? entry.thread->pid.load() : family.root.load());
    } else {
      edited.add(value);
    }
    edited.add("\n");
  }
}

// Empty if there is no text, or it is too long.
std::string_view whole_text(const char (&text)[kPageSize], long size) {
  return {&text[0], size > 0 && size < long{kPageSize} ? static_cast<size_t>(size) : 0};
}

// The first process may be behind with the mappings, so a worker reports its own memory.
std::string_view read_own_text(const ProcEntry& entry, char (&text)[kPageSize]) {
  if (entry.kind != ProcEntry::kProgram || self.index == kMainThread || entry.rest == "stat") return {};
  os::File file;
  file.open(os::Text::of("/proc/self/", entry.rest).c_str(), O_RDONLY);
  return whole_text(text, file.call(SYS_pread64, &text[0], sizeof text, 0));
}

// Returns false if the kernel's own text must do.
bool take_snapshot(long descriptor, const ProcEntry& entry) {
  char real_bytes[kPageSize];
  char own_bytes[kPageSize];
  const std::string_view real =
      whole_text(real_bytes, os::sys(SYS_pread64, descriptor, &real_bytes[0], sizeof real_bytes, 0));
  snapshot.descriptor = real.empty() ? -1 : descriptor;
  snapshot.text.clear();
  if (real.empty()) return false;
  const std::string_view own = read_own_text(entry, own_bytes);
  if (entry.rest == "stat") {
    edit_stat(real, entry, snapshot.text);
  } else if (entry.rest == "statm") {
    snapshot.text.add(own.empty() ? real : own);
  } else {
    // The first line has the name.
    std::string_view lines = own.empty() ? real : own;
    std::string_view first = real;
    os::take_until(lines, '\n');
    snapshot.text.add(os::take_until(first, '\n'), "\n");
    edit_status(lines, entry, snapshot.text);
  }
  return true;
}

// Positions 0 and 1 are the two dots, and the threads' slots follow.
constexpr long kFirstTask = 2;

// Returns the record's size.
size_t make_task_record(long position, bool is_older_call, dirent64& record) {
  const os::Text name = position >= kFirstTask ? os::Text::of(thread_table[position - kFirstTask].id())
                                               : os::Text::of(position == 0 ? "." : "..");
  record = {static_cast<ino64_t>(position + 1), position + 1, 0, DT_DIR, {}};
  record.d_reclen = align_up(offsetof(dirent64, d_name) + name.view().size() + 1, alignof(dirent64));
  std::ranges::copy(name.view(), &record.d_name[0]);
  if (is_older_call) os::convert_for_getdents(record);
  return record.d_reclen;
}

}  // namespace

long read_edited(Call& call, const ProcEntry& entry) {
  const int descriptor = call.integer(0);
  const long offset = call.number == SYS_read ? os::sys(SYS_lseek, descriptor, 0, SEEK_CUR) : call[3];
  if (offset < 0 || ((offset == 0 || snapshot.descriptor != descriptor) && !take_snapshot(descriptor, entry)))
    return pass(call);
  const std::string_view part = os::before(os::from(snapshot.text.view(), offset), call[2]);
  if (!nv_copy(at(call[1]), part.data(), part.size())) return -EFAULT;
  if (call.number == SYS_read) os::sys(SYS_lseek, descriptor, offset + part.size(), SEEK_SET);
  return static_cast<long>(part.size());
}

long list_tasks(const Call& call) {
  long position = os::sys(SYS_lseek, call[0], 0, SEEK_CUR);
  if (os::failed(position)) return position;
  size_t done = 0;
  for (; position < kFirstTask + std::ssize(all_threads()); ++position) {
    if (position >= kFirstTask && !is_listed(thread_table[position - kFirstTask])) continue;
    dirent64 record{};
    const size_t size = make_task_record(position, call.number == SYS_getdents, record);
    if (done + size > static_cast<unsigned>(call[2])) {
      if (done == 0) return -EINVAL;
      break;
    }
    if (!nv_copy(at(call[1] + done), &record, size)) return -EFAULT;
    done += size;
  }
  os::sys(SYS_lseek, call[0], position, SEEK_SET);
  return static_cast<long>(done);
}

}  // namespace nv::process
