<?php

declare(strict_types=1);

// Returns a function that makes a worker of a framework's request cycle. The worker answers one request by going
// through that cycle again and again for BENCH_SECONDS, and then gives the count and the last body.

return static function (Closure $cycle): void {
    oxphp_worker(static function () use ($cycle): void {
        $_SERVER['SCRIPT_NAME'] = $_SERVER['PHP_SELF'] = '/index.php';
        $end = hrtime(true) + (float) getenv('BENCH_SECONDS') * 1e9;
        $count = 0;
        do {
            $body = $cycle();
            $count++;
        } while (hrtime(true) < $end);
        echo $count, ' ', is_string($body) ? $body : '';
    });
};
