<?php

declare(strict_types=1);

namespace Yoke\Bench;

/** Yoke's lead in each workload, best first, as bars that start from "level" on a logarithmic scale. */
final class Chart
{
    private const WIDTH = 820;
    private const TOP = 96;
    private const ROW = 19;
    private const LEFT = 130;
    private const RIGHT = 590;
    private const AHEAD = '#2a72c8';
    private const BEHIND = '#d9622b';
    private const QUIET = '#5c6370';

    private const PEERS = [
        'frankenphp' => 'FrankenPHP',
        'fpm' => 'nginx + FPM',
        'fpm-small' => 'nginx + FPM',
        'swoole-base' => 'Swoole',
        'swoole-process' => 'Swoole',
        'workerman' => 'Workerman',
    ];

    /** The ends of the scale, as powers of two. */
    private readonly int $low;
    private readonly int $high;

    /** @param non-empty-list<Lead> $leads */
    private function __construct(private readonly array $leads)
    {
        $powers = array_map(static fn (Lead $lead): float => log((float) $lead->ratio(), 2), $leads);
        $this->low = (int) floor(min(-1, ...$powers));
        $this->high = (int) ceil(max(1, ...$powers));
    }

    /** @param list<Lead> $leads Worst first. */
    public static function write(string $path, array $leads): void
    {
        $chart = new self(array_reverse($leads) ?: throw new Failure('a chart needs figures of Yoke and of a peer'));
        @file_put_contents($path, $chart->draw()) ?: throw new Failure("cannot write $path");
    }

    private function draw(): string
    {
        $bottom = self::TOP + count($this->leads) * self::ROW;
        [$width, $height] = [self::WIDTH, $bottom + 16];
        $title = 'How many times as fast Yoke is as the fastest peer with superglobals';
        $parts = [
            "<svg xmlns='http://www.w3.org/2000/svg' width='$width' height='$height' viewBox='0 0 $width $height' "
                . "font-family='sans-serif' font-size='12' fill='#1f2328' role='img'><title>$title</title>",
            "<rect width='$width' height='$height' fill='white'/>",
            self::text(16, 28, $title, "font-size='16' font-weight='bold'"),
            self::text(16, 48, 'By CPU for each request, unless marked. Swoole stands in where no such peer can run '
                . 'the workload.', "fill='" . self::QUIET . "'"),
        ];
        for ($power = $this->low; $power <= $this->high; $power++) {
            $x = $this->x(2 ** $power);
            $colour = $power === 0 ? self::QUIET : '#e1e4e8';
            $parts[] = "<line x1='$x' x2='$x' y1='" . self::TOP - 6 . "' y2='$bottom' stroke='$colour'/>";
            $parts[] = self::text($x, self::TOP - 12, $power === 0 ? 'level' : 2 ** $power . '×', "text-anchor='middle'");
        }
        $parts[] = self::text(self::RIGHT + 60, self::TOP - 12, 'Peer', "font-weight='bold'");
        foreach ($this->leads as $index => $lead) {
            $parts[] = $this->row($lead, self::TOP + $index * self::ROW);
        }

        return implode("\n", $parts) . "\n</svg>\n";
    }

    private function row(Lead $lead, int $top): string
    {
        $ratio = (float) $lead->ratio();
        [$left, $right] = [$this->x(min($ratio, 1)), $this->x(max($ratio, 1))];
        $colour = $ratio < 1 ? self::BEHIND : self::AHEAD;
        $peer = self::PEERS[(string) $lead->rival()] ?? $lead->rival();
        $unit = $lead->unit === 'CPU us/req' ? '' : ', ' . strtr($lead->unit, ['us' => 'µs']);

        return self::text(self::LEFT - 10, $top + 11, $lead->workload, "text-anchor='end'")
            . "<rect x='$left' y='$top' width='" . $right - $left . "' height='13' fill='$colour'/>"
            . self::text($right + 5, $top + 11, sprintf($ratio < 2 ? '%.2f×' : '%.1f×', $ratio))
            . self::text(self::RIGHT + 60, $top + 11, "$peer$unit", "fill='" . self::QUIET . "'");
    }

    private function x(float $ratio): int
    {
        return self::LEFT + (int) round((log($ratio, 2) - $this->low) / ($this->high - $this->low) * (self::RIGHT - self::LEFT));
    }

    private static function text(int $x, int $y, string $text, string $attributes = ''): string
    {
        return "<text x='$x' y='$y' $attributes>" . htmlspecialchars($text) . '</text>';
    }
}
