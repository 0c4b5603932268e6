/* What the control plane is told about its node and its cluster. */
#pragma once

#include "ring/placement/ring.h"

enum { NODE_NAME_BYTES = 128, ZONE_NAME_BYTES = 64 }; /* with their terminators */

/* The same on every node of a cluster, and kept in the Raft state. */
struct cluster_settings {
    uint32_t vnodes;
    uint32_t copies;
    uint32_t max_value_bytes;
    struct hash_tag hash_tag;
};

/* What one boot of a node says about itself. */
struct node_profile {
    char name[NODE_NAME_BYTES];
    char zone[ZONE_NAME_BYTES]; /* empty: none */
    uint64_t weight;
    uint16_t workers;
    uint16_t client_port;
};

/* Reading refuses values that no node can have. */
void settings_put(struct buffer *buffer, const struct cluster_settings *settings);
struct cluster_settings settings_get(struct wire_reader *reader);
void profile_put(struct buffer *buffer, const struct node_profile *profile);
struct node_profile profile_get(struct wire_reader *reader);

/* Whether a node's settings differ from its cluster's. If so, `text` says which and what to do. */
bool settings_differ(const struct cluster_settings *own, const struct cluster_settings *cluster,
                     char *text, size_t capacity);
