<?php

declare(strict_types=1);

// Serves the handler that the file in BENCH_ENTRY returns.

$mode = getenv('BENCH_MODE') === 'process' ? SWOOLE_PROCESS : SWOOLE_BASE;
$server = new Swoole\Http\Server('127.0.0.1', (int) getenv('BENCH_PORT'), $mode);
$server->set([
    'worker_num' => (int) getenv('BENCH_WORKERS'),
    // A coroutine for each request costs time, so only workloads that park get one.
    'enable_coroutine' => getenv('BENCH_PARKS') === '1',
    'http_compression' => getenv('BENCH_GZIP') !== '0',
    'http_compression_level' => (int) getenv('BENCH_GZIP'),
    'package_max_length' => 32 << 20,
    'open_http2_protocol' => getenv('BENCH_HTTP2') === '1',
    'log_level' => SWOOLE_LOG_WARNING,
]);
// Over HTTP/2, Swoole must keep each connection on one worker.
if ($mode === SWOOLE_PROCESS && getenv('BENCH_HTTP2') !== '1') {
    $server->set(['dispatch_mode' => SWOOLE_DISPATCH_IDLE_WORKER]);
}

/** @var callable $handler */
$handler = require (string) getenv('BENCH_ENTRY');
$server->on('request', $handler);
$server->start();
