<?php

declare(strict_types=1);

namespace Yoke\Bench\Server;

use Yoke\Bench\Failure;
use Yoke\Bench\Instance;
use Yoke\Bench\Setup;

final class Swoole implements Server
{
    /** @param 'base'|'process' $mode Whether workers own their connections, or a master process does. */
    public function __construct(private readonly ?string $extension, private readonly string $mode)
    {
    }

    public function supports(Setup $setup): bool
    {
        return !$setup->superglobals && !$setup->accessLog && is_file("$setup->app/swoole.php");
    }

    public function prepare(): void
    {
        if ($this->extension === null) {
            throw new Failure('it needs --swoole FILE');
        }
    }

    public function start(Instance $instance): void
    {
        $setup = $instance->setup;
        $script = dirname(__DIR__, 2) . '/peers/swoole.php';
        $instance->startServer([PHP_BINARY, '-d', "extension=$this->extension", ...$instance->iniArguments(), $script], [
            'BENCH_ENTRY' => "$setup->app/swoole.php",
            'BENCH_PORT' => (string) $instance->port,
            'BENCH_WORKERS' => (string) $setup->workers,
            'BENCH_MODE' => $this->mode,
            'BENCH_HTTP2' => $setup->http2 ? '1' : '0',
            'BENCH_GZIP' => (string) ($setup->gzip ? Setup::GZIP_LEVEL : 0),
            'BENCH_PARKS' => $setup->parks ? '1' : '0',
        ]);
    }
}
