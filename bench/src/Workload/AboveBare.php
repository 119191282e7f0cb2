<?php

declare(strict_types=1);

namespace Yoke\Bench\Workload;

use Yoke\Bench\Failure;
use Yoke\Bench\Instance;
use Yoke\Bench\Route;
use Yoke\Bench\Server\NginxFpm;
use Yoke\Bench\Setup;

/**
 * A framework's route, and its cost above a bare loop that makes the request object, handles it and terminates.
 * That loop runs within one request to the same server, so it has the same PHP and settings. What is above it
 * includes TCP, the adapter, sending the response object, and the caches that all those leave cold.
 */
final class AboveBare extends Steady
{
    public function __construct(Setup $setup, Route $route, private readonly string $bareWorker)
    {
        parent::__construct($setup, $route, warmUpSeconds: 1);
    }

    protected function measure(Instance $instance, int $seconds): array
    {
        $figures = parent::measure($instance, $seconds);
        if ($instance->server instanceof NginxFpm) {
            return $figures;
        }
        $setup = new Setup($this->setup->app, environment: ['BENCH_SECONDS' => '0.25'], worker: $this->bareWorker);
        $bare = Instance::with($instance->server, $setup, function (Instance $instance) use ($seconds): float {
            $this->loop($instance);
            [$cycles, $cpu] = $instance->tree()->cpuDuring(
                fn (): int => array_sum(array_map(fn (): int => $this->loop($instance), range(1, 4 * $seconds))),
            );

            return $cpu / $cycles;
        });

        return [...$figures, 'bare us' => $bare, 'above bare us' => $figures['CPU us/req'] - $bare];
    }

    /** Returns the number of cycles. */
    private function loop(Instance $instance): int
    {
        $answer = $instance->send($this->route)->body();
        $cycles = (int) $answer;

        return $answer === "$cycles {$this->route->body}" ? $cycles : throw new Failure("the bare loop answered:\n$answer");
    }
}
