<?php

namespace Yoke\Tests;

/**
 * Compares the descriptors of yoke, its engines and their workers with those they had at start, by kind.
 * A process started later is held to what the first ones in its role had. Only root can look into yoke itself.
 */
final class DescriptorCheck
{
    /** role => kind => count */
    private array $baseline = [];
    /** pattern => count */
    private array $allowed = [];

    private array $allowedInYoke = [];

    public function __construct(private Server $server)
    {
        foreach ($this->snapshot() as [$role, , $counts]) {
            foreach ($counts as $kind => $count) {
                $this->baseline[$role][$kind] = max($count, $this->baseline[$role][$kind] ?? 0);
            }
        }
    }

    public function allowInWorkers(string $pattern, int $count): void
    {
        $this->allowed[$pattern] = $count;
    }

    /** For that many workers of both kinds together. Each has a lane, and keeps the bell of every seat that it has rung. */
    public function allowTasks(int $workers, int $seats): void
    {
        $holders = EnginePhp::get()->zts ? $workers : 1;
        $this->allowedInYoke['memfd:yoke-task'] = $workers + 1;
        $this->allowInWorkers('memfd:yoke-task-lane', $holders * ($workers + 1));
        $this->allowInWorkers('eventfd', $holders * $seats);
        $this->allowInWorkers('eventpoll', $holders - 1);
    }

    public function leaks(): array
    {
        $leaks = [];
        foreach ($this->snapshot() as [$role, $pid, $counts]) {
            $allowed = $role === 'yoke' ? $this->allowedInYoke : $this->allowed;
            foreach (isset($this->baseline[$role]) ? $counts : [] as $kind => $count) {
                $extra = max(0, $count - ($this->baseline[$role][$kind] ?? 0));
                foreach ($allowed as $pattern => $left) {
                    $excused = LogLine::textMatches($pattern, $kind) ? min($extra, $left) : 0;
                    $allowed[$pattern] -= $excused;
                    $extra -= $excused;
                }
                if ($extra > 0) {
                    $leaks[] = "$role $pid leaked $extra descriptor(s): $kind";
                }
            }
        }
        return $leaks;
    }

    private function snapshot(): array
    {
        $engines = $this->server->enginePids();
        $snapshot = [];
        foreach (['yoke' => [$this->server->pid], 'engine' => $engines, 'worker' => Proc::children(...$engines)] as $role => $pids) {
            foreach ($pids as $pid) {
                // Inode numbers, and the random names of unlinked files, differ from one generation to the next.
                $kinds = preg_replace(
                    ['/:\[\d+\]$/', '~^(/(?!memfd:).*/)[^/]* \(deleted\)$~'],
                    ['', '$1(deleted)'],
                    Proc::descriptors($pid) ?? [],
                );
                $snapshot[] = [$role, $pid, array_count_values($kinds)];
            }
        }
        return $snapshot;
    }
}
