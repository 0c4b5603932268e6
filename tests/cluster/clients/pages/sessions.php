<?php
// Page views with PHP's own sessions. See test_one_address.py for the input and output.
[, $handler, $server] = $argv;
ini_set('session.save_handler', $handler);
ini_set('session.save_path', $server);
ini_set('session.use_cookies', '0');
ini_set('session.cache_limiter', '');
set_error_handler(function ($level, $message) use (&$error) {
    $error = $message;
});
while ($line = fgets(STDIN)) {
    [$user, $stamp] = explode(' ', trim($line));
    $error = null;
    session_id("$handler-$user");
    if (session_start()) {
        $seen = $_SESSION['stamp'] ?? 'none';
        $_SESSION['stamp'] = $stamp;
        $stamp == 'none' ? session_destroy() : session_write_close();
    } else {
        $error ??= 'no session';
    }
    fwrite(STDOUT, $error ? "failed $error\n" : "saw $seen\n");
}
