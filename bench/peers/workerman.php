<?php

declare(strict_types=1);

// Serves the handler that the file in BENCH_ENTRY returns.

use Workerman\Worker;

require (string) getenv('BENCH_AUTOLOAD');

// Workerman would otherwise write these beside this script.
Worker::$pidFile = getcwd() . '/workerman.pid';
Worker::$statusFile = getcwd() . '/workerman.status';
Worker::$logFile = '/dev/null';

/** @var callable $handler */
$handler = require (string) getenv('BENCH_ENTRY');
$worker = new Worker('http://127.0.0.1:' . getenv('BENCH_PORT'));
$worker->count = (int) getenv('BENCH_WORKERS');
$worker->onMessage = $handler;
Worker::runAll();
