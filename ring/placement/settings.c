#include "ring/placement/settings.h"

#include <stdio.h>

void settings_put(struct buffer *buffer, const struct cluster_settings *settings) {
    wire_put_uint(buffer, settings->vnodes);
    wire_put_uint(buffer, settings->copies);
    wire_put_uint(buffer, settings->max_value_bytes);
    wire_put_uint(buffer, (uint8_t)settings->hash_tag.open);
    wire_put_uint(buffer, (uint8_t)settings->hash_tag.close);
}

struct cluster_settings settings_get(struct wire_reader *reader) {
    struct cluster_settings settings = {.vnodes = (uint32_t)wire_get_uint(reader, RING_VNODES)};
    settings.copies = (uint32_t)wire_get_uint(reader, RING_MAX_COPIES);
    settings.max_value_bytes = (uint32_t)wire_get_uint(reader, UINT32_MAX);
    settings.hash_tag.open = (char)wire_get_uint(reader, UINT8_MAX);
    settings.hash_tag.close = (char)wire_get_uint(reader, UINT8_MAX);
    if (!settings.vnodes || !settings.copies) wire_fail(reader);
    return settings;
}

void profile_put(struct buffer *buffer, const struct node_profile *profile) {
    wire_put_text(buffer, profile->name);
    wire_put_text(buffer, profile->zone);
    wire_put_uint(buffer, profile->weight);
    wire_put_uint(buffer, profile->workers);
    wire_put_uint(buffer, profile->client_port);
}

struct node_profile profile_get(struct wire_reader *reader) {
    struct node_profile profile = {0};
    wire_get_text(reader, profile.name, sizeof profile.name);
    wire_get_text(reader, profile.zone, sizeof profile.zone);
    profile.weight = wire_get_uint(reader, UINT64_MAX);
    profile.workers = (uint16_t)wire_get_uint(reader, UINT16_MAX);
    profile.client_port = (uint16_t)wire_get_uint(reader, UINT16_MAX);
    if (!profile.workers) wire_fail(reader);
    return profile;
}

enum { SETTING_COUNT = 4, SETTING_BYTES = 32 };

static void spell(const struct cluster_settings *settings,
                  char words[SETTING_COUNT][SETTING_BYTES]) {
    char tag[] = {settings->hash_tag.open, settings->hash_tag.close, '\0'};
    (void)snprintf(words[0], SETTING_BYTES, "%u vnodes", settings->vnodes);
    (void)snprintf(words[1], SETTING_BYTES, "--copies %u", settings->copies);
    (void)snprintf(words[2], SETTING_BYTES, "-I %u", settings->max_value_bytes);
    (void)snprintf(words[3], SETTING_BYTES, "%s--hash-tag%s%s", *tag ? "" : "no ", *tag ? " " : "",
                   tag);
}

bool settings_differ(const struct cluster_settings *own, const struct cluster_settings *cluster,
                     char *text, size_t capacity) {
    char ours[SETTING_COUNT][SETTING_BYTES];
    char theirs[SETTING_COUNT][SETTING_BYTES];
    spell(own, ours);
    spell(cluster, theirs);
    for (size_t i = 0; i < SETTING_COUNT; i++) {
        if (strcmp(ours[i], theirs[i]) == 0) continue;
        (void)snprintf(
            text, capacity,
            "this node has %s, but its cluster has %s: start it with the cluster's setting",
            ours[i], theirs[i]);
        return true;
    }
    return false;
}
