<?php

declare(strict_types=1);

namespace Yoke\Bench\Workload;

use Yoke\Bench\Failure;
use Yoke\Bench\Instance;
use Yoke\Bench\Server\Server;
use Yoke\Bench\Server\Yoke;
use Yoke\Bench\Setup;

/** The cost and the gain of oxphp_async(). One request takes each figure, as a median, and checks every result. */
final class Tasks extends Comparison
{
    private const PAYLOADS = ['100 KiB' => 100 << 10, '1 MiB' => 1 << 20, '5 MiB' => 5 << 20, '10 MiB' => 10 << 20];

    public function __construct(string $app)
    {
        parent::__construct(new Setup($app, connections: 1, pinned: false), 'empty us');
    }

    public function describe(): string
    {
        return 'an empty task; two busy tasks against the same work in turn; a string to a task and back';
    }

    public function suits(Server $server): bool
    {
        return $server instanceof Yoke;
    }

    protected function measure(Instance $instance, int $seconds): array
    {
        $median = static function (string $query, float $share) use ($instance, $seconds): float {
            $body = $instance->send("/?$query&seconds=" . $seconds * $share)->body();

            return is_numeric($body) ? (float) $body : throw new Failure("$query was answered with '$body'");
        };
        $figures = ['empty us' => $median('do=empty', 0.1), 'speed-up' => $median('do=compute', 0.5)];
        foreach (self::PAYLOADS as $name => $bytes) {
            $figures["$name us"] = $median("bytes=$bytes", 0.1);
        }

        return $figures;
    }
}
