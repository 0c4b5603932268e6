/* The saved state: who this node is, what it has promised, and its Raft journal. */
#pragma once

#include "ring/census.h"
#include "ring/journal.h"

enum { SAVED_VERSION = 2 };

/* A new node's promise to found no cluster but this one. */
struct pledge {
    uint64_t cluster_id; /* 0: none */
    uint64_t founder_id;
    char founder_name[NODE_NAME_BYTES];
};

struct identity {
    uint64_t node_id;
    uint32_t boot_count;
    struct lineage lineage;
    uint64_t forsaken; /* a family that it left, and whose votes it has forgotten */
    struct pledge pledge;
};

void saved_encode(struct buffer *buffer, const struct identity *identity,
                  const struct journal *journal);

/* Returns NULL, or what is wrong and what to do; the journal is then blank. */
const char *saved_decode(const void *data, size_t size, struct identity *identity,
                         struct journal *journal);
