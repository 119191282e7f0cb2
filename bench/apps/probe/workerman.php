<?php

declare(strict_types=1);

use Workerman\Connection\TcpConnection;
use Workerman\Protocols\Http\Request;
use Workerman\Protocols\Http\Response;
use Yoke\Bench\App\Probe;

require __DIR__ . '/Probe.php';

$probe = new Probe(usleep(...));

return static function (TcpConnection $connection, Request $request) use ($probe): void {
    $body = $probe->answer((array) $request->get());
    $connection->send(new Response(200, ['Content-Type' => Probe::CONTENT_TYPE], $body));
};
