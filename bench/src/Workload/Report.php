<?php

declare(strict_types=1);

namespace Yoke\Bench\Workload;

use Yoke\Bench\Exchange;
use Yoke\Bench\Failure;
use Yoke\Bench\Instance;
use Yoke\Bench\Wait;

/** What the probe application's only worker says about itself. */
final class Report
{
    /** Few enough to fit in any server's listen backlog. */
    private const BATCH = 250;
    private const SPARE_DESCRIPTORS = 200;

    private function __construct(
        public readonly int $pid,
        public readonly int $requests,
        public readonly int $heap,
        public readonly int $parks,
        public readonly int $parked,
        public readonly int $parkedPeak,
    ) {
    }

    public static function fetch(Instance $instance): self
    {
        $body = $instance->send('/?do=report')->body();
        /** @var array{pid: int, requests: int, heap: int, parks: int, parked: int, parkedPeak: int} $fields */
        $fields = json_decode($body, true) ?? throw new Failure("the worker's report is not JSON: $body");

        return new self(...$fields);
    }

    /**
     * Sends a request on each of the set-up's connections, and waits until the worker reports them all as parked.
     *
     * @return array<int, Exchange> By the number that each was given as `n`.
     */
    public static function park(Instance $instance, string $target): array
    {
        $count = $instance->setup->connections;
        $needed = $count + self::SPARE_DESCRIPTORS;
        if ((posix_getrlimit()['soft openfiles'] ?? 0) < $needed) {
            throw new Failure("$needed open files are needed; raise `ulimit -Hn` or lower --parked");
        }
        $held = [];
        for ($sent = 1; $sent <= $count; $sent++) {
            $held[$sent] = $instance->send("$target&n=$sent");
            if ($sent % self::BATCH === 0 || $sent === $count) {
                Wait::until("$sent requests to park", static fn (): bool => self::fetch($instance)->parked === $sent);
            }
        }

        return $held;
    }
}
