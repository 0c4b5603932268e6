/* What the control plane is told about its node and its cluster. */
#pragma once

#include "ring/placement/ring.h"

/* With their terminators. */
enum { NODE_NAME_BYTES = 128, ZONE_NAME_BYTES = 64, VERSION_BYTES = 32, FEATURE_NAME_BYTES = 32 };

enum { VALUE_LIMIT_LEAST_BYTES = 1 << 10, VALUE_LIMIT_MOST_BYTES = 128 << 20 }; /* -I */

/* A feature is a change to what nodes must understand of each other. They are numbered from 1 in
 * the order of their release, so one number says which a node knows, or which a cluster has in
 * force. A node uses a feature only once it is in force. */
struct features {
    uint32_t level;
    char newest[FEATURE_NAME_BYTES]; /* the name of that one, for nodes that do not know it */
};

/* What this release knows. */
#define FEATURES_KNOWN ((struct features){0, ""})

/* The same on every node of a cluster, and kept in the Raft state. */
struct cluster_settings {
    uint32_t vnodes;
    uint32_t copies;
    uint32_t max_value_bytes;
    struct hash_tag hash_tag;
};

enum { PUBLISHED_HOST_BYTES = 128 };

/* What one boot of a node says about itself. */
struct node_profile {
    char name[NODE_NAME_BYTES];
    char zone[ZONE_NAME_BYTES]; /* empty: none */
    uint64_t weight;
    uint16_t workers;       /* that its links are laid out for */
    uint8_t absent_workers; /* the last of those, which need no links; only a hint */
    uint16_t client_port;
    char version[VERSION_BYTES]; /* only shown, never compared for order */
    struct features features;
    bool saves_items;                          /* when it stops (-e) */
    uint64_t resumed_boot_id;                  /* whose saved copies it has loaded; or 0 */
    uint16_t published_port;                   /* where clients reach it, if not there; or 0 */
    char published_host[PUBLISHED_HOST_BYTES]; /* likewise, if not at its address; or empty */
};

/* Reading refuses values that no node can have. */
void settings_put(struct buffer *buffer, const struct cluster_settings *settings);
struct cluster_settings settings_get(struct field field);
void profile_put(struct buffer *buffer, const struct node_profile *profile);
struct node_profile profile_get(struct field field);
void features_put(struct map_writer *map, uint32_t key, const struct features *features);
struct features features_get(struct field field);

/* Whether a node's settings differ from its cluster's. If so, `text` says which and what to do. */
bool settings_differ(const struct cluster_settings *own, const struct cluster_settings *cluster,
                     char *text, size_t capacity);
