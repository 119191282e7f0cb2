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
    private const PAYLOADS = ['10 KiB' => 10 << 10, '100 KiB' => 100 << 10, '1 MiB' => 1 << 20, '10 MiB' => 10 << 20];

    public function __construct(string $app)
    {
        parent::__construct(new Setup($app, connections: 1, pinned: false), 'empty us');
    }

    public function describe(): string
    {
        return 'to start and await an empty task; two busy tasks against the same work in turn; a string there and back';
    }

    public function suits(Server $server): bool
    {
        return $server instanceof Yoke;
    }

    protected function measure(Instance $instance, int $seconds): array
    {
        $share = $seconds / (3 + count(self::PAYLOADS));
        $microseconds = static function (string $query) use ($instance, $share): float {
            $body = $instance->send("/?$query&seconds=$share")->body();

            return ctype_digit($body) ? (int) $body / 1e3 : throw new Failure("$query was answered with '$body'");
        };
        $figures = [
            'empty us' => $microseconds('do=empty'),
            'speed-up' => $microseconds('do=in-turn') / $microseconds('do=together'),
        ];
        foreach (self::PAYLOADS as $name => $bytes) {
            $figures["$name us"] = $microseconds("bytes=$bytes");
        }

        return $figures;
    }
}
