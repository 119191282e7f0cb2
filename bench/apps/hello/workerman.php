<?php

declare(strict_types=1);

use Workerman\Connection\TcpConnection;
use Workerman\Protocols\Http\Request;
use Workerman\Protocols\Http\Response;

return static function (TcpConnection $connection, Request $request): void {
    $name = $request->get('name');
    $method = $request->method();
    $body = is_string($name) ? "Hello, $name! ($method)" : 'Hello!';
    $connection->send(new Response(200, ['Content-Type' => 'text/plain; charset=utf-8'], $body));
};
