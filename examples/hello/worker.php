<?php

declare(strict_types=1);

// Everything outside the handler runs once in each worker: boot the application here.
$served = 0;

oxphp_worker(static function () use (&$served): void {
    $served++;
    $name = is_string($_GET['name'] ?? null) ? $_GET['name'] : 'world';

    header('Content-Type: text/plain; charset=utf-8');
    header('X-Content-Type-Options: nosniff');
    printf("Hello, %s!\nThis is request %d on worker %d.\n", $name, $served, oxphp_worker_id());
});
