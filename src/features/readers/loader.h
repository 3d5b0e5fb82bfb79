// Working in the first process, for whichever thread asks.
//
// A store::Snapshot keeps the log's records in memory that only one process has. The main thread lives there,
// and any other hands its work to a thread of the runtime's, the loader.
#pragma once

namespace nv::readers {

// Call it once the runtime is awake. Further calls do nothing.
void start_loader();

// Callers take turns. The work sees only shared state, and may call this again.
void run_in_first_process(void (*work)());

}  // namespace nv::readers
