<?php

namespace Yoke\Tests\Soak;

/** The memory of long-lived processes, measured at each rest. */
final class Growth
{
    /** Caches and pools fill during this many of a server's requests. Until then only a gross leak can be told. */
    private const WARM_REQUESTS = 4000;
    private const MIN_SAMPLES = 6;
    private const WARM_ALLOWANCE = 4 << 20;
    private const COLD_ALLOWANCE = 512 << 20;

    /** name => list of [requests so far, bytes] */
    private array $samples = [];

    public function note(string $name, int $requests, int $bytes): void
    {
        $this->samples[$name][] = [$requests, $bytes];
    }

    /** A line for each process that has lasted, and whether it shows a leak. */
    public function verdicts(): array
    {
        $verdicts = [];
        foreach (array_filter($this->samples, fn ($samples) => count($samples) > 1) as $name => $samples) {
            $warm = array_filter($samples, fn ($sample) => $sample[0] - $samples[0][0] >= self::WARM_REQUESTS);
            // A sanitizer holds freed memory back, and remembers every stack that has allocated.
            $isWarm = count($warm) >= self::MIN_SAMPLES && !getenv('ASAN_OPTIONS');
            $bytes = array_column($isWarm ? $warm : $samples, 1);
            // An allocator keeps more at one rest than at another, but only a leak lifts the least above the former most.
            $third = (int) ceil(count($bytes) / 3);
            [$early, $late] = [max(array_slice($bytes, 0, $third)), min(array_slice($bytes, -$third))];
            $line = sprintf('%s: at most %.1f MiB early, at least %.1f MiB late', $name, $early / 2 ** 20, $late / 2 ** 20);
            $verdicts[$line . ($isWarm ? '' : ' (only a gross leak would count)')]
                = $late - $early > ($isWarm ? self::WARM_ALLOWANCE : self::COLD_ALLOWANCE);
        }
        return $verdicts;
    }
}
