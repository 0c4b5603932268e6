#include "node/cluster/control_queue.h"

#include "base/check.h"

static void run_letters(struct mailbox *mailbox, bool closing) {
    pthread_mutex_lock(&mailbox->lock);
    struct letter *letter = mailbox->first;
    mailbox->first = NULL;
    mailbox->end = &mailbox->first;
    mailbox->closed = closing;
    pthread_mutex_unlock(&mailbox->lock);
    for (struct letter *next = NULL; letter; letter = next) {
        next = letter->next;
        letter->run(letter, !closing);
    }
}

static void on_doorbell(uv_async_t *doorbell) {
    run_letters(CONTAINER_OF(doorbell, struct mailbox, doorbell), false);
}

void mailbox_open(struct mailbox *mailbox, uv_loop_t *loop) {
    *mailbox = (struct mailbox){.lock = PTHREAD_MUTEX_INITIALIZER, .end = &mailbox->first};
    CHECK(uv_async_init(loop, &mailbox->doorbell, on_doorbell) == 0);
}

void mailbox_close(struct mailbox *mailbox) {
    run_letters(mailbox, true);
    uv_close((uv_handle_t *)&mailbox->doorbell, NULL);
}

void mailbox_post(struct mailbox *mailbox, struct letter *letter) {
    pthread_mutex_lock(&mailbox->lock);
    bool closed = mailbox->closed;
    if (!closed && letter) {
        letter->next = NULL;
        *mailbox->end = letter;
        mailbox->end = &letter->next;
    }
    if (!closed) uv_async_send(&mailbox->doorbell);
    pthread_mutex_unlock(&mailbox->lock);
    if (closed && letter) letter->run(letter, false);
}
