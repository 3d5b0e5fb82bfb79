// Keeping a job's last commits; kept_record.h has their files.
//
// Commit N can be gone back to if its map is there. All the undo logs from N on are then there too, and no
// slot in that map has been reused. The latest commit's undo log says by itself all that a rollback needs.
#pragma once

#include "features/resume/image/pages.h"

namespace nv::resume {

// At the start of a run, and in a resumed one once its undo log has begun.
void begin_keeping();

// These are for the committer, which must keep the job from finishing meanwhile. The first comes before it
// writes any page, the second before each commit, and the third once that is durable.
void adopt_kept_commits(Pages& pages);
void keep_undo_log();
void keep_commit(Pages& pages);

// Returns false if the file is missing or damaged.
bool read_kept_map(uint64_t number, os::Array<store::Page>& map);

}  // namespace nv::resume
