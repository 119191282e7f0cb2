<?php

declare(strict_types=1);

return static function (Swoole\Http\Request $request, Swoole\Http\Response $response): void {
    $name = ((array) $request->get)['name'] ?? null;
    $method = ((array) $request->server)['request_method'];
    $response->header('Content-Type', 'text/plain; charset=utf-8');
    $response->end(is_string($name) && is_string($method) ? "Hello, $name! ($method)" : 'Hello!');
};
