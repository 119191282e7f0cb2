<?php

declare(strict_types=1);

namespace Yoke\Bench;

/** The headline figure of each workload and server. A workload that runs again replaces its figures. */
final class Results
{
    /** @var array<string, array{unit: string, servers: array<string, float>}> */
    private array $figures = [];

    /** @param string $path A file that keeps them between runs, or empty for none. */
    public function __construct(private readonly string $path)
    {
        if (is_file($path)) {
            $figures = json_decode((string) file_get_contents($path), true);
            $this->figures = is_array($figures) ? $figures : throw new Failure("$path holds no results");
        }
    }

    public function add(string $workload, Table $table): void
    {
        if ($table->headline === null) {
            return;
        }
        $this->figures[$workload] = ['unit' => $table->headline, 'servers' => $table->headlines()];
        if ($this->path !== '' && !@file_put_contents($this->path, json_encode($this->figures, JSON_PRETTY_PRINT))) {
            throw new Failure("cannot write $this->path");
        }
    }

    /** @return list<Lead> Of the workloads in which Yoke met a peer, worst first. */
    public function leads(): array
    {
        $leads = [];
        foreach ($this->figures as $workload => ['unit' => $unit, 'servers' => $servers]) {
            $leads[] = Lead::of($workload, $unit, $servers);
        }
        $leads = array_filter($leads);
        usort($leads, static fn (Lead $a, Lead $b): int => $a->ratio() <=> $b->ratio());

        return $leads;
    }
}
