<?php

declare(strict_types=1);

namespace Yoke\Bench;

/** h2load, for what wrk cannot do: HTTP/2, and a full TLS handshake for each request. */
final class H2load
{
    /** @param list<string> $options They name the number of requests. */
    public function __construct(
        private readonly Instance $instance,
        private readonly Route $route,
        private readonly array $options,
    ) {
    }

    /**
     * Compares one answer in full, warms up, and repeats the load for about this long. h2load does not show bodies,
     * so those are checked by their status and length.
     *
     * @return array<string, float>
     */
    public function measure(int $seconds): array
    {
        $protocol = $this->instance->setup->http2 ? '--http2-prior-knowledge' : '--http1.1';
        $curl = $this->instance->startClient(['curl', '-sS', '--fail', '--insecure', $protocol, $this->url()]);
        if ($curl->finish('curl', 30) !== $this->route->body) {
            throw new Failure("{$this->route->target} was answered with: " . substr($curl->output(), 0, 500));
        }
        $this->run();

        $start = microtime(true);
        [$requests, $cpu] = $this->instance->tree()->cpuDuring(function () use ($start, $seconds): int {
            $requests = 0;
            while (microtime(true) < $start + $seconds) {
                $requests += $this->run();
            }

            return $requests;
        });

        return ['req/s' => $requests / (microtime(true) - $start), 'CPU us/req' => $cpu / $requests];
    }

    private function url(): string
    {
        $scheme = $this->instance->setup->tls ? 'https' : 'http';

        return "$scheme://127.0.0.1:{$this->instance->port}{$this->route->target}";
    }

    /** Returns the number of requests. */
    private function run(): int
    {
        $report = $this->instance->startClient(['h2load', ...$this->options, $this->url()])->finish('h2load', 120);
        $pattern = '/^requests: (\d+) total.*^status codes: \1 2xx.*\((\d+)\) data/ms';
        if (preg_match($pattern, $report, $match) !== 1 || (int) $match[2] !== (int) $match[1] * strlen($this->route->body)) {
            throw new Failure("h2load got wrong answers:\n$report");
        }

        return (int) $match[1];
    }
}
