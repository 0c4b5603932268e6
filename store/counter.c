#include "store/counter.h"

static bool is_space(char character) {
    return character == ' ' || (character >= '\t' && character <= '\r');
}

bool counter_parse(const char *text, size_t size, uint64_t *number) {
    const char *end = text + size;
    while (text < end && is_space(*text)) text++;
    bool negative = text < end && *text == '-';
    if (negative || (text < end && *text == '+')) text++;

    const char *digits = text;
    uint64_t sum = 0;
    for (; text < end && *text >= '0' && *text <= '9'; text++)
        if (__builtin_mul_overflow(sum, 10, &sum) || __builtin_add_overflow(sum, *text - '0', &sum))
            return false;
    if (text == digits || (text < end && *text && !is_space(*text))) return false;
    *number = negative ? -sum : sum;
    return !negative || *number <= INT64_MAX;
}

uint32_t counter_print(uint64_t number, char digits[COUNTER_MAX_DIGITS]) {
    uint32_t count = 1;
    for (uint64_t rest = number / 10; rest; rest /= 10) count++;
    for (uint32_t i = count; i--; number /= 10) digits[i] = (char)('0' + number % 10);
    return count;
}
