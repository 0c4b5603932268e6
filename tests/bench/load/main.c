/* A load generator for any server that speaks memcached's protocols.
 *
 * Each connection sends a batch of requests and waits for all their replies. The last line printed
 * is the whole run's tally, with the CPU time that the servers spent, which is steadier than
 * throughput on a shared machine. */
#include "tests/bench/load/link.h"
#include "tests/bench/load/tally.h"
#include "tests/bench/load/workload.h"

#include <err.h>
#include <math.h>
#include <openssl/ssl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <time.h>

enum { STALL_MS = 20000, EVENTS_MAX = 256 };

struct client {
    struct link link;
    const struct sockaddr_in *server;
    bool watches_output, is_hit;
    struct call *calls;
    size_t sent, answered;
    size_t carried; /* calls at the front that follow from replies, and open the next batch */
    uint64_t token;
    double since_s; /* when it began to wait for replies, or to be idle */
};

struct run {
    struct plan plan;
    struct workload workload;
    SSL_CTX *tls;
    int epoll_fd, timer_fd;
    struct client *clients, **idle; /* `idle` is a circular queue */
    size_t client_count, idle_first, idle_count;
    double due_s; /* with --rate, when the next batch should go */
    struct tally total, interval;
};

static volatile sig_atomic_t is_stopping;

static void on_stop(int signal_number) {
    is_stopping = signal_number;
}

