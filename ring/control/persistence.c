#include "ring/control/persistence.h"

#include "ring/control/timers.h"

struct persistence persistence_begin(const struct view *view, const struct agent_host *host,
                                     struct identity loaded) {
    struct persistence persistence = {
        .view = view, .host = host, .identity = loaded, .durable = loaded, .has_changes = true};
    persistence.identity.boot_count++;
    return persistence;
}

void persistence_set_generation(struct persistence *persistence, struct generation generation) {
    persistence->identity.generation = generation;
    persistence->has_changes = true;
}

void persistence_set_promise(struct persistence *persistence, struct bootstrap_promise promise) {
    persistence->has_changes |= persistence->identity.promise.cluster_id != promise.cluster_id;
    persistence->identity.promise = promise;
}

void persistence_leave_cluster(struct persistence *persistence) {
    persistence->identity.left_cluster = persistence->identity.generation.cluster_uuid;
    persistence->has_changes = true;
}

static bool is_due(const struct persistence *persistence) {
    uint64_t now_ms = view_now_ms(persistence->view);
    if (persistence->is_saving || view_is_outdated(persistence->view)) return false;
    if (persistence->has_failed) return now_ms >= persistence->ended_ms + DISK_RETRY_MS;
    return persistence->has_changes || consensus_needs_save(persistence->view->consensus) ||
           now_ms >= persistence->ended_ms + DISK_PROBE_MS;
}

void persistence_save_if_due(struct persistence *persistence) {
    if (!is_due(persistence)) return;
    struct consensus *consensus = persistence->view->consensus;
    persistence->is_saving = true;
    persistence->has_changes = false;
    persistence->began_ms = view_now_ms(persistence->view);
    persistence->saving = persistence->identity;
    persistence->saves_no_map = !view_map(persistence->view);
    struct buffer state = {0};
    state_file_encode(&state, &persistence->identity, consensus_read_log(consensus));
    consensus_begin_save(consensus, persistence->began_ms);
    persistence->host->save(persistence->host->context, buffer_data(&state), buffer_size(&state));
    buffer_free(&state);
}

void persistence_note_saved(struct persistence *persistence, bool ok) {
    uint64_t now_ms = view_now_ms(persistence->view);
    CHECK(persistence->is_saving);
    if (!ok || persistence_is_failing(persistence))
        persistence->distrusted_until_ms = now_ms + DISK_DISTRUST_MS;
    persistence->is_saving = false;
    persistence->has_failed = !ok;
    persistence->ended_ms = now_ms;
    if (!ok) return;
    persistence->durable = persistence->saving;
    persistence->has_saved_no_map = persistence->saves_no_map;
    consensus_saved(persistence->view->consensus, now_ms);
}

void persistence_follow_without_disk(struct persistence *persistence) {
    const struct view *view = persistence->view;
    if (!persistence_is_failing(persistence) || !consensus_needs_acknowledgement(view->consensus))
        return;
    struct voter_set voters = consensus_voters(view->consensus);
    /* It may be made a voter before its fault is known. With no map saved, it could then never
     * vote. */
    if (voter_set_includes(&voters, view->node->id) || persistence->has_saved_no_map) return;
    consensus_begin_save(view->consensus, view_now_ms(view));
    consensus_saved(view->consensus, view_now_ms(view));
    persistence->has_changes = true;
}

void persistence_excuse_pause(struct persistence *persistence) {
    persistence->began_ms = view_now_ms(persistence->view);
}

bool persistence_is_failing(const struct persistence *persistence) {
    return persistence->has_failed ||
           (persistence->is_saving &&
            view_now_ms(persistence->view) >= persistence->began_ms + DISK_HUNG_MS);
}

bool persistence_is_distrusted(const struct persistence *persistence) {
    return persistence_is_failing(persistence) ||
           view_now_ms(persistence->view) < persistence->distrusted_until_ms;
}
