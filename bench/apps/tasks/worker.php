<?php

declare(strict_types=1);

/** @param Closure(): bool $work says whether its result was right */
function microseconds(Closure $work): float
{
    $start = hrtime(true);

    return $work() ? (hrtime(true) - $start) / 1e3 : throw new RuntimeException('A task gave a wrong result');
}

/**
 * Over as many samples as fit in the time, and at least three.
 *
 * @param Closure(): float $sample
 */
function median(float $seconds, Closure $sample): float
{
    $samples = [];
    $end = hrtime(true) + $seconds * 1e9;
    do {
        $samples[] = $sample();
    } while (hrtime(true) < $end || count($samples) < 3);
    sort($samples);

    return $samples[intdiv(count($samples), 2)];
}

$steps = 3_000_000;
$compute = static function (int $steps): int {
    for ($sum = 0, $i = 0; $i < $steps; $i++) {
        $sum += $i % 7;
    }

    return $sum;
};
$sum = $compute($steps);

oxphp_worker(static function () use ($compute, $steps, $sum): void {
    $number = static fn (string $name): float => is_numeric($_GET[$name] ?? null) ? (float) $_GET[$name] : 0.0;
    $payload = str_repeat('x', (int) $number('bytes'));
    $empty = static fn (): bool => oxphp_async_await(oxphp_async(static fn () => null)) === null;
    $echo = static fn (): bool => oxphp_async_await(oxphp_async(static fn () => $payload)) === $payload;
    $inTurn = static fn (): bool => [$compute($steps), $compute($steps)] === [$sum, $sum];
    $together = static fn (): bool => [$sum, $sum] === array_values(
        oxphp_async_await_all([oxphp_async($compute, $steps), oxphp_async($compute, $steps)]),
    );
    echo median($number('seconds'), match ($_GET['do'] ?? null) {
        'empty' => static fn (): float => microseconds($empty),
        'compute' => static fn (): float => microseconds($inTurn) / microseconds($together),
        default => static fn (): float => microseconds($echo),
    });
});
