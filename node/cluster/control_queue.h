/* Letters that other threads leave for the control thread. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <uv.h>

/* Embed one in your own object. `run` is called once: on the control thread, or with `delivered`
 * false on whichever thread finds the mailbox closed. */
struct letter {
    void (*run)(struct letter *letter, bool delivered);
    struct letter *next;
};

struct mailbox {
    uv_async_t doorbell;
    pthread_mutex_t lock;
    struct letter *first, **end;
    bool closed;
};

void mailbox_open(struct mailbox *mailbox, uv_loop_t *loop);

/* The loop's thread. The struct stays usable for as long as its memory lasts. */
void mailbox_close(struct mailbox *mailbox);

/* Any thread. Makes the loop turn, and run `letter` unless it is NULL. */
void mailbox_post(struct mailbox *mailbox, struct letter *letter);
