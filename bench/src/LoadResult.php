<?php

declare(strict_types=1);

namespace Yoke\Bench;

/** What one run of wrk saw. It exists only for a run with answers and without errors. Times are microseconds. */
final class LoadResult
{
    private function __construct(
        public readonly int $requests,
        public readonly float $perSecond,
        public readonly float $bytesPerAnswer,
        public readonly int $p50,
        public readonly int $p99,
    ) {
    }

    public static function parse(string $output): self
    {
        /** @var array{requests: int, bytes: int, duration: int, p50: int, p99: int, errors: array<string, int>} $run */
        $run = json_decode((string) strrchr($output, "\n"), true) ?? throw new Failure("wrk printed:\n$output");
        $requests = $run['requests'];
        $errors = array_filter($run['errors']);
        if ($errors !== []) {
            throw new Failure("wrk counted errors in $requests requests: " . json_encode($errors));
        }
        if ($requests === 0) {
            throw new Failure('wrk got no answer at all');
        }

        $perSecond = $requests / $run['duration'] * 1e6;

        return new self($requests, $perSecond, $run['bytes'] / $requests, $run['p50'], $run['p99']);
    }
}
