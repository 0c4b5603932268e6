/* The nodes that gossip knows, each with the card that it shows to the others. */
#pragma once

#include "ring/journal.h"
#include "ring/settings.h"
#include "ring/timelines.h"

/* Which cluster a node is in. Re-forming keeps the family, and gives a new cluster id and a higher
 * generation. Within a family, every node follows the highest lineage that it hears of. */
struct lineage {
    uint64_t family; /* the first cluster's id; 0: none yet */
    uint64_t generation;
    uint64_t cluster_id;
};

bool lineage_succeeds(const struct lineage *later, const struct lineage *earlier);
void lineage_put(struct buffer *buffer, const struct lineage *lineage);
struct lineage lineage_get(struct wire_reader *reader);

struct card {
    struct lineage lineage;
    struct node_profile profile;
    struct cluster_settings settings; /* as it was started */
    uint32_t expect;
    bool blank; /* it has no Raft state yet */
    bool leaving;
    bool disk_failing;
    bool adrift;                         /* it has been without a quorum for a while */
    bool leaderless;                     /* that, or it has had no leader since it started */
    struct log_position last, committed; /* of its log; only while it is leaderless */
    struct timelines timelines;
};

void card_put(struct buffer *buffer, const struct card *card);
bool card_decode(const void *data, size_t size, struct card *card);

enum peer_state { PEER_ALIVE, PEER_SUSPECT, PEER_DEAD };

struct peer {
    /* From gossip. */
    uint64_t node_id, boot_id;
    struct address address;
    enum peer_state state;
    struct card card;

    /* From the control plane's own traffic, in the present cluster. */
    struct contact {
        uint64_t boot_id;    /* of its last message */
        uint64_t heard_ms;   /* when it last answered this node as its leader */
        uint64_t retry_ms;   /* when to send again, while it seems dead */
        uint64_t pledged_to; /* a cluster id */
        uint32_t floor;
        bool told_of_disk;
    } contact;
};

/* In order of node id. A zeroed census is empty. Adding or removing moves the peers. */
struct census {
    struct peer *peers;
    uint32_t count;
};

void census_free(struct census *census);
struct peer *census_find(const struct census *census, uint64_t node_id); /* or NULL */
struct peer *census_add(struct census *census, uint64_t node_id);        /* or finds it */
void census_remove(struct census *census, uint64_t node_id);

static inline bool peer_is_live(const struct peer *peer) {
    return peer && peer->state != PEER_DEAD;
}

/* Whether the node is not live, and a live one of that family has taken its name. */
bool census_has_replaced(const struct census *census, uint64_t family, uint64_t node_id,
                         const char *name);
