<?php

declare(strict_types=1);

namespace Yoke\Bench\Workload;

use Yoke\Bench\Failure;
use Yoke\Bench\Instance;
use Yoke\Bench\Server\Server;
use Yoke\Bench\Server\Yoke;
use Yoke\Bench\Setup;
use Yoke\Bench\Statistics;

/** How long a pool of one is without a worker. Each answer is the id that its worker drew when it booted. */
final class Recycle extends Comparison
{
    /** Lets the old worker finish leaving, so that each recycle is timed alone. */
    private const PAUSE_MICROSECONDS = 50_000;

    public function __construct(string $app)
    {
        parent::__construct(new Setup($app, connections: 1), 'p50 ms');
    }

    public function describe(): string
    {
        return "from the answer that called scheduleExit() to the replacement's first answer, on one core";
    }

    public function suits(Server $server): bool
    {
        return $server instanceof Yoke;
    }

    protected function measure(Instance $instance, int $seconds): array
    {
        $times = [];
        $end = hrtime(true) + $seconds * 1e9;
        do {
            $old = $instance->send('/?exit')->body();
            $start = hrtime(true);
            $new = $instance->send('/')->body();
            $times[] = (hrtime(true) - $start) / 1e6;
            if ($new === $old || !ctype_xdigit($new)) {
                throw new Failure("worker '$old' asked to exit, and the next answer was '$new'");
            }
            usleep(self::PAUSE_MICROSECONDS);
        } while (hrtime(true) < $end);

        return ['recycles' => count($times), 'p50 ms' => Statistics::median($times), 'longest ms' => max($times)];
    }
}
