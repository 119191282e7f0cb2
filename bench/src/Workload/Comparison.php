<?php

declare(strict_types=1);

namespace Yoke\Bench\Workload;

use Yoke\Bench\Failure;
use Yoke\Bench\Instance;
use Yoke\Bench\Options;
use Yoke\Bench\Server\Classic;
use Yoke\Bench\Server\Server;
use Yoke\Bench\Setup;
use Yoke\Bench\Statistics;
use Yoke\Bench\Table;

/**
 * A workload measured in rounds. Each round starts every server afresh, in the opposite order to the round
 * before, so that a drift in the machine's speed falls on all alike.
 */
abstract class Comparison implements Workload
{
    /** @param string $headline The figure whose range over the rounds, and ratio between servers, is shown. */
    public function __construct(protected readonly Setup $setup, private readonly string $headline)
    {
    }

    /** @return array<string, int|float> One round's figures, by heading. */
    abstract protected function measure(Instance $instance, int $seconds): array;

    public function suits(Server $server): bool
    {
        return (!$this->setup->classic || $server instanceof Classic) && $server->supports($this->setup);
    }

    final public function run(array $servers, Options $options): Table
    {
        $figures = [];
        $measure = fn (Instance $instance): array => $this->measure($instance, $options->count('seconds'));
        for ($round = 1; $round <= $options->count('rounds'); $round++) {
            foreach ($round % 2 === 1 ? $servers : array_reverse($servers) as $name => $server) {
                try {
                    $measured = Instance::with($server, $this->setup, $measure);
                } catch (Failure $failure) {
                    throw new Failure("$name: {$failure->getMessage()}");
                }
                foreach ($measured as $heading => $value) {
                    $figures[$name][$heading][] = $value;
                }
                $progress = Table::format($measured[$this->headline]);
                fwrite(STDERR, "  round $round, $name: $progress $this->headline\n");
            }
        }

        return $this->tabulate($figures);
    }

    /** @param array<string, array<string, non-empty-list<int|float>>> $figures By server, then heading. */
    private function tabulate(array $figures): Table
    {
        $table = new Table($this->headline);
        $base = (string) array_key_first($figures);
        $baseline = Statistics::median($figures[$base][$this->headline]);
        foreach ($figures as $name => $rounds) {
            $medians = array_map(Statistics::median(...), $rounds);
            $headlines = $rounds[$this->headline];
            $table->add([
                'server' => $name,
                ...$medians,
                "$this->headline: range" => Table::format(min($headlines)) . ' to ' . Table::format(max($headlines)),
                "ratio to $base" => fdiv($medians[$this->headline], $baseline),
            ]);
        }

        return $table;
    }
}
