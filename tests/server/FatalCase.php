<?php

namespace Yoke\Tests;

/** The base of the tests in which requests come to a bad end. Their applications have fixtures/fatal/tools.php. */
abstract class FatalCase extends ServerTestCase
{
    protected const FATAL = '~^PHP: Cannot redeclare (function )?note~';
    protected const OUT_OF_MEMORY = 'PHP: Allowed memory size of';
    protected const TIMEOUT = 'Request cancelled (timeout)';
    protected const RECYCLE = 'Worker scheduled for recycling';
    protected const HEALTHY = [
        'collects' => 1,
        'fiber' => 'suspended',
        'compiles' => 2,
        'unserializes' => true,
        'line' => true,
        'error_reporting' => -1,
        'last_error' => null,
        'buffers' => 0,
        'connection' => 0,
    ];

    /** Serves each piece of code under its key as the path, besides /health, /memory and /neighbour. */
    protected function routes(array $routes, string $boot = '', string $after = '', mixed ...$options): Server
    {
        $handler = 'if (serve_common()) { return; } switch (strtok($_SERVER["REQUEST_URI"], "?")) {';
        foreach ($routes as $path => $code) {
            $handler .= "\ncase '/" . rawurlencode($path) . "': $code\nbreak;";
        }
        $options['files'] = ($options['files'] ?? []) + Folder::filesOf(__DIR__ . '/fixtures/fatal');
        return $this->worker("$handler }", "require __DIR__ . '/tools.php'; $boot", $after, ...$options);
    }

    /** @return Response[] by route, all in flight together */
    protected function getTogether(Server $server, array $routes): array
    {
        $names = array_keys($routes);
        return $server->getAll(array_combine($names, array_map(fn ($name) => '/' . rawurlencode($name), $names)));
    }

    protected function statuses(array $responses): array
    {
        return array_map(fn ($response) => $response->status, $responses);
    }

    /** Returns what tells this worker from its replacement. */
    protected function assertHealthy(Server $server, string $message = ''): string
    {
        $response = $server->get('/health');
        $this->assertSame(self::HEALTHY, $response->json(), $message);
        return $response->header('X-Life');
    }

    protected function parkNeighbour(Server $server): Client
    {
        $client = $server->begin('/neighbour');
        $server->gate('neighbour')->waitForArrival();
        return $client;
    }

    protected function releaseNeighbour(Server $server, Client $neighbour): Response
    {
        $server->gate('neighbour')->open();
        return $neighbour->read();
    }

    protected function recycles(Server $server): array
    {
        $metrics = $server->metrics();
        $count = fn ($reason) => $metrics->value('oxphp_worker_recycles_by_reason_total', ['reason' => $reason]);
        $reasons = ['scheduled', 'max_memory', 'error'];
        return array_filter(array_combine($reasons, array_map($count, $reasons)));
    }

    /** PHP has a message of its own on stderr for its hard limit, in the releases that have one. */
    protected function expectOutOfMemory(Server $server): Server
    {
        return $server->expectLog(self::OUT_OF_MEMORY, 'ERROR')
            ->allowLog("PHP's hard memory limit", 'WARN')
            ->allowLog('Hard memory limit of')
            ->allowStderr('Hard memory limit of');
    }
}
