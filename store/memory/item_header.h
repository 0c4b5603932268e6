/* The 20 bytes with which every item begins. item.h says what follows them. */
#pragma once

#include "store/memory/expiry_heap.h"
#include "store/request.h"

enum { ITEM_USED_BITS = 22, ITEM_USED_MASK = (1 << ITEM_USED_BITS) - 1 };

/* An item's last use may seem this far ahead, to a thread that read the clock earlier. */
enum { MAX_THREAD_SKEW_S = 60 };

struct __attribute__((packed, aligned(4))) item {
    uint64_t token;                    /* for compare-and-swap */
    uint64_t deadline : DEADLINE_BITS; /* DEADLINE_NEVER in a free chunk */
    uint64_t vnode : 12;
    uint64_t inline_bytes : 12; /* of the stored value */
    bool has_flags : 1, chained : 1;
    bool stale : 1, claimed : 1;      /* meta commands: invalidated; a client has won its recache */
    bool tombstone : 1;               /* left by `delete KEY SECONDS`; clients see no item */
    uint8_t key_size;                 /* of the stored key */
    uint32_t used_s : ITEM_USED_BITS; /* when it was last stored or read; wraps after 48 days */
    bool fetched : 1, packed : 1;
    char bytes[];
};

_Static_assert(sizeof(struct item) == 20, "the header is packed");
