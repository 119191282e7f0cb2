<?php

declare(strict_types=1);

namespace Yoke\Bench\Workload;

use Yoke\Bench\Instance;
use Yoke\Bench\Load;
use Yoke\Bench\Route;
use Yoke\Bench\Setup;

/** Whether fast requests have to wait behind slow ones while other workers are free. */
final class MixedRoutes extends Comparison
{
    private const WORKERS = 4;
    private const SLOW_CLIENTS = 2;
    private const SLOW_MILLISECONDS = 50;
    private const FAST_CLIENTS = 32;

    public function __construct(string $app)
    {
        $connections = self::SLOW_CLIENTS + self::FAST_CLIENTS;
        parent::__construct(new Setup($app, $connections, self::WORKERS, pinned: false), 'fast p99 us');
    }

    public function describe(): string
    {
        return sprintf(
            '%d workers, %d clients on a route that blocks for %d ms and %d on a fast one, on all cores',
            self::WORKERS,
            self::SLOW_CLIENTS,
            self::SLOW_MILLISECONDS,
            self::FAST_CLIENTS,
        );
    }

    protected function measure(Instance $instance, int $seconds): array
    {
        $fastRoute = new Route('/?do=nothing');
        $instance->warmUp($fastRoute, self::FAST_CLIENTS);
        $slowRoute = new Route('/?do=block&n=' . self::SLOW_MILLISECONDS);
        $slowLoad = new Load($instance, $slowRoute, self::SLOW_CLIENTS, $seconds);
        $fast = (new Load($instance, $fastRoute, self::FAST_CLIENTS, $seconds))->result();

        return [
            'fast req/s' => $fast->perSecond,
            'fast p50 us' => $fast->p50,
            'fast p99 us' => $fast->p99,
            'slow req/s' => $slowLoad->result()->perSecond,
        ];
    }
}
