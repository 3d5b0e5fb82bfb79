/* Where a program keeps its data. Each file of this folder is one answer, chosen when linking, so that all
 * sides of a comparison run the same object code. Files are made in the current directory. Failure is fatal.
 */
#pragma once

#include "../../common/experiment.h"

/* What data holds in place of a pointer, because a libpmemobj pool moves from run to run. 0 is null. */
typedef uintptr_t reference;
extern uintptr_t reference_base;
static inline void* follow(reference target) { return (void*)(reference_base + target); }

/* Returns the root object: zeroed, or as recovered. `growth` bounds what new_object() will be asked for. */
void* open_root(size_t size, size_t growth);

/* An update holds the one lock, and is failure-atomic. */
void begin_update(void);
void end_update(void);

/* Inside an update: makes each write, except to what the same update has allocated. */
void put(void* to, const void* from, size_t size);

/* Inside an update: zeroed memory, and the end of it. */
reference new_object(size_t size);
void free_object(reference object);
