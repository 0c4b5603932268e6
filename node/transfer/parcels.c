#include "node/transfer/parcels.h"

enum { SWEEP_EVERY_MS = 10000 };

static void sweep(uv_timer_t *sweeper) {
    struct parcels *parcels = CONTAINER_OF(sweeper, struct parcels, sweeper);
    bool has_any = false;
    for (struct kept_parcel *parcel = parcels->all; parcel < parcels->all + MOST_PARCELS;
         parcel++) {
        if (parcel->is_idle) buffer_free(&parcel->bytes);
        parcel->is_idle = true;
        has_any |= buffer_size(&parcel->bytes) > 0;
    }
    if (!has_any) uv_timer_stop(sweeper);
}

void parcels_init(struct parcels *parcels, uv_loop_t *loop) {
    *parcels = (struct parcels){0};
    uv_timer_init(loop, &parcels->sweeper);
}

void parcels_close(struct parcels *parcels) {
    for (size_t i = 0; i < MOST_PARCELS; i++) buffer_free(&parcels->all[i].bytes);
    uv_close((uv_handle_t *)&parcels->sweeper, NULL);
}

struct buffer *parcels_find(struct parcels *parcels, uint64_t id) {
    for (struct kept_parcel *parcel = parcels->all; parcel < parcels->all + MOST_PARCELS;
         parcel++) {
        if (parcel->id != id || !buffer_size(&parcel->bytes)) continue;
        parcel->is_idle = false;
        return &parcel->bytes;
    }
    return NULL;
}

struct buffer *parcels_open(struct parcels *parcels, uint64_t id) {
    struct buffer *old = parcels_find(parcels, id);
    if (old) buffer_free(old);
    for (struct kept_parcel *parcel = parcels->all; parcel < parcels->all + MOST_PARCELS;
         parcel++) {
        if (buffer_size(&parcel->bytes)) continue;
        parcel->id = id;
        parcel->is_idle = false;
        if (!uv_is_active((uv_handle_t *)&parcels->sweeper))
            uv_timer_start(&parcels->sweeper, sweep, SWEEP_EVERY_MS, SWEEP_EVERY_MS);
        return &parcel->bytes;
    }
    return NULL;
}
