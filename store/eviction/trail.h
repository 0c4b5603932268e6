/* The keys of the latest events of some sort, kept only while someone watches. */
#pragma once

#include "store/request.h"

#include <string.h>

struct trail_event {
    uint64_t at_ms;
    uint16_t vnode;
    uint8_t kind; /* the adder's own */
    uint8_t key_size;
    char key[KEY_MAX_BYTES];
};

struct trail {
    struct trail_event *events; /* a ring; NULL while nobody watches */
    uint32_t capacity;
    uint64_t added; /* since `since_ms` */
    uint64_t since_ms;
};

static inline void trail_add(struct trail *trail, const struct key *key, uint8_t kind,
                             uint64_t now_ms) {
    struct trail_event *event = &trail->events[trail->added++ % trail->capacity];
    event->at_ms = now_ms;
    event->vnode = key->vnode;
    event->kind = kind;
    event->key_size = key->size;
    memcpy(event->key, key->data, key->size);
}
