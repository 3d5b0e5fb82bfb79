// %r in a path, which gives each process of a parallel job files of its own.
#pragma once

#include "os/text.h"

namespace nv::config {

// The first that is set gives the rank. The schedulers' are last, because the ranks of an mpirun in a batch
// script inherit the script's.
inline constexpr const char* kRankVariables[] = {"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK",
                                                 "SLURM_PROCID", "FLUX_TASK_RANK"};

// Replaces each %r with the rank in the environment, except in the part of the path that exists already.
// Returns false and a one-line reason if that takes a rank, and there is none. `source` names the setting.
bool insert_rank(os::Text& path, std::string_view source, os::Text& reason);

}  // namespace nv::config
