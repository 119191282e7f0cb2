<?php

declare(strict_types=1);

namespace Yoke\Bench;

/** What /proc says about some processes and all their descendants. */
final class ProcessTree
{
    /** @param list<int> $roots */
    public function __construct(private readonly array $roots)
    {
    }

    /** @return list<int> */
    public function pids(): array
    {
        $pids = $this->roots;
        for ($i = 0; $i < count($pids); $i++) {
            foreach (glob("/proc/$pids[$i]/task/*/children") ?: [] as $file) {
                foreach (array_filter(explode(' ', (string) @file_get_contents($file))) as $child) {
                    $pids[] = (int) $child;
                }
            }
        }

        return $pids;
    }

    /**
     * The CPU time, user and kernel, that the tree uses while $work runs.
     *
     * @template T
     * @param callable(): T $work
     * @return array{T, float} What $work returned, and microseconds.
     */
    public function cpuDuring(callable $work): array
    {
        $before = $this->nanosecondsByThread();
        $result = $work();
        $after = $this->nanosecondsByThread();
        if (array_diff_key($before, $after) !== []) {
            throw new Failure('a thread or process of the server ended under load, and took its CPU time with it');
        }
        $spent = array_sum($after) - array_sum($before);

        return [$result, $spent > 0 ? $spent / 1e3 : throw new Failure('this kernel keeps no /proc/*/schedstat')];
    }

    /** Proportional set size: a page that n processes share counts as 1/n in each. */
    public function pssKib(): int
    {
        $total = 0;
        foreach ($this->pids() as $pid) {
            if (preg_match('/^Pss:\s*(\d+)/m', (string) @file_get_contents("/proc/$pid/smaps_rollup"), $match) !== 1) {
                throw new Failure("cannot read /proc/$pid/smaps_rollup");
            }
            $total += (int) $match[1];
        }

        return $total;
    }

    public function descriptors(): int
    {
        $total = 0;
        foreach ($this->pids() as $pid) {
            $entries = @scandir("/proc/$pid/fd") ?: throw new Failure("cannot list /proc/$pid/fd");
            $total += count(array_diff($entries, ['.', '..']));
        }

        return $total;
    }

    /** @return array<string, int> */
    private function nanosecondsByThread(): array
    {
        $times = [];
        foreach ($this->pids() as $pid) {
            foreach (glob("/proc/$pid/task/*/schedstat") ?: [] as $file) {
                $times[$file] = (int) @file_get_contents($file);
            }
        }

        return $times;
    }
}
