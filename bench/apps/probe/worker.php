<?php

declare(strict_types=1);

use Yoke\Bench\App\Probe;

require __DIR__ . '/Probe.php';

$probe = new Probe(function_exists('oxphp_usleep') ? oxphp_usleep(...) : usleep(...));

oxphp_worker(static function () use ($probe): void {
    if (($_GET['do'] ?? null) === 'stream') {
        header('Content-Type: text/event-stream');
        $probe->stream($_GET['n'], static function (string $event): void {
            echo $event;
            oxphp_stream_flush();
        });

        return;
    }
    header('Content-Type: ' . Probe::CONTENT_TYPE);
    echo $probe->answer($_GET);
});
