// Signalling a thread of another program that runs under the library, as a forked child does its parent's.
// The gate does the same while the runtime is awake.
#pragma once

namespace nv::preload {

// As syscall(), for tgkill and rt_tgsigqueueinfo.
long signal_thread(long number, long program, long thread, long signal, long info);

}  // namespace nv::preload
