<?php

declare(strict_types=1);

namespace Yoke\Bench;

final class Table
{
    /** @var list<array<string, string|int|float>> */
    private array $rows = [];

    /** @param ?string $headline The column by which the rows compare, if each is a server's. */
    public function __construct(public readonly ?string $headline = null)
    {
    }

    /** @return array<string, float> The headline figures, by server. */
    public function headlines(): array
    {
        $figures = [];
        foreach ($this->rows as $row) {
            $figures[(string) $row['server']] = (float) $row[(string) $this->headline];
        }

        return $figures;
    }

    /** @param array<string, string|int|float> $cells By heading. */
    public function add(array $cells): void
    {
        $this->rows[] = $cells;
    }

    /** Floats get three significant digits or their whole part, whichever is more. */
    public static function format(string|int|float $value): string
    {
        return match (true) {
            is_string($value) => $value,
            is_int($value), abs($value) >= 100 => number_format($value),
            default => number_format($value, abs($value) >= 10 ? 1 : 2),
        };
    }

    public function render(): string
    {
        $headings = array_keys(array_merge(...$this->rows));
        $rows = [array_combine($headings, $headings)];
        foreach ($this->rows as $cells) {
            $rows[] = array_map(self::format(...), $cells) + array_fill_keys($headings, '');
        }
        $lines = array_fill(0, count($rows), '');
        foreach ($headings as $index => $heading) {
            $width = max(0, ...array_map(static fn (array $row): int => strlen($row[$heading]), $rows));
            foreach ($rows as $line => $row) {
                $cell = $row[$heading];
                $lines[$line] .= $index === 0 ? str_pad($cell, $width) : str_pad($cell, $width + 3, ' ', STR_PAD_LEFT);
            }
        }

        return implode("\n", $lines) . "\n";
    }
}
