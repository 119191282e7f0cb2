<?php

declare(strict_types=1);

namespace Yoke\Bench\Workload;

use Yoke\Bench\Failure;
use Yoke\Bench\Instance;
use Yoke\Bench\Load;
use Yoke\Bench\LoadResult;
use Yoke\Bench\Route;
use Yoke\Bench\Setup;

/**
 * One route, as fast as the server answers. Comparing every body would make wrk the bottleneck, so that is done
 * during the warm-up; the timed run has to match it in bytes per answer, and have no error.
 */
final class Steady extends Comparison
{
    public function __construct(Setup $setup, private readonly Route $route, string $headline)
    {
        parent::__construct($setup, $headline);
    }

    public function describe(): string
    {
        $app = basename($this->setup->app) . ($this->setup->classic ? ' (classic)' : '');
        $clients = $this->setup->connections === 1 ? 'one client' : "{$this->setup->connections} clients";

        return "GET {$this->route->target} of the $app application, $clients with keep-alive, server on one core";
    }

    protected function measure(Instance $instance, int $seconds): array
    {
        $connections = $this->setup->connections;
        $compared = $instance->warmUp($this->route, $connections);
        [$load, $cpu] = $instance->tree()->cpuDuring(
            fn (): LoadResult => (new Load($instance, $this->route, $connections, $seconds, compare: false))->result(),
        );
        // wrk also counts the bytes of the answers that are under way when it stops.
        $unfinished = intdiv($connections * strlen($this->route->body), min($load->requests, $compared->requests));
        if (abs($load->bytesPerAnswer - $compared->bytesPerAnswer) >= 1 + $unfinished) {
            throw new Failure("answers had $load->bytesPerAnswer bytes, but right ones $compared->bytesPerAnswer");
        }
        $instance->send($this->route->target)->expect($this->route->body);

        return [
            'req/s' => $load->perSecond,
            'CPU us/req' => $cpu / $load->requests,
            'p50 us' => $load->p50,
            'p99 us' => $load->p99,
            'PSS MiB' => $instance->tree()->pssKib() / 1024.0,
        ];
    }
}
