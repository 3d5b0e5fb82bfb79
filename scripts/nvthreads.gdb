# Makes gdb usable on a program that runs under NVthreads; see docs/compatibility.md.

# The runtime takes these in its normal work.
handle SIGSYS SIGSEGV SIG63 SIG64 nostop noprint pass

# gdb would step over a breakpoint in a copy of the instruction, which it writes into another thread's address space.
set displaced-stepping off

# gdb takes each thread's process for a thread, and so writes a breakpoint into one address space only. A hardware
# breakpoint is set in each thread's registers instead.
define thread-break
  hbreak $arg0
end
document thread-break
Stop at LOCATION in whichever thread reaches it. The program must be running, and x86-64 has four of these.
end
