/* How an import of an old cache speaks to the data plane: by requests with REQUEST_IMPORT.
 *
 * From its start, every copy of every vnode notes the keys that clients write or delete, or try to.
 * The old cache's items for those keys are out of date.
 *
 * An OP_ADD is then one of the old items, and is not itself noted. It gets STATUS_EXISTS if its key
 * is noted. It gets STATUS_MISS if the vnode's notes are incomplete: every copy was lost, they
 * outgrew their memory, there was a flush, or no import has started.
 *
 * An OP_FLUSH reaches every vnode as a flush does, but empties nothing. Its `flags` is a step. */
#pragma once

/* These are wire numbers. Each step may be repeated. */
enum import_step {
    IMPORT_ASK = 0,      /* STATUS_EXISTS if any vnode is past IMPORT_ANNOUNCE */
    IMPORT_START = 1,    /* start noting */
    IMPORT_ANNOUNCE = 2, /* clients may now move, so lost notes must not be started again */
    IMPORT_END = 3,
};
