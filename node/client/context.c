#include "node/client/context.h"

#include "node/client/accounts.h"
#include "node/client/prefixes.h"
#include "node/system/entropy.h"

static bool load_secrets(struct client_context *context, struct failure *failure) {
    const struct options *options = context->options;
    if (options->auth_file &&
        !(context->accounts = accounts_load(options->auth_file, options->sasl, failure)))
        return false;
    if (!options->tls) return true;
    struct tls_server_config config = {.chain_cert = options->tls_chain_file,
                                       .key = options->tls_key_file,
                                       .ca_cert = options->tls_ca_file,
                                       .ciphers = options->tls_ciphers,
                                       .key_format = options->tls_key_format,
                                       .verify_mode = options->tls_verify,
                                       .min_version = options->tls_min_version,
                                       .session_cache = options->tls_session_cache};
    context->tls = tls_server_create(&config, failure);
    return context->tls != NULL;
}

bool client_context_init(struct client_context *context, const struct options *options,
                         struct logger logger, struct failure *failure) {
    *context = (struct client_context){.options = options, .logger = logger};
    context->new_parser = (struct parser){.flush_disabled = options->flush_disabled,
                                          .has_login = options->auth_file != NULL,
                                          .locked = options->auth_file != NULL};
    context->prefixes =
        prefixes_create(options->delimiter ? options->delimiter[0] : ':', entropy_draw());
    context->counts_prefixes = options->delimiter != NULL;
    return load_secrets(context, failure);
}

void client_context_free(struct client_context *context) {
    tls_server_destroy(context->tls);
    accounts_destroy(context->accounts);
    prefixes_destroy(context->prefixes);
}

bool client_context_reload_tls(struct client_context *context, struct reload_log *log) {
    if (!context->tls) return true;
    const struct logger *logger = &context->logger;
    struct failure failure;
    bool ok = tls_server_reload(context->tls, &failure);
    if (!log_is_due(ok ? &log->next_success_ms : &log->next_failure_ms, clock_now_ms())) return ok;
    if (ok)
        log_line(logger, LOG_LEVEL_INFO, "reloaded the TLS certificates");
    else
        log_line(logger, LOG_LEVEL_ERROR, "keeping the old TLS certificates: %s", failure.text);
    return ok;
}
