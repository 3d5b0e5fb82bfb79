/* What the hash table and the B+tree can do besides. Both are for use inside an update. */
#pragma once

#include "table.h"

/* Null if the key is absent. */
const struct value* table_find(uint64_t key);

/* The key must be present. */
void table_remove(uint64_t key);
