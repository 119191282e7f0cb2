<?php

namespace Yoke\Tests;

use PHPUnit\Framework\AssertionFailedError;

/** Polls for a condition. The limit only matters when a test fails; YOKE_TEST_TIMEOUT sets it, in seconds. */
final class Wait
{
    public static function limit(): float
    {
        return (float) (getenv('YOKE_TEST_TIMEOUT') ?: 15);
    }

    /** Returns the condition's first truthy result, or fails the test. */
    public static function until(callable $condition, string $what = 'a condition', ?float $seconds = null): mixed
    {
        return self::poll($condition, $seconds) ?: throw new AssertionFailedError("Timed out waiting for $what");
    }

    /** Returns the condition's first truthy result, or its last falsy one when time runs out. */
    public static function poll(callable $condition, ?float $seconds = null): mixed
    {
        $deadline = hrtime(true) + ($seconds ?? self::limit()) * 1e9;
        for ($pause = 500; ; $pause = min($pause + 500, 10_000)) {
            $late = hrtime(true) > $deadline;
            clearstatcache();
            $result = $condition();
            if ($result || $late) {
                return $result;
            }
            usleep($pause);
        }
    }
}
