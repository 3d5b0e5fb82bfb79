// The kernel reads /proc/PID/cmdline and environ from anonymous memory only, and the stack that holds them
// moves into the memfd. So the kernel is pointed at a copy, where it allows that.
#pragma once

namespace nv::process {

void keep_command_line_visible();
// Brings the calling process's copy up to date, for programs that rewrite their title.
void refresh_command_line();
// In a forked child, whose stack is anonymous again.
void restore_command_line();

}  // namespace nv::process
