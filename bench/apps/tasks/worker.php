<?php

declare(strict_types=1);

/**
 * The median time of the work in nanoseconds, over as many runs as fit in `$seconds`, and at least three.
 *
 * @param Closure(): bool $work says whether its result was right
 */
function median_time(float $seconds, Closure $work): int
{
    $times = [];
    $end = hrtime(true) + $seconds * 1e9;
    do {
        $start = hrtime(true);
        $work() || throw new RuntimeException('A task gave a wrong result');
        $times[] = (int) (hrtime(true) - $start);
    } while (hrtime(true) < $end || count($times) < 3);
    sort($times);

    return $times[intdiv(count($times), 2)];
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
    echo median_time($number('seconds'), match ($_GET['do'] ?? null) {
        'empty' => static fn (): bool => oxphp_async_await(oxphp_async(static fn () => null)) === null,
        'in-turn' => static fn (): bool => [$compute($steps), $compute($steps)] === [$sum, $sum],
        'together' => static fn (): bool => [$sum, $sum] === array_values(
            oxphp_async_await_all([oxphp_async($compute, $steps), oxphp_async($compute, $steps)]),
        ),
        default => static fn (): bool => oxphp_async_await(oxphp_async(static fn () => $payload)) === $payload,
    });
});
