#include "ring/placement/settings.h"

#include <stdio.h>

enum {
    SETTINGS_VNODES = 0,
    SETTINGS_COPIES = 1,
    SETTINGS_MAX_VALUE_BYTES = 2,
    SETTINGS_TAG_OPEN = 3,
    SETTINGS_TAG_CLOSE = 4,
};

enum {
    PROFILE_NAME = 0,
    PROFILE_ZONE = 1,
    PROFILE_WEIGHT = 2,
    PROFILE_WORKERS = 3,
    PROFILE_CLIENT_PORT = 4,
    PROFILE_VERSION = 5,
    PROFILE_FEATURES = 6,
    PROFILE_SAVES_ITEMS = 7,
    PROFILE_RESUMED_BOOT_ID = 8,
    PROFILE_PUBLISHED_HOST = 9,
    PROFILE_PUBLISHED_PORT = 10,
    PROFILE_ABSENT_WORKERS = 11,
};

enum { FEATURES_LEVEL = 0, FEATURES_NEWEST = 1 };

void settings_put(struct buffer *buffer, const struct cluster_settings *settings) {
    struct map_writer map = map_begin(buffer);
    map_put_uint(&map, SETTINGS_VNODES, settings->vnodes);
    map_put_uint(&map, SETTINGS_COPIES, settings->copies);
    map_put_uint(&map, SETTINGS_MAX_VALUE_BYTES, settings->max_value_bytes);
    map_put_uint(&map, SETTINGS_TAG_OPEN, (uint8_t)settings->hash_tag.open);
    map_put_uint(&map, SETTINGS_TAG_CLOSE, (uint8_t)settings->hash_tag.close);
    map_end(&map);
}

struct cluster_settings settings_get(struct field field) {
    struct cluster_settings settings = {
        .vnodes = (uint32_t)map_uint(field, SETTINGS_VNODES, RING_VNODES),
        .copies = (uint32_t)map_uint(field, SETTINGS_COPIES, RING_MAX_COPIES),
        .max_value_bytes =
            (uint32_t)map_uint(field, SETTINGS_MAX_VALUE_BYTES, VALUE_LIMIT_MOST_BYTES),
        .hash_tag = {(char)map_uint(field, SETTINGS_TAG_OPEN, UINT8_MAX),
                     (char)map_uint(field, SETTINGS_TAG_CLOSE, UINT8_MAX)}};
    if (!settings.vnodes || !settings.copies) field_fail(field);
    return settings;
}

void features_put(struct map_writer *map, uint32_t key, const struct features *features) {
    if (!features->level) return;
    struct map_writer inner = map_begin(map_put_key(map, key));
    map_put_uint(&inner, FEATURES_LEVEL, features->level);
    map_put_text(&inner, FEATURES_NEWEST, features->newest);
    map_end(&inner);
}

struct features features_get(struct field field) {
    struct features features = {.level = map_u32(field, FEATURES_LEVEL)};
    field_string(map_field(field, FEATURES_NEWEST), features.newest, sizeof features.newest);
    return features;
}

void profile_put(struct buffer *buffer, const struct node_profile *profile) {
    struct map_writer map = map_begin(buffer);
    map_put_text(&map, PROFILE_NAME, profile->name);
    map_put_text(&map, PROFILE_ZONE, profile->zone);
    map_put_uint(&map, PROFILE_WEIGHT, profile->weight);
    map_put_uint(&map, PROFILE_WORKERS, profile->workers);
    map_put_uint(&map, PROFILE_CLIENT_PORT, profile->client_port);
    map_put_text(&map, PROFILE_VERSION, profile->version);
    features_put(&map, PROFILE_FEATURES, &profile->features);
    map_put_uint(&map, PROFILE_SAVES_ITEMS, profile->saves_items);
    map_put_uint(&map, PROFILE_RESUMED_BOOT_ID, profile->resumed_boot_id);
    map_put_text(&map, PROFILE_PUBLISHED_HOST, profile->published_host);
    map_put_uint(&map, PROFILE_PUBLISHED_PORT, profile->published_port);
    map_put_uint(&map, PROFILE_ABSENT_WORKERS, profile->absent_workers);
    map_end(&map);
}

struct node_profile profile_get(struct field field) {
    struct node_profile profile = {
        .weight = map_u64(field, PROFILE_WEIGHT),
        .workers = (uint16_t)map_uint(field, PROFILE_WORKERS, UINT16_MAX),
        .absent_workers = (uint8_t)map_uint(field, PROFILE_ABSENT_WORKERS, UINT8_MAX),
        .client_port = (uint16_t)map_uint(field, PROFILE_CLIENT_PORT, UINT16_MAX),
        .published_port = (uint16_t)map_uint(field, PROFILE_PUBLISHED_PORT, UINT16_MAX),
        .features = features_get(map_field(field, PROFILE_FEATURES)),
        .saves_items = map_bool(field, PROFILE_SAVES_ITEMS),
        .resumed_boot_id = map_u64(field, PROFILE_RESUMED_BOOT_ID)};
    field_string(map_field(field, PROFILE_NAME), profile.name, sizeof profile.name);
    field_string(map_field(field, PROFILE_ZONE), profile.zone, sizeof profile.zone);
    field_string(map_field(field, PROFILE_VERSION), profile.version, sizeof profile.version);
    field_string(map_field(field, PROFILE_PUBLISHED_HOST), profile.published_host,
                 sizeof profile.published_host);
    if (profile.workers <= profile.absent_workers) field_fail(field);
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
