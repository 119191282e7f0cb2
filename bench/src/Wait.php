<?php

declare(strict_types=1);

namespace Yoke\Bench;

final class Wait
{
    /** @param callable(): bool $condition */
    public static function until(string $what, callable $condition, float $seconds = 30): void
    {
        if (!self::atMost($seconds, $condition)) {
            throw new Failure("waited $seconds s in vain for $what");
        }
    }

    /** @param callable(): bool $condition */
    public static function atMost(float $seconds, callable $condition): bool
    {
        $deadline = hrtime(true) + $seconds * 1e9;
        while (!$condition()) {
            if (hrtime(true) > $deadline) {
                return false;
            }
            usleep(10_000);
        }

        return true;
    }
}