static double read_clock_s(clockid_t id) {
    struct timespec time;
    if (clock_gettime(id, &time)) err(1, "reading a clock");
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static double server_cpu_s(const struct plan *plan) {
    double sum = 0;
    for (size_t i = 0; i < plan->pids.count; i++) {
        clockid_t id;
        if (clock_getcpuclockid((pid_t)plan->pids.items[i], &id))
            errx(1, "no process %ld", plan->pids.items[i]);
        sum += read_clock_s(id);
    }
    return sum;
}

static void watch(struct run *run, struct client *client, int operation, bool output) {
    struct epoll_event event = {EPOLLIN | (output ? EPOLLOUT : 0), {.ptr = client}};
    if (epoll_ctl(run->epoll_fd, operation, client->link.fd, &event)) err(1, "epoll_ctl");
    client->watches_output = output;
}

static void connect_client(struct run *run, struct client *client) {
    link_open(&client->link, client->server, run->tls);
    watch(run, client, EPOLL_CTL_ADD, false);
}

static void flush(struct run *run, struct client *client) {
    link_send(&client->link);
    bool has_output = buffer_size(&client->link.out) > 0;
    if (has_output != client->watches_output) watch(run, client, EPOLL_CTL_MOD, has_output);
}

/* False when a fill has no keys left. */
static bool send_batch(struct run *run, struct client *client, double late_s) {
    size_t count = client->carried;
    while (count < (size_t)run->plan.depth && workload_draw(&run->workload, &client->calls[count]))
        count++;
    if (!count) return false;
    for (const struct call *call = client->calls; call < client->calls + count; call++) {
        size_t room = (call->key_count + 1) * (KEY_BYTES_MAX + FRAME_BYTES_MAX) + call->value_bytes;
        char *out = buffer_reserve(&client->link.out, room);
        buffer_commit(&client->link.out, run->plan.codec->encode(out, call));
    }
    client->sent = count;
    client->answered = client->carried = 0;
    client->since_s = read_clock_s(CLOCK_MONOTONIC) - late_s;
    if (run->plan.reconnect) connect_client(run, client);
    flush(run, client);
    return true;
}

static void make_idle(struct run *run, struct client *client, double now_s) {
    client->since_s = now_s;
    run->idle[(run->idle_first + run->idle_count++) % run->client_count] = client;
}

/* A batch that found no connection free when it was due has been waiting since then. */
static void send_due_batches(struct run *run, double now_s) {
    double rate = run->plan.rate;
    while (run->idle_count && (rate == 0 || run->due_s <= now_s)) {
        struct client *client = run->idle[run->idle_first];
        if (!send_batch(run, client, rate > 0 ? fmax(0, client->since_s - run->due_s) : 0)) return;
        run->idle_first = (run->idle_first + 1) % run->client_count;
        run->idle_count--;
        if (rate > 0) run->due_s += 1 / rate;
    }
    if (rate == 0) return;
    struct itimerspec timer = {0};
    if (run->idle_count)
        timer.it_value = (struct timespec){(time_t)run->due_s, (long)(fmod(run->due_s, 1) * 1e9)};
    timerfd_settime(run->timer_fd, TFD_TIMER_ABSTIME, &timer, NULL);
}

static void carry(struct run *run, struct client *client, struct load_key key, enum verb verb) {
    struct call *call = &client->calls[client->carried++];
    *call = (struct call){
        .keys = call->keys, .key_count = 1, .token = verb == VERB_CAS ? client->token : 0};
    call->keys[0] = key;
    workload_set_verb(&run->workload, call, verb);
}

static void take_reply(struct run *run, struct client *client, const struct reply *reply) {
    const struct call *call = &client->calls[client->answered];
    struct tally *tally = &run->interval;
    tally->errors += reply->is_error;
    if (reply->value) {
        tally->hits++;
        tally->wrong +=
            !workload_is_right(&run->workload, reply) ||
            (call->key_count == 1 && codec_key_number(reply->key_end) != call->keys[0].number);
        client->is_hit = true;
        client->token = reply->token;
    }
    if (!reply->ends_call) return;
    tally->keys += call->key_count;
    if (call->verb <= VERB_GETS) tally->reads += call->key_count;
    if (call->verb == VERB_GETS && client->is_hit)
        carry(run, client, call->keys[0], VERB_CAS);
    else if (call->verb == VERB_GET && !client->is_hit && run->plan.set_misses)
        carry(run, client, call->keys[0], VERB_SET);
    client->is_hit = false;
    client->answered++;
}

static void receive(struct run *run, struct client *client) {
    struct buffer *in = &client->link.in;
    link_receive(&client->link);
    if (!buffer_size(in)) return;
    while (buffer_size(in)) {
        if (client->answered == client->sent) errx(1, "a reply came that nothing asked for");
        struct reply reply = {0};
        size_t size = run->plan.codec->decode(buffer_data(in), buffer_size(in),
                                              &client->calls[client->answered], &reply);
        if (!size) return;
        take_reply(run, client, &reply);
        buffer_consume(in, size);
    }
    if (client->answered < client->sent) return;
    double now_s = read_clock_s(CLOCK_MONOTONIC);
    tally_add_wait(&run->interval, now_s - client->since_s);
    if (run->plan.reconnect) link_close(&client->link);
    make_idle(run, client, now_s);
}

static void end_interval(struct run *run, double now_s) {
    double cpu_s = server_cpu_s(&run->plan);
    if (run->plan.timeline_ms) tally_print(&run->interval, now_s, cpu_s);
    tally_merge(&run->total, &run->interval);
    run->interval = (struct tally){.started_s = now_s, .started_cpu_s = cpu_s};
}

static void drive(struct run *run) {
    const struct plan *plan = &run->plan;
    double now_s = run->due_s = read_clock_s(CLOCK_MONOTONIC), end_s = now_s + plan->seconds;
    run->total = (struct tally){.started_s = now_s, .started_cpu_s = server_cpu_s(plan)};
    run->interval = run->total;
    for (;;) {
        bool is_over =
            is_stopping || (plan->fill ? run->workload.filled == plan->keys : now_s >= end_s);
        if (is_over && run->idle_count == run->client_count) break;
        if (!is_over) send_due_batches(run, now_s);

        struct epoll_event events[EVENTS_MAX];
        int count = epoll_wait(run->epoll_fd, events, EVENTS_MAX, STALL_MS);
        if (count == 0) errx(1, "no answer for %d ms", STALL_MS);
        for (int i = 0; i < count; i++) {
            struct client *client = events[i].data.ptr;
            if (!client) continue;
            if (events[i].events & EPOLLOUT) flush(run, client);
            if (events[i].events != EPOLLOUT) receive(run, client);
            if (plan->rate == 0 && !is_over) send_due_batches(run, now_s);
        }
        now_s = read_clock_s(CLOCK_MONOTONIC);
        if (plan->timeline_ms &&
            (now_s - run->interval.started_s) * 1e3 >= (double)plan->timeline_ms)
            end_interval(run, now_s);
    }
    end_interval(run, now_s);
    tally_print(&run->total, now_s, run->interval.started_cpu_s);
}

static void open_clients(struct run *run) {
    const struct plan *plan = &run->plan;
    size_t depth = (size_t)plan->depth, width = (size_t)plan->width;
    run->client_count = (size_t)plan->connections;
    run->clients = must_calloc(run->client_count, sizeof *run->clients);
    run->idle = must_calloc(run->client_count, sizeof(struct client *));
    for (size_t i = 0; i < run->client_count; i++) {
        struct client *client = &run->clients[i];
        struct load_key *keys = must_calloc(depth * width, sizeof *keys);
        client->calls = must_calloc(depth, sizeof *client->calls);
        for (size_t call = 0; call < depth; call++) client->calls[call].keys = keys + call * width;
        client->server = &plan->servers.items[i % plan->servers.count];
        if (!plan->reconnect) connect_client(run, client);
        make_idle(run, client, 0);
    }
}

static void close_clients(struct run *run) {
    for (struct client *client = run->clients; client < run->clients + run->client_count;
         client++) {
        if (!run->plan.reconnect) link_close(&client->link);
        buffer_free(&client->link.in);
        buffer_free(&client->link.out);
        free(client->calls[0].keys);
        free(client->calls);
    }
    free(run->clients);
    free(run->idle);
}

int main(int argc, char **argv) {
    static struct run run;
    plan_parse(&run.plan, argc, argv);
    workload_init(&run.workload, &run.plan);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGTERM, on_stop);
    if (run.plan.tls && !(run.tls = SSL_CTX_new(TLS_client_method()))) errx(1, "no TLS");
    run.epoll_fd = epoll_create1(0);
    run.timer_fd = timerfd_create(CLOCK_MONOTONIC, 0);
    struct epoll_event timer_event = {.events = EPOLLIN | EPOLLET};
    if (epoll_ctl(run.epoll_fd, EPOLL_CTL_ADD, run.timer_fd, &timer_event)) err(1, "epoll_ctl");

    open_clients(&run);
    drive(&run);
    close_clients(&run);
    SSL_CTX_free(run.tls);
    workload_free(&run.workload);
    if (run.total.wrong) errx(1, "some values were wrong");
    return 0;
}
