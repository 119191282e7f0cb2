<?php

declare(strict_types=1);

use Yoke\Bench\App\Answers;

require __DIR__ . '/Answers.php';

return static function (Swoole\Http\Request $request, Swoole\Http\Response $response): void {
    [$query, $headers] = [(array) $request->get, (array) $request->header];
    $amount = is_numeric($query['n'] ?? null) ? (int) $query['n'] : 0;
    $response->header('Content-Type', Answers::CONTENT_TYPE);
    $response->end(match ($query['do']) {
        'headers' => Answers::digest([$headers['user-agent'], $headers['sec-fetch-mode'], ...(array) $request->cookie]),
        'json' => Answers::json((string) $request->getContent()),
        'form' => Answers::digest((array) $request->post),
        'upload' => Answers::upload((array) $request->files),
        'response' => Answers::filler($amount),
        'records' => Answers::records($amount),
        default => 'no such route',
    });
};
