/* LMDB's B+tree. It is both the structure and the memory, so this file also gives the updates of memory.h.
 *
 * The flags are the defaults, the only ones under which a commit is durable and the map is protected. Keys
 * are native integers, and a cursor finds and replaces a value in one descent. */
#include <lmdb.h>
#include <string.h>
#include <unistd.h>

#include "table.h"

static const char DATA_FILE[] = "lmdb.data";

static MDB_env* environment;
static MDB_dbi database;
static _Thread_local MDB_txn* transaction;

static void check(int error) {
  if (error) fail("LMDB: %s", mdb_strerror(error));
}

/* LMDB takes its own writer's lock. */
void begin_update(void) { check(mdb_txn_begin(environment, NULL, 0, &transaction)); }

void end_update(void) { check(mdb_txn_commit(transaction)); }

void make_durable(void) {}

void table_open(uint64_t keys, uint64_t entries) {
  (void)keys;
  unlink(DATA_FILE);
  check(mdb_env_create(&environment));
  check(mdb_env_set_mapsize(environment, (entries / 16 + 16384) * PAGE_BYTES));
  check(mdb_env_set_maxreaders(environment, MAX_THREADS + 1));
  check(mdb_env_open(environment, DATA_FILE, MDB_NOSUBDIR, 0600));
  begin_update();
  check(mdb_dbi_open(transaction, NULL, MDB_INTEGERKEY, &database));
  end_update();
}

void table_add(uint64_t key, uint64_t amount) {
  MDB_cursor* cursor;
  check(mdb_cursor_open(transaction, database, &cursor));
  MDB_val name = {sizeof key, &key}, data;
  struct value value = {0};
  const int missing = mdb_cursor_get(cursor, &name, &data, MDB_SET);
  if (missing != MDB_NOTFOUND) {
    check(missing);
    memcpy(&value, data.mv_data, sizeof value);
  }
  value = added(value, amount);
  check(mdb_cursor_put(cursor, &name, &(MDB_val){sizeof value, &value}, missing ? 0 : MDB_CURRENT));
  mdb_cursor_close(cursor);
}

uint64_t table_digest(void) {
  MDB_txn* reader;
  MDB_cursor* cursor;
  check(mdb_txn_begin(environment, NULL, MDB_RDONLY, &reader));
  check(mdb_cursor_open(reader, database, &cursor));
  uint64_t digest = 0;
  MDB_val name, data;
  int error;
  while ((error = mdb_cursor_get(cursor, &name, &data, MDB_NEXT)) == 0) {
    uint64_t key;
    struct value value;
    memcpy(&key, name.mv_data, sizeof key);
    memcpy(&value, data.mv_data, sizeof value);
    digest += entry_digest(key, value);
  }
  if (error != MDB_NOTFOUND) check(error);
  mdb_cursor_close(cursor);
  mdb_txn_abort(reader);
  return digest;
}
