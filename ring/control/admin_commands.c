#include "ring/control/admin_commands.h"

#include "ring/control/timers.h"

enum {
    COMMAND_KIND = CONTROL_BODY,
    COMMAND_SUBJECT = CONTROL_BODY + 1,
    COMMAND_EPOCH = CONTROL_BODY + 2, /* that the sender has applied */
};

static bool is_about_a_node(enum admin_command_kind kind) {
    return kind == ADMIN_DRAIN || kind == ADMIN_UNDRAIN || kind == ADMIN_REMOVE;
}

/* Why the cluster cannot have the setting, or NULL. */
static const char *check_setting(enum admin_command_kind kind, uint64_t value) {
    if (kind == ADMIN_SET_COPIES && (value < 1 || value > RING_MAX_COPIES))
        return "copies must be from 1 to 5";
    if (kind == ADMIN_SET_VALUE_LIMIT &&
        (value < VALUE_LIMIT_LEAST_BYTES || value > VALUE_LIMIT_MOST_BYTES))
        return "the largest item size must be from 1k to 128m";
    return NULL;
}

/* Whether it is done, or no longer possible. */
static bool is_over(const struct cluster_map *map, const struct pending_command *command) {
    if (command->kind == ADMIN_SET_COPIES)
        return map->copies_ordered && map->settings.copies == command->subject;
    if (command->kind == ADMIN_SET_VALUE_LIMIT)
        return map->value_limit_ordered && map->settings.max_value_bytes == command->subject;
    if (command->kind == ADMIN_FINISH_UPGRADE)
        return cluster_map_common_features(map).level <= map->features.level;
    uint16_t index = cluster_map_find(map, command->subject);
    if (index == RING_NOBODY) return true;
    const struct member *member = &map->members[index];
    if (command->kind == ADMIN_REMOVE) return member->up_since || member_is_retired(member);
    return member->drained == (command->kind == ADMIN_DRAIN);
}

/* A command replaces an earlier one on the same matter. Returns whether there was room. */
static bool add_pending(struct pending_commands *pending, struct pending_command command) {
    uint32_t at = 0;
    for (; at < pending->count; at++) {
        const struct pending_command *old = &pending->items[at];
        if (is_about_a_node(command.kind)
                ? is_about_a_node(old->kind) && old->subject == command.subject
                : old->kind == command.kind)
            break;
    }
    if (at == MAX_PENDING_COMMANDS) return false;
    pending->count += at == pending->count;
    pending->items[at] = command;
    return true;
}

static bool has_other_holder(const struct cluster_map *map, uint16_t index) {
    for (uint16_t i = 0; i < map->member_count; i++)
        if (i != index && member_weight(&map->members[i])) return true;
    return false;
}

static const char *check_node_command(const struct cluster_map *map, enum admin_command_kind kind,
                                      uint16_t index) {
    if (index == RING_NOBODY) return "the cluster has no node of that name";
    bool is_up = map->members[index].up_since;
    if (kind == ADMIN_REMOVE) return is_up ? "that node is up: stop it first" : NULL;
    if (!is_up) return "that node is down";
    if (kind == ADMIN_UNDRAIN || has_other_holder(map, index)) return NULL;
    return "no other node can take its copies";
}

const char *command_outbox_add(struct command_outbox *outbox, const struct admin_command *command) {
    const struct view *view = outbox->messenger->view;
    const struct cluster_map *map = view_map(view);
    CHECK(command->kind != ADMIN_RECOVER);
    if (!map) return "this node is not in a cluster yet";
    if (view_lacks_quorum(view)) return "the cluster has no quorum";
    struct pending_command pending = {command->kind, command->number,
                                      view_now_ms(view) + COMMAND_LIFE_MS, false};
    const char *refusal = check_setting(command->kind, command->number);
    if (refusal) return refusal;
    if (command->kind == ADMIN_FINISH_UPGRADE && cluster_map_is_mixed(map))
        return "the nodes run different releases: upgrade the rest, or remove those that are gone";
    if (is_about_a_node(command->kind)) {
        uint16_t index = cluster_map_find_name(map, command->node);
        refusal = check_node_command(map, command->kind, index);
        if (refusal) return refusal;
        pending.subject = map->members[index].node_id;
    }
    if (!add_pending(&outbox->pending, pending)) return "too many orders are waiting: try again";
    outbox->next_send_ms = 0;
    return NULL;
}

