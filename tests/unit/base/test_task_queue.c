#include "base/check.h"
#include "base/task_queue.h"
#include "tests/unit/unit.h"

#include <pthread.h>
#include <semaphore.h>

enum { PRODUCERS = 3, CHAIN = 4, TASKS = 20000 };

static struct task_queue queue;
static sem_t wakeups;
static struct task tasks[PRODUCERS][TASKS];

TEST(only_a_push_onto_an_empty_queue_wakes) {
    struct task *own = tasks[0];
    struct task_chain chain = {0};
    assert_false(task_queue_push_chain(&queue, &chain));
    assert_true(task_queue_is_empty(&queue));
    assert_true(task_queue_push(&queue, &own[0]));
    task_chain_add(&chain, &own[1]);
    task_chain_add(&chain, &own[2]);
    assert_false(task_queue_push_chain(&queue, &chain));
    assert_true(task_chain_is_empty(&chain));
    assert_false(task_queue_push(&queue, &own[3]));

    struct task *task = task_queue_take_all(&queue);
    for (size_t i = 0; i < 4; i++, task = task->next) assert_ptr_equal(task, &own[i]);
    assert_null(task);
    assert_null(task_queue_take_all(&queue));
}

static void *produce(void *context) {
    struct task *own = context;
    struct task_chain chain = {0};
    for (size_t i = 1; i <= TASKS; i++) {
        task_chain_add(&chain, &own[i - 1]);
        if (i % CHAIN == 0 && task_queue_push_chain(&queue, &chain)) sem_post(&wakeups);
    }
    return NULL;
}

TEST(chains_from_many_threads_arrive_whole_and_in_order) {
    pthread_t threads[PRODUCERS];
    size_t taken[PRODUCERS] = {0};
    sem_init(&wakeups, 0, 0);
    for (size_t i = 0; i < PRODUCERS; i++) pthread_create(&threads[i], NULL, produce, tasks[i]);
    for (size_t left = COUNT_OF(tasks) * TASKS; left;) {
        sem_wait(&wakeups);
        for (struct task *task = task_queue_take_all(&queue); task; task = task->next, left--) {
            size_t producer = ((uintptr_t)task - (uintptr_t)tasks) / sizeof tasks[0];
            assert_ptr_equal(task, &tasks[producer][taken[producer]++]);
            if (taken[producer] % CHAIN) assert_ptr_equal(task->next, task + 1);
        }
    }
    for (size_t i = 0; i < PRODUCERS; i++) pthread_join(threads[i], NULL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_push_onto_an_empty_queue_wakes),
        cmocka_unit_test(chains_from_many_threads_arrive_whole_and_in_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
