<?php

declare(strict_types=1);

namespace Yoke\Bench\Workload;

use Yoke\Bench\H2load;
use Yoke\Bench\Instance;
use Yoke\Bench\Route;
use Yoke\Bench\Server\Nginx;
use Yoke\Bench\Server\Server;
use Yoke\Bench\Server\Yoke;
use Yoke\Bench\Setup;

/** A static file over TLS 1.3 and HTTP/1.1, so that PHP plays no part. The client allows one cipher and one group. */
final class Encrypted extends Comparison
{
    private const CLIENTS = 64;
    private const HANDSHAKES_PER_RUN = 400;
    private const REQUESTS_PER_RUN = 20000;
    private const BYTES_PER_RUN = 256 * 1024 * 1024;

    /** @param positive-int $bytes */
    public function __construct(private readonly int $bytes, private readonly bool $keepAlive)
    {
        $connections = $keepAlive ? self::CLIENTS : self::HANDSHAKES_PER_RUN;
        $files = ['file.png' => substr(bin2hex(random_bytes($bytes)), $bytes)];
        $app = dirname(__DIR__, 2) . '/apps/hello';
        parent::__construct(new Setup($app, $connections, files: $files, tls: true), 'CPU us/req');
    }

    public function describe(): string
    {
        $clients = $this->keepAlive ? self::CLIENTS . ' clients with keep-alive' : 'a full handshake for each request';

        return 'a static file of ' . $this->bytes / 1024 . " KiB over TLS 1.3, $clients, server on one core";
    }

    public function suits(Server $server): bool
    {
        return $server instanceof Yoke || $server instanceof Nginx;
    }

    protected function measure(Instance $instance, int $seconds): array
    {
        $route = new Route('/file.png', $this->setup->files['file.png']);
        $clients = $this->setup->connections;
        $requests = $this->keepAlive ? min(self::REQUESTS_PER_RUN, intdiv(self::BYTES_PER_RUN, $this->bytes)) : $clients;

        return (new H2load($instance, $route, [
            '--h1', '--tls13-ciphers', 'TLS_AES_128_GCM_SHA256', '--groups', 'X25519',
            '-n', (string) $requests, '-c', (string) $clients,
        ]))->measure($seconds);
    }
}
