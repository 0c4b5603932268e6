#include "ring/control/join_list.h"

#include "ring/control/timers.h"

bool join_list_is_tried(const struct join_list *list) {
    const struct local_node *node = list->node;
    for (size_t i = 0; i < swim_seed_count(node->swim); i++)
        if (!swim_seed_at(node->swim, i).is_tried) return false;
    return list->names_are_tried || node->now_ms >= node->started_ms + LOOK_UP_MS;
}

bool join_list_is_new(const struct join_list *list) {
    const struct local_node *node = list->node;
    enum obstacle obstacle;
    if (!join_list_is_tried(list) || obstacles_find(list->obstacles, &obstacle)) return false;
    size_t count = swim_seed_count(node->swim);
    for (size_t i = 0; i < count; i++)
        if (swim_seed_at(node->swim, i).cluster_uuid) return false;
    /* Names that do not resolve may be those of any cluster that calls. */
    return count || (!list->was_called && node->now_ms >= node->started_ms + SEEDLESS_MS);
}

bool join_list_includes(const struct join_list *list, uint64_t node_id) {
    for (size_t i = 0; i < swim_seed_count(list->node->swim); i++)
        if (swim_seed_at(list->node->swim, i).node_id == node_id) return true;
    return false;
}

bool join_list_leads_to(const struct join_list *list, uint64_t cluster_uuid) {
    FOR_EACH_PEER (peer, list->node->swim)
        if (peer_is_live(peer) && peer->meta.generation.cluster_uuid == cluster_uuid &&
            join_list_includes(list, peer->gossip->node_id))
            return true;
    return false;
}
