/* The file of -e: a node's items from when it stops until it next starts.
 *
 * While the node runs, the file is empty and locked. So a crash cannot return to old items, and two
 * nodes cannot share a file. Calls block, and no other thread may be using the store. */
#pragma once

#include "node/items/snapshot.h"

struct memory_file;

/* Creates the file if need be, locks it, and makes it its owner's alone. Its contents stay. `path`
 * must outlive it. NULL is a failure. */
struct memory_file *memory_file_open(const char *path, struct logger logger,
                                     struct failure *failure);

enum memory_file_outcome {
    MEMORY_FILE_LOADED,
    MEMORY_FILE_EMPTY,  /* so is the store; a line says why, unless the file was empty too */
    MEMORY_FILE_FAILED, /* the node must not start */
};

/* Fills an empty store, and empties the file. */
enum memory_file_outcome memory_file_load(struct memory_file *file, const struct snapshot_store *to,
                                          struct failure *failure);

/* Does nothing unless the file has been emptied by a load. It logs what happened, and leaves the
 * file empty after an error. */
void memory_file_save(struct memory_file *file, const struct snapshot_store *from);

void memory_file_close(struct memory_file *file); /* NULL is allowed */
