<?php

declare(strict_types=1);

namespace Yoke\Bench\Workload;

use Yoke\Bench\Failure;
use Yoke\Bench\Instance;
use Yoke\Bench\Load;
use Yoke\Bench\Options;
use Yoke\Bench\ProcessTree;
use Yoke\Bench\Route;
use Yoke\Bench\Server\Server;
use Yoke\Bench\Server\Yoke;
use Yoke\Bench\Setup;
use Yoke\Bench\Table;

/** Memory and descriptors along one long run. The connections stay open, so a leak tied to them shows too. */
final class Soak implements Workload
{
    private const SAMPLES = 10;
    private const SECONDS_MAX = 600;
    private const POLL_MICROSECONDS = 50_000;

    private readonly Setup $setup;

    public function __construct(string $app, private readonly int $requests)
    {
        $this->setup = new Setup($app);
    }

    public function describe(): string
    {
        return 'memory and descriptors of one worker and of the server, over ' . number_format($this->requests)
            . ' requests';
    }

    public function suits(Server $server): bool
    {
        return $server instanceof Yoke;
    }

    public function run(array $servers, Options $options): Table
    {
        return Instance::with(reset($servers), $this->setup, $this->measure(...));
    }

    private function measure(Instance $instance): Table
    {
        $route = new Route('/?do=nothing');
        $instance->warmUp($route, $this->setup->connections);
        $first = $report = Report::fetch($instance);
        $load = new Load($instance, $route, $this->setup->connections, self::SECONDS_MAX);
        // Not a sample: wrk may still be connecting.
        $report = $this->next($instance, $load, $report);
        $table = new Table();
        for ($sample = 0; $sample <= self::SAMPLES; $sample++) {
            do {
                $report = $this->next($instance, $load, $report);
            } while ($report->requests - $first->requests < $this->requests * $sample / self::SAMPLES);
            $worker = new ProcessTree([$report->pid]);
            $table->add([
                'requests' => $report->requests - $first->requests,
                'PHP heap KiB' => intdiv($report->heap, 1024),
                'worker PSS KiB' => $worker->pssKib(),
                'worker descriptors' => $worker->descriptors(),
                'server PSS KiB' => $instance->tree()->pssKib(),
                'server descriptors' => $instance->tree()->descriptors(),
            ]);
        }
        $load->endAfter(0);

        return $table;
    }

    private function next(Instance $instance, Load $load, Report $previous): Report
    {
        if (!$load->running()) {
            throw new Failure("wrk ended after only {$load->result()->requests} requests");
        }
        $report = Report::fetch($instance);
        if ($report->pid !== $previous->pid || $report->requests <= $previous->requests) {
            throw new Failure('the worker was replaced, which would hide a leak');
        }
        // Last, so that the report's own connection is closed by the time descriptors are counted.
        usleep(self::POLL_MICROSECONDS);

        return $report;
    }
}
