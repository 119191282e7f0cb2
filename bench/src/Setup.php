<?php

declare(strict_types=1);

namespace Yoke\Bench;

/** What a workload asks of every server alike. */
final class Setup
{
    public const GZIP_LEVEL = 6;

    public readonly string $worker;

    /**
     * @param string $app The application's folder. Each server looks for its own entry file there.
     * @param int $connections The most connections that will be open at once.
     * @param bool $parks Whether one worker has to hold a parked request for each of them.
     * @param bool $pinned Whether the server gets one core and the load another, or both get all.
     * @param array<string, string> $files Static files by name, which then make up the document root.
     * @param bool $classic Whether each request runs public/index.php anew.
     * @param bool $http2 Whether clients speak HTTP/2.
     * @param bool $tls Whether it speaks TLS, with Instance::certificate().
     * @param bool $hooks Whether ordinary blocking calls have to park.
     * @param bool $gzip Whether it compresses answers, at GZIP_LEVEL.
     * @param bool $accessLog Whether it writes a line for each request to its standard error.
     * @param bool $superglobals Whether the route needs PHP's own request: echo, $_SERVER, sessions.
     * @param array<string, string> $environment Added to the server's.
     * @param ?string $worker The worker script, if it is not the application's worker.php.
     */
    public function __construct(
        public readonly string $app,
        public readonly int $connections = 64,
        public readonly int $workers = 1,
        public readonly bool $parks = false,
        public readonly bool $pinned = true,
        public readonly array $files = [],
        public readonly bool $classic = false,
        public readonly bool $http2 = false,
        public readonly bool $tls = false,
        public readonly bool $hooks = false,
        public readonly bool $gzip = false,
        public readonly bool $accessLog = false,
        public readonly bool $superglobals = false,
        public readonly array $environment = [],
        ?string $worker = null,
    ) {
        $this->worker = $worker ?? "$app/worker.php";
    }
}
