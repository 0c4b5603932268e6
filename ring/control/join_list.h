/* What is known of the --join addresses. A node joins only a cluster that they lead to, and founds
 * one only if they lead to none. */
#pragma once

#include "ring/control/obstacles.h"

/* Set the first two fields, and zero the rest. */
struct join_list {
    const struct local_node *node;
    const struct obstacles *obstacles;

    bool names_are_tried; /* each has been looked up once, well or not */
    bool was_called;      /* by a member of some cluster */
};

/* Whether every address has answered, or has been tried for long enough. */
bool join_list_is_tried(const struct join_list *list);

/* Whether, on top of that, none is or may be in a cluster. */
bool join_list_is_new(const struct join_list *list);

/* Whether that node has answered at one of the addresses. */
bool join_list_includes(const struct join_list *list, uint64_t node_id);

/* Whether such a node is in a cluster with this UUID, or is joining one. */
bool join_list_leads_to(const struct join_list *list, uint64_t cluster_uuid);
