<?php

namespace Yoke\Tests\Soak;

/** Everybody works in the same part of each second, so a light soak still has bursts in which requests overlap. */
final class Pace
{
    public static function waitForBurst(float $duty): void
    {
        $phase = fmod(self::now(), 1);
        if ($phase > $duty) {
            usleep((int) ((1 - $phase) * 1e6));
        }
    }

    /** Seconds, by a clock that all processes share. */
    public static function now(): float
    {
        return hrtime(true) / 1e9;
    }
}
