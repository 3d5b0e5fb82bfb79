// Resuming from an earlier commit than the latest, which gives the later ones up.
//
// Nothing is changed until all has been checked and rehearsed. Then the link undo/back names both commits,
// and while it is there, every run carries on with going back. It goes once the store has the earlier map.
#pragma once

namespace nv::resume {

class Pages;

// Before the store is opened. Ends the program if it plainly lacks the commit that is asked for.
void insist_on_chosen_commit();

// Before any page is loaded. If the run goes back, `pages` gets that commit's map, and `job.durable_epoch`
// the number of the latest.
void choose_commit(Pages& pages);
// Once `job.epoch` is the chosen commit's number.
bool goes_back();
// Whether this run or an earlier one has called the next function.
bool has_begun_going_back();

// Around the rollback. They do nothing unless the run goes back.
void begin_going_back();
void finish_going_back(Pages& pages);

// For a new job.
void forget_going_back();

}  // namespace nv::resume
