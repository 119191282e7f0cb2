<?php

declare(strict_types=1);

namespace Yoke\Bench\Workload;

use Yoke\Bench\Failure;
use Yoke\Bench\Instance;
use Yoke\Bench\Load;
use Yoke\Bench\LoadResult;
use Yoke\Bench\Route;
use Yoke\Bench\Setup;
use Yoke\Bench\Wait;

/**
 * One route, as fast as the server answers. Comparing every short answer would make wrk the bottleneck, so that is
 * done during the warm-up; the timed run has to match it in bytes per answer, and have no error. A longer answer
 * from PHP comes in chunks of varying number, so it is compared throughout.
 */
class Steady extends Comparison
{
    private const SHORT_BYTES = 2048;

    /** @param ?string $what What the route does, where its target does not say. */
    public function __construct(
        Setup $setup,
        protected readonly Route $route,
        string $headline = 'CPU us/req',
        private readonly ?string $what = null,
        private readonly float $warmUpSeconds = 0.3,
    ) {
        parent::__construct($setup, $headline);
    }

    public function describe(): string
    {
        $app = basename($this->setup->app) . ($this->setup->classic ? ' (classic)' : '');
        $clients = $this->setup->connections === 1 ? 'one client' : "{$this->setup->connections} clients";

        return ($this->what ?? "GET {$this->route->target} of the $app application") . ", $clients, server on one core";
    }

    protected function measure(Instance $instance, int $seconds): array
    {
        if ($this->route->first !== null) {
            $instance->check($this->route->first);
        }
        $route = $this->setup->gzip ? $this->compressed($instance) : $this->route;
        $connections = $this->setup->connections;
        $compared = $instance->warmUp($route, $connections, $this->warmUpSeconds);
        $compare = $this->setup->files === [] && strlen($route->body) > self::SHORT_BYTES;
        [$load, $cpu] = $instance->tree()->cpuDuring(
            static fn (): LoadResult => (new Load($instance, $route, $connections, $seconds, $compare))->result(),
        );

        // wrk also counts the bytes of the answers that are under way when it stops.
        $unfinished = intdiv($connections * strlen($route->body), min($load->requests, $compared->requests));
        if (!$compare && abs($load->bytesPerAnswer - $compared->bytesPerAnswer) >= 1 + $unfinished) {
            throw new Failure("answers had $load->bytesPerAnswer bytes, but right ones $compared->bytesPerAnswer");
        }
        $instance->check($route);
        if ($this->setup->accessLog) {
            $requests = $compared->requests + $load->requests;
            Wait::until("$requests log lines", static fn (): bool => substr_count($instance->log(), "\n") >= $requests, 5);
        }

        return [
            'req/s' => $load->perSecond,
            'CPU us/req' => $cpu / $load->requests,
            'p50 us' => $load->p50,
            'p99 us' => $load->p99,
            'PSS MiB' => $instance->tree()->pssKib() / 1024.0,
            ...($this->setup->gzip ? ['bytes' => strlen($route->body)] : []),
        ];
    }

    /** Each server compresses in its own way, so its first answer is unpacked, and the rest have to equal that one. */
    private function compressed(Instance $instance): Route
    {
        $body = $instance->send($this->route)->body();

        return @gzdecode($body) === $this->route->body
            ? $this->route->answeredWith($body)
            : throw new Failure('the answer is not the right one in gzip');
    }
}
