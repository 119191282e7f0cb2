<?php

declare(strict_types=1);

// Runs the Yoke worker script in BENCH_ENTRY on FrankenPHP's loop.

require __DIR__ . '/yoke-functions.php';
require (string) getenv('BENCH_ENTRY');
