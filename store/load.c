#include "store/disk/disk_read.h"
#include "store/timers.h"
#include "store/unpack.h"

bool load_start(struct load *load, struct store *store, uint32_t thread) {
    CHECK(thread < store->config.threads && !load->is_pending);
    unpack_load(load);
    for (uint32_t i = 0; i < load->read_count; i++) disk_read_start(load->reads[i], thread);
    load->is_pending = !load_is_ready(load);
    return !load->is_pending;
}

bool load_is_ready(const struct load *load) {
    for (uint32_t i = load->read_count; i--;)
        if (!disk_read_has_ended(load->reads[i])) return false;
    return !load->pauses;
}

uint32_t load_patience_ms(const struct load *load) {
    return load->pauses ? SPILL_PAUSE_MS : DISK_PATIENCE_MS;
}

void load_finish(struct load *load) {
    for (uint32_t i = 0; i < load->read_count; i++) disk_read_give_up(load->reads[i]);
    load->is_pending = false;
    if (load->is_dropped)
        load_drop(load);
    else if (load->on_ready)
        load->on_ready(load);
}
