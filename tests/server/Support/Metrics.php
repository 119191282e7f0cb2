<?php

namespace Yoke\Tests;

use PHPUnit\Framework\AssertionFailedError;

/** A page in Prometheus's text format. */
final class Metrics
{
    /** name => list of ['labels' => [...], 'value' => number] */
    public readonly array $series;

    public function __construct(public readonly string $text)
    {
        $series = [];
        foreach (preg_grep('/^[^#]/', explode("\n", $text)) as $line) {
            if (!preg_match('/^([\w:]+)(?:\{(.*)\})? (\S+)$/', $line, $match) || !is_numeric($match[3])) {
                throw new AssertionFailedError("Malformed metric: $line");
            }
            preg_match_all('/(\w+)="((?:[^"\\\\]|\\\\.)*)"/', $match[2], $labels);
            $series[$match[1]][] = [
                'labels' => array_combine($labels[1], array_map('stripcslashes', $labels[2])),
                'value' => $match[3] + 0,
            ];
        }
        $this->series = $series;
    }

    /** The sum of the series that have these labels, or null if there is none. */
    public function value(string $name, array $labels = []): int|float|null
    {
        $found = array_filter($this->series[$name] ?? [], fn ($one) => !array_diff_assoc($labels, $one['labels']));
        return $found ? array_sum(array_column($found, 'value')) : null;
    }
}
