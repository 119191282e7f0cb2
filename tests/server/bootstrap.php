<?php

namespace Yoke\Tests;

spl_autoload_register(function ($class) {
    if (!str_starts_with($class, __NAMESPACE__ . '\\')) {
        return;
    }
    $name = strtr(substr($class, strlen(__NAMESPACE__) + 1), '\\', '/');
    foreach ([__DIR__ . "/Support/$name.php", __DIR__ . "/$name.php"] as $file) {
        if (is_file($file)) {
            require_once $file;
            return;
        }
    }
});

ini_set('memory_limit', '-1');
error_reporting(E_ALL);

// Tests hold thousands of connections at once.
$hardLimit = posix_getrlimit()['hard openfiles'];
posix_setrlimit(POSIX_RLIMIT_NOFILE, min($hardLimit, 65536), $hardLimit);

// Servers run in sessions of their own, which Ctrl-C does not reach.
pcntl_async_signals(true);
foreach ([SIGINT, SIGTERM, SIGHUP] as $signal) {
    pcntl_signal($signal, fn () => exit(128 + $signal));
}
register_shutdown_function(function () {
    Process::killAll();
    Folder::removeAll();
});
