#include "node/cli/cli.h"

#include <openssl/crypto.h>

static enum outcome derive_gateway_keys(struct cli *cli, struct buffer *lines) {
    if (!cli->key_file || !cli->key_file[0])
        return cli_fail(cli, OUTCOME_USAGE, "--gateway needs --key-file, with the cluster's key");
    if (!keyring_load(&cli->keyring, cli->key_file, &cli->failure)) return OUTCOME_NO;
    if (cli->keyring.is_gateway)
        return cli_fail(cli, OUTCOME_NO, "%s has a gateway key already", cli->key_file);
    for (size_t i = 0; i < cli->keyring.count; i++)
        buffer_printf(lines, "%s\n", cli->keyring.gateway_lines[i]);
    return OUTCOME_OK;
}

static enum outcome generate_key(struct cli *cli, struct buffer *lines) {
    if (cli->has_key_flag)
        return cli_fail(cli, OUTCOME_USAGE,
                        "--key-file is only for --gateway; give a new file as FILE");
    char key[KEY_TEXT_BYTES];
    keyring_generate(key);
    buffer_printf(lines, "%s\n", key);
    OPENSSL_cleanse(key, sizeof key);
    return OUTCOME_OK;
}

enum outcome cli_keygen(struct cli *cli) {
    struct buffer lines = {0};
    enum outcome outcome =
        cli->gateway ? derive_gateway_keys(cli, &lines) : generate_key(cli, &lines);
    buffer_append(&lines, "", 1);
    if (!cli->operand)
        (void)fputs(buffer_data(&lines), stdout);
    else if (outcome == OUTCOME_OK &&
             !keyring_create_file(cli->operand, buffer_data(&lines), &cli->failure))
        outcome = OUTCOME_NO;
    OPENSSL_cleanse(buffer_data(&lines), buffer_size(&lines));
    buffer_free(&lines);
    return outcome;
}
