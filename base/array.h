/* A typed growable array that is also a queue: push at the back, take from either end.
 *
 *     ARRAY_OF(struct point) points = {0};
 *     array_push(&points, (struct point){1, 2});
 *     ARRAY_FOR_EACH(point, &points) draw(point);
 *     array_free(&points);
 *
 * A zeroed array is empty and valid. A push may move the elements, which ends every pointer to one.
 * Elements may not need more alignment than malloc gives. One thread at a time.
 *
 * Each use of ARRAY_OF is a type of its own, so name it with a typedef to pass it to a function. */
#pragma once

#include "base/buffer.h"

/* `element` only carries the type, and is never read. */
#define ARRAY_OF(type)                                                                             \
    union {                                                                                        \
        struct buffer bytes;                                                                       \
        __typeof__(type) *element;                                                                 \
    }

#define ARRAY_POINTER(array) __typeof__(&*(array)->element)
#define ARRAY_STRIDE(array) sizeof(__typeof__(*(array)->element))

/* NOLINTBEGIN(readability-identifier-naming): these stand for functions, one for each type. */

#define array_count(array) (buffer_size(&(array)->bytes) / ARRAY_STRIDE(array))
#define array_is_empty(array) (buffer_size(&(array)->bytes) == 0)

/* The elements, one after another. It may be NULL if there are none. */
#define array_data(array) ((ARRAY_POINTER(array))(void *)buffer_data(&(array)->bytes))

/* A pointer to an element, counted from the front. It must exist. */
#define array_at(array, index)                                                                     \
    ((ARRAY_POINTER(array))array_bytes_at(&(array)->bytes, (index) * ARRAY_STRIDE(array)))

/* Adds a copy of the value, which may be one of the array's own elements. */
#define array_push(array, ...)                                                                     \
    do {                                                                                           \
        __typeof__(*(array)->element) array_pushed = (__VA_ARGS__);                                \
        buffer_append(&(array)->bytes, &array_pushed, ARRAY_STRIDE(array));                        \
    } while (0)

/* Removes the first element, which must exist, and returns it. */
#define array_pop_front(array)                                                                     \
    (*(ARRAY_POINTER(array))array_bytes_take_front(&(array)->bytes, ARRAY_STRIDE(array)))

/* Removes the first `count` elements, which must exist. */
#define array_drop_front(array, count)                                                             \
    ((void)array_bytes_take_front(&(array)->bytes, (count) * ARRAY_STRIDE(array)))

/* Both leave it empty and valid. Clearing keeps the memory. */
#define array_clear(array) buffer_clear(&(array)->bytes)
#define array_free(array) buffer_free(&(array)->bytes)

/* NOLINTEND(readability-identifier-naming) */

/* Declares `name` as a pointer to each element in turn. The body must not add or remove any. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `name` is being declared. */
#define ARRAY_FOR_EACH(name, array)                                                                \
    for (ARRAY_POINTER(array) name = array_data(array),                                            \
                              name##_end = name ? name + array_count(array) : NULL;                \
         name != name##_end; name++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* The rest is for the macros above. What is taken stays readable until the next push. */

static inline void *array_bytes_at(const struct buffer *bytes, size_t offset) {
    CHECK(offset < buffer_size(bytes));
    return bytes->memory + bytes->start + offset;
}

static inline void *array_bytes_take_front(struct buffer *bytes, size_t size) {
    CHECK(size <= buffer_size(bytes));
    void *taken = buffer_data(bytes);
    buffer_consume(bytes, size);
    return taken;
}
