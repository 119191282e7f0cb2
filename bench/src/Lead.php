<?php

declare(strict_types=1);

namespace Yoke\Bench;

/** Yoke against its rival in one workload: the fastest peer with superglobals or, where none ran, the fastest without. */
final class Lead
{
    public const WITH_SUPERGLOBALS = ['frankenphp', 'fpm', 'fpm-small', 'nginx'];
    public const WITHOUT = ['swoole-base', 'swoole-process', 'workerman'];

    /** @param array<string, float> $figures By server. */
    private function __construct(
        public readonly string $workload,
        public readonly string $unit,
        public readonly array $figures,
    ) {
    }

    /**
     * Null unless Yoke and a peer ran.
     *
     * @param array<string, float> $figures By server.
     */
    public static function of(string $workload, string $unit, array $figures): ?self
    {
        $lead = new self($workload, $unit, $figures);

        return $lead->ratio() === null ? null : $lead;
    }

    /** @param list<self> $leads */
    public static function tabulate(array $leads): Table
    {
        $table = new Table();
        foreach ($leads as $lead) {
            $table->add([
                'workload' => $lead->workload,
                'figure' => $lead->unit,
                'yoke' => (float) $lead->figures['yoke'],
                'fastest peer' => (string) $lead->rival(),
                'its figure' => (float) $lead->figures[(string) $lead->rival()],
                'ratio' => $lead->ratio() ?? '',
                'threads to frankenphp' => $lead->over(['frankenphp'], 'yoke-threads') ?? '',
                'to those without superglobals' => $lead->over(self::WITHOUT) ?? '',
            ]);
        }

        return $table;
    }

    public function rival(): ?string
    {
        return $this->fastest(self::WITH_SUPERGLOBALS) ?? $this->fastest(self::WITHOUT);
    }

    public function ratio(): ?float
    {
        return $this->over([(string) $this->rival()]);
    }

    /**
     * How many times as fast a server is as the fastest of these peers. Null if either side did not run.
     *
     * @param list<string> $peers
     */
    public function over(array $peers, string $server = 'yoke'): ?float
    {
        $peer = $this->fastest($peers);

        return $peer === null || !isset($this->figures[$server]) ? null : $this->cost($peer) / $this->cost($server);
    }

    /** @param list<string> $peers */
    private function fastest(array $peers): ?string
    {
        $ran = array_intersect($peers, array_keys($this->figures));
        usort($ran, fn (string $a, string $b): int => $this->cost($a) <=> $this->cost($b));

        return $ran[0] ?? null;
    }

    private function cost(string $server): float
    {
        return str_ends_with($this->unit, '/s') ? 1 / $this->figures[$server] : $this->figures[$server];
    }
}
