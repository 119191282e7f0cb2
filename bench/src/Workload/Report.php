<?php

declare(strict_types=1);

namespace Yoke\Bench\Workload;

use Yoke\Bench\Failure;
use Yoke\Bench\Instance;

/** What the probe application's only worker says about itself. */
final class Report
{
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
}
