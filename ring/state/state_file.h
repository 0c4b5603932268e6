/* The saved state: who this node is, what it has promised, and its Raft log. */
#pragma once

#include "ring/placement/settings.h"
#include "ring/raft/consensus_log.h"

/* The file is this number, a map, and an XXH3 of both. The map grows by keys, not by versions. */
enum { STATE_FILE_VERSION = 2 };

/* Which cluster a node is in. Re-forming keeps the UUID, and gives a new cluster id and a higher
 * number. Of the generations of one UUID, every node follows the highest that it hears of. */
struct generation {
    uint64_t cluster_uuid; /* the first generation's cluster id; 0: none yet */
    uint64_t number;
    uint64_t cluster_id;
};

bool generation_succeeds(const struct generation *later, const struct generation *earlier);
void generation_put(struct buffer *buffer, const struct generation *generation);
struct generation generation_get(struct field field);

/* A new node's promise to found no cluster but this one. */
struct bootstrap_promise {
    uint64_t cluster_id; /* 0: none */
    uint64_t founder_id;
    char founder_name[NODE_NAME_BYTES];
};

struct identity {
    uint64_t node_id;
    uint32_t boot_count;
    struct generation generation;
    uint64_t left_cluster; /* the UUID of one that it left, and whose votes it has forgotten */
    struct bootstrap_promise promise;
};

void state_file_encode(struct buffer *buffer, const struct identity *identity,
                       const struct consensus_log *log);

/* Appends the checksum of all that the buffer holds. */
void state_file_put_checksum(struct buffer *buffer);

/* Returns the file's version and a reader of what follows that, or 0 if the checksum is wrong. */
uint64_t state_file_open(const void *data, size_t size, struct wire_reader *body);

/* Returns NULL, or what is wrong and what to do; the log is then uninitialized. */
const char *state_file_decode(const void *data, size_t size, struct identity *identity,
                              struct consensus_log *log);
