// The kernel reads /proc/PID/cmdline and environ from anonymous memory only, and the stack that holds them
// moves into the memfd. So the kernel is pointed at a copy, where it allows that.
#pragma once

#include "os/range.h"

namespace nv::process {

void keep_command_line_visible();
// In a process that has taken over the memory of another. The kernel's break moves too, for forked children.
void show_command_line_again(Address program_break);
// Brings the calling process's copy up to date, for programs that rewrite their title.
void refresh_command_line();
// In a forked child, whose stack is anonymous again.
void restore_command_line();

}  // namespace nv::process
