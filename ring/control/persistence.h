/* When to save the state file, and whether the disk can be relied on for that.
 *
 * A voter that cannot save is no voter, and a quiet cluster changes nothing for days. So the state
 * is also saved now and then as a probe, and a save that hangs counts as failed. */
#pragma once

#include "ring/control/view.h"

struct persistence {
    const struct view *view;
    const struct agent_host *host;

    struct identity identity; /* as it is now; change it through the functions below */
    struct identity saving, durable;
    bool has_changes; /* beyond Raft's own */

    bool saves_no_map, has_saved_no_map; /* of `saving`, and of `durable` */
    bool is_saving, has_failed;
    uint64_t began_ms, ended_ms; /* of the last save */
    uint64_t distrusted_until_ms;
};

/* Counts one more boot than `loaded` does. */
struct persistence persistence_begin(const struct view *view, const struct agent_host *host,
                                     struct identity loaded);

void persistence_set_generation(struct persistence *persistence, struct generation generation);
void persistence_set_promise(struct persistence *persistence, struct bootstrap_promise promise);

/* Notes that this node will never go back to its present cluster. */
void persistence_leave_cluster(struct persistence *persistence);

/* Starts a save, if one is due. The host's answer goes to the second. */
void persistence_save_if_due(struct persistence *persistence);
void persistence_note_saved(struct persistence *persistence, bool ok);

/* No commit counts on what a node without a vote acknowledges. So if its disk fails, this has it
 * follow the log from memory, and it keeps its lease and its copies. */
void persistence_follow_without_disk(struct persistence *persistence);

/* This process was stopped, which is not the disk's fault. */
void persistence_excuse_pause(struct persistence *persistence);

/* Whether the last save failed or the present one hangs; and whether that is, or just was, so. */
bool persistence_is_failing(const struct persistence *persistence);
bool persistence_is_distrusted(const struct persistence *persistence);
