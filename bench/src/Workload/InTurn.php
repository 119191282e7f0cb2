<?php

declare(strict_types=1);

namespace Yoke\Bench\Workload;

use Yoke\Bench\Instance;
use Yoke\Bench\Route;
use Yoke\Bench\Setup;

/** A route so heavy that the requests which wrk leaves unfinished would distort it. Every answer is compared. */
final class InTurn extends Comparison
{
    public function __construct(string $app, private readonly Route $route, private readonly string $what)
    {
        parent::__construct(new Setup($app, connections: 1), 'CPU us/req');
    }

    public function describe(): string
    {
        return "$this->what, one at a time, server on one core";
    }

    protected function measure(Instance $instance, int $seconds): array
    {
        $instance->check($this->route);
        $instance->check($this->route);
        $start = microtime(true);
        [$requests, $cpu] = $instance->tree()->cpuDuring(function () use ($instance, $start, $seconds): int {
            for ($requests = 0; microtime(true) < $start + $seconds; $requests++) {
                $instance->check($this->route);
            }

            return $requests;
        });

        return [
            'req/s' => $requests / (microtime(true) - $start),
            'CPU us/req' => $cpu / $requests,
            'PSS MiB' => $instance->tree()->pssKib() / 1024.0,
        ];
    }
}
