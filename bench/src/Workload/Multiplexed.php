<?php

declare(strict_types=1);

namespace Yoke\Bench\Workload;

use Yoke\Bench\H2load;
use Yoke\Bench\Instance;
use Yoke\Bench\Route;
use Yoke\Bench\Server\FrankenPhp;
use Yoke\Bench\Server\Server;
use Yoke\Bench\Server\Swoole;
use Yoke\Bench\Server\Yoke;
use Yoke\Bench\Setup;

/** One route over HTTP/2 without TLS, as fast as the server answers. */
final class Multiplexed extends Comparison
{
    private const CONNECTIONS = 8;
    private const STREAMS = 32;

    public function __construct(string $app, private readonly Route $route)
    {
        parent::__construct(new Setup($app, self::CONNECTIONS, http2: true), 'CPU us/req');
    }

    public function describe(): string
    {
        return sprintf(
            'GET %s over HTTP/2, %d connections with %d streams each, server on one core',
            $this->route->target,
            self::CONNECTIONS,
            self::STREAMS,
        );
    }

    public function suits(Server $server): bool
    {
        return $server instanceof Yoke || $server instanceof Swoole || $server instanceof FrankenPhp;
    }

    protected function measure(Instance $instance, int $seconds): array
    {
        $options = ['-n', '25000', '-c', (string) self::CONNECTIONS, '-m', (string) self::STREAMS];

        return (new H2load($instance, $this->route, $options))->measure($seconds);
    }
}
