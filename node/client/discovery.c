#include "node/client/discovery.h"

#include "node/net/socket.h"

#include <stdio.h>
#include <stdlib.h>

enum { START_OF_2020_S = 1577836800 };

struct contact {
    struct endpoint endpoint;
    bool is_ip; /* otherwise the client looks the name up */
};

/* `published_host` may be empty. */
static struct contact contact_of(const struct address *address, const char *published_host,
                                 uint16_t port) {
    struct contact contact = {.endpoint.port = port};
    (void)snprintf(contact.endpoint.host, sizeof contact.endpoint.host, "%s",
                   *published_host ? published_host : address_format_ip(address).text);
    contact.is_ip = endpoint_read_ip(&contact.endpoint, &(struct address){0});
    return contact;
}

static int compare_contacts(const void *a, const void *b) {
    const struct contact *left = a;
    const struct contact *right = b;
    int order = strcmp(left->endpoint.host, right->endpoint.host);
    return order ? order : left->endpoint.port - right->endpoint.port;
}

/* Clients hash over this list, so it holds the nodes that will stay and leaves out witnesses and
 * nodes with no TCP port. */
static size_t list_contacts(const struct cluster_status *status, struct contact *contacts) {
    size_t count = 0;
    for (uint32_t i = 0; i < status->node_count; i++) {
        const struct node_status *node = &status->nodes[i];
        const struct node_profile *profile = &node->profile;
        bool serves = node->state != NODE_JOINING && node->state != NODE_DOWN &&
                      node->state != NODE_LEAVING && node->state != NODE_DRAINED;
        if (serves && profile->weight && node->address.port && profile->client_port)
            contacts[count++] = contact_of(&node->address, profile->published_host,
                                           profile->published_port ? profile->published_port
                                                                   : profile->client_port);
    }
    qsort(contacts, count, sizeof *contacts, compare_contacts);
    return count;
}

/* Clients ignore a list unless its version is higher than the last, and keep that in an int. The
 * epoch rises whenever a node's copies move, but starts afresh when a cluster is founded again. So
 * it is added to the second of the founding: over its life, a cluster has fewer epochs than
 * seconds. */
static uint32_t version_of(const struct cluster_status *status) {
    if (!status) return 1;
    uint64_t founded_s = status->founded_s - MIN_OF(status->founded_s, (uint64_t)START_OF_2020_S);
    return (uint32_t)MIN_OF(1 + founded_s + status->epoch, (uint64_t)INT32_MAX);
}

/* A gateway, or a node that knows no others, lists the address that the client reached it at. */
void discovery_put(struct cluster *cluster, const struct options *options, int fd,
                   struct buffer *out) {
    struct cluster_status *status = cluster ? cluster_read_status(cluster) : NULL;
    struct contact *contacts = must_calloc(1 + (status ? status->node_count : 0), sizeof *contacts);
    size_t count = status ? list_contacts(status, contacts) : 0;
    if (!count) {
        struct address own = socket_local_address(fd);
        contacts[0] =
            contact_of(&own, options->published_host ? options->published_host : "",
                       options->published_port ? (uint16_t)options->published_port : own.port);
        count = own.port != 0;
    }
    buffer_printf(out, "%u\n", version_of(status));
    for (size_t i = 0; i < count; i++)
        buffer_printf(out, "%s%s|%s|%u", i ? " " : "", contacts[i].endpoint.host,
                      contacts[i].is_ip ? contacts[i].endpoint.host : "",
                      contacts[i].endpoint.port);
    buffer_printf(out, "\n");
    free(contacts);
    free(status);
}
