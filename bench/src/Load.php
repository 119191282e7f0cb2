<?php

declare(strict_types=1);

namespace Yoke\Bench;

/** A run of wrk against an instance, which owns the process. It starts when it is made. */
final class Load
{
    private readonly Process $wrk;

    /** @param bool $compare Whether to compare each answer with the route's. Error statuses are always counted. */
    public function __construct(
        Instance $instance,
        Route $route,
        int $connections,
        private readonly int $seconds,
        bool $compare = true,
    ) {
        $headers = [];
        foreach ($route->headers as $name => $value) {
            array_push($headers, '--header', "$name: $value");
        }
        // A new name each time, since another wrk may be reading the same content.
        $file = static fn (string $content): string => $instance->write(bin2hex(random_bytes(8)), $content);
        $this->wrk = $instance->startClient([
            'wrk', '--threads', '1', '--connections', (string) $connections, '--duration', "{$seconds}s",
            '--timeout', '30s', '--script', dirname(__DIR__) . '/wrk.lua', ...$headers,
            "http://127.0.0.1:$instance->port$route->target", '--', $file($route->payload),
            ...($compare ? [$route->contentType, $file($route->body)] : []),
        ]);
    }

    public function result(): LoadResult
    {
        return LoadResult::parse($this->wrk->finish('wrk', $this->seconds + 30));
    }

    public function running(): bool
    {
        return $this->wrk->running();
    }

    /** wrk itself counts only in whole seconds. */
    public function endAfter(float $seconds): LoadResult
    {
        Wait::until('wrk to start', fn (): bool => !$this->running() || $this->wrk->catches(SIGINT));
        usleep((int) ($seconds * 1e6));
        $this->wrk->signal(SIGINT);

        return $this->result();
    }
}
