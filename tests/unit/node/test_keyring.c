#include "tests/unit/node/sandbox.h"

#include <errno.h>
#include <sys/stat.h>

TEST(a_key_is_the_same_however_the_file_was_edited) {
    struct keyring plain = sandbox_keyring(KEY_A);
    const char *texts[] = {KEY_A "\n", KEY_A "\r\n", "\n  " KEY_A "\t \r\n\r\n",
                           "\xef\xbb\xbf" KEY_A, "# made in May\n" KEY_A "\n" KEY_A "\n"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        struct keyring keyring = sandbox_keyring(texts[i]);
        assert_int_equal(keyring.count, 1);
        assert_memory_equal(&keyring.keys[0], &plain.keys[0], sizeof plain.keys[0]);
    }
    assert_memory_not_equal(plain.keys[0].link, plain.keys[0].gossip, KEY_BYTES);
}

TEST(each_of_two_keys_names_the_other) {
    struct keyring both = sandbox_keyring(KEY_A "\n" KEY_B "\n");
    assert_int_equal(both.count, 2);
    assert_ptr_equal(keyring_find(&both, both.keys[0].label.other), &both.keys[1]);
    assert_ptr_equal(keyring_find(&both, both.keys[1].label.other), &both.keys[0]);
    struct keyring third = sandbox_keyring(KEY_C);
    assert_null(keyring_find(&both, third.keys[0].label.used));
}

TEST(a_gateway_key_is_derived_one_way_and_shares_nothing) {
    struct keyring cluster = sandbox_keyring(KEY_A);
    assert_string_equal(cluster.gateway_lines[0],
                        "warmring-gateway-"
                        "6E8733F1BD9B4C467D0F2F5BA4609BF410C95ED81F19339B764E7674D2815BA3");
    struct keyring gateway = sandbox_keyring(cluster.gateway_lines[0]);
    assert_true(gateway.is_gateway && !cluster.is_gateway);
    assert_non_null(keyring_find_gateway(&cluster, gateway.keys[0].label.used));
    assert_null(keyring_find(&cluster, gateway.keys[0].label.used));
    assert_memory_not_equal(gateway.keys[0].link, cluster.keys[0].link, KEY_BYTES);
    assert_memory_not_equal(gateway.keys[0].gossip, cluster.keys[0].gossip, KEY_BYTES);
    keyring_keep_gateway_keys(&cluster);
    assert_memory_equal(cluster.keys, gateway.keys, sizeof gateway.keys);
}

TEST(a_bad_file_is_explained_without_being_quoted) {
    static const char *const cases[][2] = {
        {"", "has no key"},
        {"# nothing\n\n", "has no key"},
        {"\naaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa\n", "line 2 "},
        {"aaaa", "shorter than 32"},
        {KEY_A " " KEY_B, "has a space"},
        {KEY_A "\xff", "not ASCII"},
        {KEY_B "\n" KEY_C "\n" KEY_A, "third key"},
        {KEY_B "\n" GATEWAY_KEY_PREFIX KEY_C, "mixes a gateway key"},
    };
    struct keyring keyring;
    struct failure failure;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_false(keyring_load(&keyring, sandbox_file("bad", cases[i][0]).text, &failure));
        ASSERT_CONTAINS(failure.text, cases[i][1]);
        ASSERT_CONTAINS(failure.text, "warmring keygen");
        assert_null(strstr(failure.text, "aaaa"));
    }
    assert_false(keyring_load(&keyring, sandbox_path("missing").text, &failure));
    ASSERT_CONTAINS(failure.text, strerror(ENOENT));
    assert_false(keyring_load(&keyring, "/dev/zero", &failure));
    ASSERT_CONTAINS(failure.text, strerror(EFBIG));
}

/* RFC 5869, test case 3. */
TEST(derivation_is_hkdf_sha256) {
    uint8_t secret[22];
    memset(secret, 0x0b, sizeof secret);
    uint8_t key[8];
    key_derive(secret, sizeof secret, "", 0, key, sizeof key);
    assert_memory_equal(key, "\x8d\xa4\xe7\x75\xa5\x63\xc1\x8f", sizeof key);
}

TEST(a_new_key_file_is_private_and_never_replaced) {
    struct failure failure;
    struct sandbox_path path = sandbox_path("made");
    struct keyring first;
    struct keyring again;
    assert_true(keyring_create_file(path.text, KEY_A, &failure));
    assert_true(keyring_load(&first, path.text, &failure));
    struct stat status;
    assert_int_equal(stat(path.text, &status), 0);
    assert_int_equal(status.st_mode & 0777, 0600);
    assert_int_equal(status.st_nlink, 1);

    assert_false(keyring_create_file(path.text, KEY_B, &failure));
    assert_int_equal(errno, EEXIST);
    assert_true(keyring_load(&again, path.text, &failure));
    assert_non_null(keyring_find(&again, first.keys[0].label.used));

    char text[KEY_TEXT_BYTES];
    keyring_generate(text);
    again = sandbox_keyring(text);
    assert_null(keyring_find(&again, first.keys[0].label.used));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_key_is_the_same_however_the_file_was_edited),
        cmocka_unit_test(each_of_two_keys_names_the_other),
        cmocka_unit_test(a_gateway_key_is_derived_one_way_and_shares_nothing),
        cmocka_unit_test(a_bad_file_is_explained_without_being_quoted),
        cmocka_unit_test(derivation_is_hkdf_sha256),
        cmocka_unit_test(a_new_key_file_is_private_and_never_replaced),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
