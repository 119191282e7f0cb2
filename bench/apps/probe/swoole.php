<?php

declare(strict_types=1);

use Yoke\Bench\App\Probe;

require __DIR__ . '/Probe.php';

// Swoole's shortest sleep is a millisecond.
$probe = new Probe(static fn (int $microseconds): mixed => Swoole\Coroutine::sleep(max($microseconds / 1e6, 0.001)));

return static function (Swoole\Http\Request $request, Swoole\Http\Response $response) use ($probe): void {
    $query = (array) $request->get;
    if (($query['do'] ?? null) === 'stream') {
        $response->header('Content-Type', 'text/event-stream');
        $probe->stream($query['n'], $response->write(...));
        $response->end();

        return;
    }
    $response->header('Content-Type', Probe::CONTENT_TYPE);
    $response->end($probe->answer($query));
};
