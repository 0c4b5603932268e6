<?php
// Adds to a counter in one locked session, as concurrent page views would.
[, $server, $id, $views] = $argv;
ob_start();
ini_set('session.save_handler', 'memcached');
ini_set('session.save_path', $server);
ini_set('session.use_cookies', '0');
ini_set('memcached.sess_lock_wait_min', '2');
ini_set('memcached.sess_lock_wait_max', '10');
ini_set('memcached.sess_lock_retries', '3000');
ini_set('memcached.sess_connect_timeout', '20000');
for ($view = 0; $view < $views; $view++) {
    session_id($id);
    session_start() or exit(1);
    $count = $_SESSION['count'] = ($_SESSION['count'] ?? 0) + 1;
    session_write_close();
}
echo $count;
