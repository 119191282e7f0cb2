<?php

namespace Yoke\Tests\Soak;

use Yoke\Tests\LogLine;

/** Sets what one server's clients saw against what its application ran, what it logged, and what was done to it. */
final class Ledger
{
    /** A killed process may still take a request for a moment. */
    private const DYING_SECONDS = 2;

    /** What the requests do on purpose, and what the server says to that. */
    private const PROVOKED = '~^(PHP: .*(on purpose|Cannot redeclare|Allowed memory size)|Request cancelled \(timeout\)'
        . '|Worker request failed|Worker scheduled for recycling|Worker mode thread retired|Dead workers detected'
        . '|Too many workers are (still )?draining)~s';

    public array $faults = [];
    /** How many requests had each verdict, and how often each thing was done to the server. */
    public array $tally = [];

    /** By request or task, the process that ran it and its parent. */
    private array $runs = [];
    private array $logged = [];
    /** The requests that were answered, and are yet to be seen in the access log. */
    private array $unlogged = [];
    /** By id, the failures that nothing accounts for yet. */
    private array $failures = [];
    /** By pid: when it was killed, when it was seen to be dead, and when it cancelled its parked requests. */
    private array $killed = [];
    private array $dead = [];
    private array $cancellers = [];

    public function __construct(private Tail $runsFile, private Tail $log)
    {
    }

    public function count(string $what): void
    {
        $this->tally[$what] = ($this->tally[$what] ?? 0) + 1;
    }

    public function noteKill(int $pid): void
    {
        $this->count('kills');
        $this->killed[$pid] = Pace::now();
        $this->dead[$pid] = INF;
    }

    public function noteDeath(int $pid): void
    {
        $this->dead[$pid] = Pace::now();
    }

    /** Reads what the application has recorded since the last call, and returns the processes that did. */
    public function newRunners(): array
    {
        $runners = [];
        foreach ($this->runsFile->lines() as $line) {
            [$id, $pids] = explode(' ', $line, 2);
            $runners[] = (int) $pids;
            if ($id === 'retired') {
                $this->cancellers[(int) $pids] = true;
            } elseif (isset($this->runs[$id])) {
                $this->faults[] = "$id ran twice";
            } else {
                $this->runs[$id] = $pids;
            }
        }
        return $runners;
    }

    public function noteVerdict(string $id, string $kind, string $verdict, float $begun, float $ended): void
    {
        $class = strtok($verdict, ':');
        $this->count($class);
        if ($class === 'wrong') {
            $this->faults[] = "$id ($kind) $verdict";
        } elseif ($class === 'failed') {
            $this->failures[$id] = [$kind, $verdict, $begun, $ended];
        }
        if ($class !== 'left' && !isset($this->logged[$id])) {
            $this->unlogged[$id] = true;
        }
    }

    /** What has no explanation so far. The log and the application may still give one. */
    public function openItems(): array
    {
        $this->newRunners();
        array_map($this->noteLine(...), $this->log->lines());
        $items = array_map(fn ($id) => "$id is not in the access log", array_keys($this->unlogged));
        foreach ($this->failures as $id => $failure) {
            if ($this->isExplained($id, ...$failure)) {
                unset($this->failures[$id]);
            } else {
                $items[] = "$id ($failure[0]) $failure[1], for no known cause; run by " . ($this->runs[$id] ?? 'nobody');
            }
        }
        return $items;
    }

    private function noteLine(string $raw): void
    {
        $line = new LogLine($raw);
        $pid = $line->fields['pid'] ?? 0;
        if ($line->message === 'request completed') {
            $id = $line->fields['request_id'];
            isset($this->logged[$id]) && $this->faults[] = "$id is in the access log twice";
            $this->logged[$id] = true;
            unset($this->unlogged[$id]);
        } elseif ($line->matches('Too many workers are draining')) {
            $this->cancellers[$pid] = true;
        } elseif ($line->isAlarming() && !$line->matches(self::PROVOKED) && !$this->isAboutKill($line, $pid)) {
            $this->faults[] = "log: $line->level {$line->text()}";
        }
    }

    private function isAboutKill(LogLine $line, int $pid): bool
    {
        // The engine's own death has a line, which is judged.
        return $line->matches('its engine died')
            || ($line->matches('was killed by SIGKILL') && ($pid ? isset($this->killed[$pid]) : $this->killed));
    }

    private function isExplained(string $id, string $kind, string $verdict, float $begun, float $ended): bool
    {
        $status = explode(' ', $verdict)[1];
        if (in_array($status, ['503', 'cut'], true) && isset($this->runs[$id], $this->cancellers[(int) $this->runs[$id]])) {
            return true;
        }
        $victims = array_keys(array_filter(
            $this->killed,
            fn ($time, $pid) => $time < $ended && $this->dead[$pid] + self::DYING_SECONDS > $begun,
            ARRAY_FILTER_USE_BOTH,
        ));
        // What has not said where it runs can have been in any of them.
        $wasHit = fn ($name) => isset($this->runs[$name]) ? array_intersect(explode(' ', $this->runs[$name]), $victims) : $victims;
        return match ($status) {
            '500', 'cut' => $kind !== 'static' && $wasHit($id),
            '502' => $kind === 'tasks' && ($wasHit("$id.task1") || $wasHit("$id.task2")),
            default => false,
        };
    }
}
