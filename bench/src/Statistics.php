<?php

declare(strict_types=1);

namespace Yoke\Bench;

final class Statistics
{
    /** @param non-empty-list<int|float> $values */
    public static function median(array $values): int|float
    {
        sort($values);
        $count = count($values);

        return ($values[intdiv($count - 1, 2)] + $values[intdiv($count, 2)]) / 2;
    }
}
