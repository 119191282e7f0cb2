<?php

declare(strict_types=1);

use Yoke\Bench\App\Query;

require __DIR__ . '/Query.php';

Swoole\Coroutine::set(['hook_flags' => SWOOLE_HOOK_ALL]);

// The cheapest pool there is: it has no limit, and checks nothing.
/** @var SplStack<PDO> $idle */
$idle = new SplStack();

return static function (Swoole\Http\Request $request, Swoole\Http\Response $response) use ($idle): void {
    $database = $idle->isEmpty() ? Query::connect() : $idle->pop();
    $answer = Query::run($database);
    $idle->push($database);
    $response->header('Content-Type', Query::CONTENT_TYPE);
    $response->end($answer);
};