void command_outbox_repeat(struct command_outbox *outbox) {
    const struct view *view = outbox->messenger->view;
    struct pending_commands *pending = &outbox->pending;
    bool is_due = view->leader_id && view_now_ms(view) >= outbox->next_send_ms;
    if (is_due) outbox->next_send_ms = view_now_ms(view) + COMMAND_REPEAT_MS;
    for (uint32_t i = pending->count; i-- > 0;) {
        struct pending_command *command = &pending->items[i];
        if (view_now_ms(view) >= command->until_ms ||
            (command->was_sent && is_over(view_map(view), command))) {
            *command = pending->items[--pending->count];
        } else if (is_due) {
            command->was_sent = true;
            struct map_writer *message =
                messenger_begin(outbox->messenger, CONTROL_COMMAND, view->leader_id);
            map_put_uint(message, COMMAND_KIND, command->kind);
            map_put_uint(message, COMMAND_SUBJECT, command->subject);
            map_put_uint(message, COMMAND_EPOCH, view_map(view)->epoch);
            messenger_send(outbox->messenger);
        }
    }
}

struct command_inbox command_inbox_begin(uint32_t epoch) {
    return (struct command_inbox){.changed_epoch = epoch};
}

bool command_inbox_receive(struct command_inbox *inbox, struct control_message *message) {
    struct field fields = message->fields;
    uint64_t from = message->from->gossip->node_id;
    struct pending_command command = {
        .kind = (enum admin_command_kind)map_uint(fields, COMMAND_KIND, ADMIN_LAST),
        .subject = map_u64(fields, COMMAND_SUBJECT)};
    uint32_t epoch = map_u32(fields, COMMAND_EPOCH);
    if (!field_is_good(fields) || command.kind == ADMIN_RECOVER ||
        (is_about_a_node(command.kind) && !command.subject) ||
        check_setting(command.kind, command.subject))
        return false;
    /* A repeat that was delayed on its way must not undo a later command given at another node. */
    if (epoch < inbox->changed_epoch && from != inbox->last_sender_id) return false;
    inbox->last_sender_id = from;
    return add_pending(&inbox->pending, command);
}

void command_inbox_carry_out(struct command_inbox *inbox, struct draft *draft) {
    for (uint32_t i = 0; i < inbox->pending.count; i++) {
        const struct pending_command *command = &inbox->pending.items[i];
        struct cluster_map *next = draft_edit(draft);
        if (is_over(next, command)) continue;
        uint16_t index = cluster_map_find(next, command->subject);
        /* Each of two drains may have passed its own node's check. */
        if (command->kind == ADMIN_DRAIN && !has_other_holder(next, index)) continue;
        inbox->changed_epoch = next->epoch;
        if (command->kind == ADMIN_SET_COPIES) {
            next->settings.copies = (uint32_t)command->subject;
            next->copies_ordered = true;
        } else if (command->kind == ADMIN_SET_VALUE_LIMIT) {
            next->settings.max_value_bytes = (uint32_t)command->subject;
            next->value_limit_ordered = true;
        } else if (command->kind == ADMIN_FINISH_UPGRADE) {
            next->features = cluster_map_common_features(next);
        } else if (command->kind == ADMIN_REMOVE) {
            member_retire(&next->members[index]);
        } else {
            next->members[index].drained = command->kind == ADMIN_DRAIN;
        }
    }
    inbox->pending.count = 0;
}
