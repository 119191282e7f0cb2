<?php

declare(strict_types=1);

// Runs the Yoke worker script in BENCH_ENTRY on FrankenPHP's loop.

function oxphp_worker(callable $handler): bool
{
    do {
        $running = frankenphp_handle_request($handler);
    } while ($running);

    return true;
}

require (string) getenv('BENCH_ENTRY');
