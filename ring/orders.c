/* An operator's orders. The node that took one repeats it to the leader until it sees it done. */
#include "ring/control_state.h"

enum { ORDER_LIFE_MS = 15000, ORDER_REPEAT_MS = 200 };

static const struct member *subject_of(const struct layout *layout, const struct errand *errand) {
    uint16_t index = layout_find(layout, errand->subject);
    return index == RING_NOBODY ? NULL : &layout->members[index];
}

/* Done, or no longer possible. */
static bool is_over(const struct layout *layout, const struct errand *errand) {
    if (errand->kind == ORDER_SET_COPIES)
        return layout->copies_ordered && layout->settings.copies == errand->subject;
    const struct member *member = subject_of(layout, errand);
    if (!member) return true;
    if (errand->kind == ORDER_REMOVE) return member->up_since || member_is_retired(member);
    return member->drained == (errand->kind == ORDER_DRAIN);
}

/* An errand replaces an earlier one on the same matter. */
static bool add_errand(struct errands *errands, struct errand errand) {
    uint32_t at = 0;
    for (; at < errands->count; at++) {
        const struct errand *old = &errands->items[at];
        if (errand.kind == ORDER_SET_COPIES ? old->kind == errand.kind
                                            : old->subject == errand.subject)
            break;
    }
    if (at == MAX_ERRANDS) return false;
    errands->count += at == errands->count;
    errands->items[at] = errand;
    return true;
}

static bool has_other_holder(const struct layout *layout, uint16_t index) {
    for (uint16_t i = 0; i < layout->member_count; i++)
        if (i != index && member_weight(&layout->members[i])) return true;
    return false;
}

static const char *check_node_order(const struct layout *layout, enum order_kind kind,
                                    uint16_t index) {
    if (index == RING_NOBODY) return "the cluster has no node of that name";
    bool is_up = layout->members[index].up_since;
    if (kind == ORDER_REMOVE) return is_up ? "that node is up: stop it first" : NULL;
    if (!is_up) return "that node is down";
    if (kind == ORDER_UNDRAIN || has_other_holder(layout, index)) return NULL;
    return "no other node can take its copies";
}

const char *control_give_order(struct control *control, const struct order *order,
                               uint64_t now_ms) {
    const struct layout *layout = control->era.ledger.current;
    control->now_ms = now_ms;
    if (order->kind == ORDER_RECOVER) return founding_recover(control);
    if (!layout) return "this node is not in a cluster yet";
    if (control_is_adrift(control)) return "the cluster has no quorum";
    struct errand errand = {order->kind, order->number, now_ms + ORDER_LIFE_MS, false};
    if (order->kind != ORDER_SET_COPIES) {
        uint16_t index = layout_find_name(layout, order->node);
        const char *refusal = check_node_order(layout, order->kind, index);
        if (refusal) return refusal;
        errand.subject = layout->members[index].node_id;
    } else if (order->number < 1 || order->number > RING_MAX_COPIES) {
        return "copies must be from 1 to 5";
    }
    if (!add_errand(&control->era.errands, errand)) return "too many orders are waiting: try again";
    control->era.next_errand_ms = 0;
    control->has_news = true;
    return NULL;
}

void orders_repeat(struct control *control) {
    struct era *era = &control->era;
    bool is_due = era->leader_id && control->now_ms >= era->next_errand_ms;
    if (is_due) era->next_errand_ms = control->now_ms + ORDER_REPEAT_MS;
    for (uint32_t i = era->errands.count; i-- > 0;) {
        struct errand *errand = &era->errands.items[i];
        if (control->now_ms >= errand->until_ms ||
            (errand->was_sent && is_over(era->ledger.current, errand))) {
            *errand = era->errands.items[--era->errands.count];
        } else if (is_due) {
            errand->was_sent = true;
            struct buffer *message = control_begin(control, MESSAGE_ORDER, era->leader_id);
            wire_put_uint(message, errand->kind);
            wire_put_uint(message, errand->subject);
            wire_put_uint(message, era->ledger.current->epoch);
            control_send(control, MESSAGE_ORDER, era->leader_id);
        }
    }
}

void orders_receive(struct control *control, uint64_t from, struct wire_reader *reader) {
    struct era *era = &control->era;
    struct errand errand = {.kind = (enum order_kind)wire_get_uint(reader, ORDER_SET_COPIES)};
    errand.subject =
        wire_get_uint(reader, errand.kind == ORDER_SET_COPIES ? RING_MAX_COPIES : UINT64_MAX);
    uint64_t epoch = wire_get_uint(reader, UINT32_MAX);
    if (!wire_done(reader) || !errand.subject) return;
    /* A repeat that was held up on its way must not undo a later order given at another node. */
    if (epoch < era->lead.ordered_epoch && from != era->lead.orderer_id) return;
    era->lead.orderer_id = from;
    control->has_news |= add_errand(&era->lead.errands, errand);
}

void orders_carry_out(struct control *control) {
    struct errands *errands = &control->era.lead.errands;
    for (uint32_t i = 0; i < errands->count; i++) {
        const struct errand *errand = &errands->items[i];
        struct layout *draft = leader_draft(control);
        if (is_over(draft, errand)) continue;
        uint16_t index = layout_find(draft, errand->subject);
        /* Each of two drains may have passed its own node's check. */
        if (errand->kind == ORDER_DRAIN && !has_other_holder(draft, index)) continue;
        control->era.lead.ordered_epoch = draft->epoch;
        if (errand->kind == ORDER_SET_COPIES) {
            draft->settings.copies = (uint32_t)errand->subject;
            draft->copies_ordered = true;
        } else if (errand->kind == ORDER_REMOVE) {
            member_retire(&draft->members[index]);
        } else {
            draft->members[index].drained = errand->kind == ORDER_DRAIN;
        }
    }
    errands->count = 0;
}
