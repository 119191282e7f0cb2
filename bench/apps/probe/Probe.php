<?php

declare(strict_types=1);

namespace Yoke\Bench\App;

use Closure;

/** Routes that block, park and report on their worker, written once for every server. */
final class Probe
{
    public const CONTENT_TYPE = 'text/plain; charset=utf-8';

    private const HOLD_SECONDS_MAX = 100;

    private int $requests = 0;
    private int $parks = 0;
    private int $parked = 0;
    private int $parkedPeak = 0;
    private bool $released = false;

    /** @param Closure(int): mixed $sleep Waits that many microseconds, parking the request where the server can. */
    public function __construct(private readonly Closure $sleep)
    {
    }

    /** @param array<mixed> $query */
    public function answer(array $query): string
    {
        $this->requests++;
        $amount = is_numeric($query['n'] ?? null) ? (int) $query['n'] : 0;

        return match ($query['do'] ?? null) {
            'nothing' => 'done',
            'block' => $this->block($amount),
            'park' => $this->park($amount),
            'hold' => $this->hold(),
            'release' => $this->release(),
            'report' => $this->report(),
            default => 'no such route',
        };
    }

    /** @param Closure(string): mixed $send Sends an event at once. */
    public function stream(mixed $id, Closure $send): void
    {
        $this->parked++;
        for ($event = 1; $event <= self::HOLD_SECONDS_MAX && !$this->released; $event++) {
            $send('data: ' . (is_string($id) ? $id : '') . " $event\n\n");
            $this->parks++;
            ($this->sleep)(1_000_000);
        }
        $this->parked--;
    }

    private function block(int $milliseconds): string
    {
        usleep($milliseconds * 1000);

        return 'done';
    }

    private function park(int $times): string
    {
        $this->parkedPeak = max($this->parkedPeak, ++$this->parked);
        $sleep = $this->sleep;
        for ($i = 0; $i < $times; $i++) {
            $sleep(1);
        }
        $this->parks += $times;
        $this->parked--;

        return 'done';
    }

    private function hold(): string
    {
        $this->parked++;
        for ($i = 0; $i < self::HOLD_SECONDS_MAX && !$this->released; $i++) {
            ($this->sleep)(1_000_000);
        }
        $this->parked--;

        return $this->released ? 'done' : 'never released';
    }

    private function release(): string
    {
        $this->released = true;

        return 'done';
    }

    private function report(): string
    {
        return json_encode([
            'pid' => getmypid(),
            'requests' => $this->requests,
            'heap' => memory_get_usage(),
            'parks' => $this->parks,
            'parked' => $this->parked,
            'parkedPeak' => $this->parkedPeak,
        ], JSON_THROW_ON_ERROR);
    }
}
