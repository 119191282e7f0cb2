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
        $this->wrk = $instance->startClient([
            'wrk', '--threads', '1', '--connections', (string) $connections, '--duration', "{$seconds}s",
            '--timeout', '30s', '--script', dirname(__DIR__) . '/wrk.lua',
            "http://127.0.0.1:$instance->port$route->target",
            ...($compare ? ['--', $route->contentType, $instance->write(md5($route->body), $route->body)] : []),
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

    public function endEarly(): LoadResult
    {
        $this->wrk->signal(SIGINT);

        return $this->result();
    }
}
